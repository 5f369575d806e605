"""The still picture of a case: the planes at one scale, the legend, and the weights of one site."""

from collections.abc import Sequence

import numpy as np

from segattn.viz.case import CaseLayers, Slice
from segattn.viz.charts import WEIGHTS_HEIGHT, draw_site_weights
from segattn.viz.inch_figure import InchFigure
from segattn.viz.legend import draw_legend, legend_grid
from segattn.viz.options import DisplayOptions
from segattn.viz.outlines import Outlines, classes_in
from segattn.viz.panels import blend, draw_colourbar, draw_letters, draw_pixels, draw_ruler, frame
from segattn.viz.ranges import map_range

# All lengths are in inches.
_MAX_WIDTH, _MIN_WIDTH = 9.0, 5.0
_MAX_HEIGHT, _MAX_SINGLE_HEIGHT, _MIN_PANEL = 4.0, 5.0, 0.9
_GAP, _TITLE_HEIGHT, _LEGEND_ROW, _COLOURBAR_WIDTH = 0.06, 0.28, 0.2, 2.0


def planes_figure(case: CaseLayers, options: DisplayOptions, dpi: int = 150) -> InchFigure:
    slices = [case.slice(plane, options.position, options.channel, options.window) for plane in case.planes]
    classes = [index for index in classes_in(slices, case.labels) if index not in options.hidden]
    site = options.site or ""
    weights = case.weights.get(site, {})
    map_ = case.maps[site][options.head] if site in case.maps and options.opacity else None
    # The whole map has one colour scale, so that its slices can be compared.
    limits = None if map_ is None else map_range(map_)

    mm_per_inch, panel_widths, panel_height = _fit_panels(slices)
    planes_width = sum(panel_widths) + _GAP * (len(panel_widths) - 1)
    width = max(planes_width, _MIN_WIDTH)
    top = _TITLE_HEIGHT if case.oriented else 0
    legend_top = top + panel_height + _GAP
    columns, rows = legend_grid(case, classes, width - (_COLOURBAR_WIDTH + 0.2) if limits else width)
    charts_top = legend_top + _LEGEND_ROW * max(rows, 2 if limits else 0) + _GAP
    figure = InchFigure(width, charts_top + (WEIGHTS_HEIGHT if weights else 0), dpi)

    left = (width - planes_width) / 2
    for plane, slice_, panel_width in zip(case.planes, slices, panel_widths, strict=True):
        pixels = slice_.pixels
        if map_ is not None and limits:
            pixels = blend(pixels, plane.cut(map_, options.position), limits, options.opacity)
        axes = frame(figure.axes_at(left, top, panel_width, panel_height), slice_, mm_per_inch)
        draw_pixels(axes, slice_, pixels)
        Outlines(slice_, case.labels, options.hidden).draw(axes)
        draw_letters(axes, slice_)
        draw_ruler(axes, slice_)
        figure.text_at(left + 0.01, _TITLE_HEIGHT / 2, slice_.title)
        left += panel_width + _GAP
    draw_legend(figure, legend_top, case, classes, columns)
    if limits:
        left, top = width - _COLOURBAR_WIDTH, legend_top + _LEGEND_ROW / 2
        draw_colourbar(figure, left, top, _COLOURBAR_WIDTH, limits)
        caption = case.map_title(site, options.head)
        figure.text_at(left + _COLOURBAR_WIDTH / 2, top + 0.9 * _LEGEND_ROW, caption, ha="center", size=8.5)
    draw_site_weights(figure, charts_top, site, weights)
    return figure


def _fit_panels(slices: Sequence[Slice]) -> tuple[float, list[float], float]:
    """The scale in mm per inch, each panel's width in inches, and their common height in inches."""
    widths_mm, heights_mm = np.array([slice_.size_mm for slice_ in slices]).T
    max_height = _MAX_HEIGHT if len(slices) > 1 else _MAX_SINGLE_HEIGHT
    scale = max(widths_mm.sum() / (_MAX_WIDTH - _GAP * (len(slices) - 1)), heights_mm.max() / max_height)
    return scale, (widths_mm / scale).clip(min=_MIN_PANEL).tolist(), max(heights_mm.max() / scale, _MIN_PANEL)
