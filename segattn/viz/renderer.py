"""The picture that `figure` and `view` share: the planes at one scale, the legend, and the weights of one site."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.artist import Artist

from segattn.viz.case import CaseLayers, Slice
from segattn.viz.charts import WEIGHTS_HEIGHT, draw_weights
from segattn.viz.inch_figure import InchFigure
from segattn.viz.legend import draw_legend, legend_grid
from segattn.viz.options import DisplayOptions
from segattn.viz.outlines import Outlines, classes_in
from segattn.viz.panels import blend, draw_colourbar, draw_crosshair, draw_letters, draw_pixels, draw_ruler, frame
from segattn.viz.ranges import map_range

# All lengths are in inches.
_MAX_WIDTH, _MIN_WIDTH = 9.0, 5.0
_MAX_HEIGHT, _MAX_SINGLE_HEIGHT, _MIN_PANEL = 4.0, 5.0, 0.9
_GAP, _TITLE_HEIGHT, _LEGEND_ROW, _COLOURBAR_WIDTH = 0.06, 0.28, 0.2, 2.0


class PlanesRenderer:
    """Lays out one figure for one attention map, and then draws any slices into it.

    The axes are kept between calls. Building them anew for each move of a slider would take as long as all the rest.
    """

    def __init__(self, case: CaseLayers, options: DisplayOptions, dpi: int = 150) -> None:
        self._case = case
        self._map_key = _map_key(options)
        self._slices = [case.slice(plane, options.position, options.channel, options.window) for plane in case.planes]
        self._last_options: DisplayOptions | None = None
        self._legend_classes: list[int] | None = None
        self._crosshairs: list[Artist] = []
        site = options.site or ""
        has_map = site in case.maps
        weights = case.weights.get(site, {})

        self._mm_per_inch, panel_widths, panel_height = _fit_panels(self._slices)
        planes_width = sum(panel_widths) + _GAP * (len(panel_widths) - 1)
        width = max(planes_width, _MIN_WIDTH)
        top = _TITLE_HEIGHT if case.oriented else 0
        self._legend_top = top + panel_height + _GAP
        self._legend_columns, rows = legend_grid(case, width - (_COLOURBAR_WIDTH + 0.2) if has_map else width)
        charts_top = self._legend_top + _LEGEND_ROW * max(rows, 2 if has_map else 0) + _GAP
        self._figure = InchFigure(width, charts_top + (WEIGHTS_HEIGHT if weights else 0), dpi)

        left = (width - planes_width) / 2
        for slice_, panel_width in zip(self._slices, panel_widths, strict=True):
            axes = frame(self._figure.axes_at(left, top, panel_width, panel_height), slice_, self._mm_per_inch)
            draw_letters(axes, slice_)
            self._figure.text_at(left + 0.01, _TITLE_HEIGHT / 2, slice_.title)
            left += panel_width + _GAP
        draw_ruler(self._figure.axes[0], self._slices[0])
        self._map = case.maps[site][options.head] if has_map and options.opacity else None
        if self._map is not None:
            # The whole map has one colour scale, so that its slices can be compared.
            self._limits = map_range(self._map)
            self._draw_colourbar(site if case.head_count(site) == 1 else f"{site}, head {options.head}")
        charts = {f"{site}: {name} weights": values for name, values in weights.items()}
        draw_weights(self._figure, charts_top, charts, columns=len(charts))

    def can_render(self, options: DisplayOptions) -> bool:
        """Whether the options show the map that this figure was laid out for."""
        return _map_key(options) == self._map_key

    def render(self, options: DisplayOptions, *, crosshair: bool = False) -> InchFigure:
        """Redraw whatever differs from the last call."""
        case, last, position = self._case, self._last_options, options.position
        _remove(self._crosshairs)
        self._crosshairs = []
        restyled = last is None or replace(last, position=position) != options
        for number, plane in enumerate(case.planes):
            axes = self._figure.axes[number]
            moved = last is None or last.position[plane.normal] != position[plane.normal]
            if moved or restyled:
                self._slices[number] = case.slice(plane, position, options.channel, options.window)
                pixels = self._slices[number].pixels
                if self._map is not None:
                    pixels = blend(pixels, plane.cut(self._map, position), self._limits, options.opacity)
                _remove(axes.images)
                draw_pixels(axes, self._slices[number], pixels)
            if moved:
                _remove(axes.collections)
                Outlines(self._slices[number], case.labels).draw(axes)
            if crosshair and len(case.planes) > 1:
                centre = plane.locate(position, case.shape)
                self._crosshairs.append(draw_crosshair(axes, self._slices[number], centre, self._mm_per_inch))
        classes = classes_in(self._slices, case.labels)
        if classes != self._legend_classes:
            self._figure.legends.clear()
            draw_legend(self._figure, self._legend_top, case, classes, self._legend_columns)
        self._last_options = options
        self._legend_classes = classes
        return self._figure

    def _draw_colourbar(self, name: str) -> None:
        left = self._figure.get_figwidth() - _COLOURBAR_WIDTH
        top = self._legend_top + _LEGEND_ROW / 2
        draw_colourbar(self._figure, left, top, _COLOURBAR_WIDTH, self._limits)
        caption = f"Attention at {name}"
        self._figure.text_at(left + _COLOURBAR_WIDTH / 2, top + 0.9 * _LEGEND_ROW, caption, ha="center", size=8.5)


def _map_key(options: DisplayOptions) -> tuple[str | None, int, bool]:
    return options.site, options.head, bool(options.opacity)


def _remove(artists: Sequence[Artist]) -> None:
    for artist in list(artists):
        artist.remove()


def _fit_panels(slices: Sequence[Slice]) -> tuple[float, list[float], float]:
    """The scale in mm per inch, each panel's width in inches, and their common height in inches."""
    widths_mm, heights_mm = np.array([slice_.size_mm for slice_ in slices]).T
    max_height = _MAX_HEIGHT if len(slices) > 1 else _MAX_SINGLE_HEIGHT
    scale = max(widths_mm.sum() / (_MAX_WIDTH - _GAP * (len(slices) - 1)), heights_mm.max() / max_height)
    return scale, (widths_mm / scale).clip(min=_MIN_PANEL).tolist(), max(heights_mm.max() / scale, _MIN_PANEL)
