"""The layout that `figure` and `view` share: the planes at one scale, the legend, and a site's weights."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.collections import LineCollection

from segattn.viz.charts import WEIGHTS_HEIGHT, draw_weights
from segattn.viz.choices import Choices
from segattn.viz.legend import draw_legend, legend_grid
from segattn.viz.outlines import Outlines, classes_in
from segattn.viz.panels import blend, draw_letters, draw_pixels, draw_ruler, draw_scale, frame
from segattn.viz.planes import Plane
from segattn.viz.ranges import map_range
from segattn.viz.scene import Cut, Scene
from segattn.viz.sheet import Sheet

_WIDTH, _NARROWEST = 9.0, 5.0
_MAX_HEIGHT, _MAX_SINGLE_HEIGHT, _MIN_PANEL = 4.0, 5.0, 0.9
_GAP, _TITLE, _ROW, _SCALE_WIDTH = 0.06, 0.28, 0.2, 2.0


class Board:
    """A figure for one map, in which any slices can be shown.

    Building axes anew for each move of a slider would take as long as all the rest, and the garbage would set off
    collections that take longer still.
    """

    def __init__(self, scene: Scene, choices: Choices, dpi: int = 150) -> None:
        self._scene, self._built_for = scene, _subject(choices)
        cuts = [scene.cut(plane, choices.position, choices.channel, choices.window) for plane in scene.planes]
        self._cuts, site = cuts, choices.site or ""
        self._shown: Choices | None = None
        self._listed: list[int] | None = None
        self._crosshairs: list[LineCollection] = []
        self._mm_per_inch, widths, height = _fit(cuts)
        used = sum(widths) + _GAP * (len(cuts) - 1)
        width, mapped, weights = max(used, _NARROWEST), site in scene.maps, scene.weights.get(site, {})
        top = _TITLE if scene.oriented else 0
        self._legend_top = top + height + _GAP
        self._legend_columns, rows = legend_grid(scene, width - (_SCALE_WIDTH + 0.2) * mapped)
        charts_top = self._legend_top + _ROW * max(rows, 2 * mapped) + _GAP
        self._sheet = sheet = Sheet.of_size(width, charts_top + WEIGHTS_HEIGHT * bool(weights), dpi)

        self._panels, left = [], (width - used) / 2
        for cut, each in zip(cuts, widths, strict=True):
            self._panels.append(frame(sheet.place(left, top, each, height), cut, self._mm_per_inch))
            draw_letters(self._panels[-1], cut)
            sheet.write(left + 0.01, _TITLE / 2, cut.title)
            left += each + _GAP
        draw_ruler(self._panels[0], cuts[0])
        self._map = scene.maps[site][choices.head] if mapped and choices.opacity else None
        if self._map is not None:
            # One scale for the whole map, so that slices can be compared.
            self._limits = map_range(self._map)
            name = site if scene.heads(site) == 1 else f"{site}, head {choices.head}"
            left, top = width - _SCALE_WIDTH, self._legend_top + _ROW / 2
            draw_scale(sheet, left, top, _SCALE_WIDTH, self._limits)
            sheet.write(left + _SCALE_WIDTH / 2, top + 0.9 * _ROW, f"Attention at {name}", ha="center", size=8.5)
        for column, name in enumerate(weights):
            each = width / len(weights)
            draw_weights(sheet, column * each, charts_top, each, f"{site}: {name} weights", weights[name])

    def suits(self, choices: Choices) -> bool:
        return _subject(choices) == self._built_for

    def show(self, choices: Choices, *, crosshair: bool = False) -> Sheet:
        """Replace what differs from the last time, for choices that the board `suits`."""
        scene, shown = self._scene, self._shown
        while self._crosshairs:
            self._crosshairs.pop().remove()
        restyled = shown is None or replace(shown, position=choices.position) != choices
        for number, (plane, axes) in enumerate(zip(scene.planes, self._panels, strict=True)):
            moved = shown is None or shown.position[plane.normal] != choices.position[plane.normal]
            if moved:
                self._cuts[number] = scene.cut(plane, choices.position, choices.channel, choices.window)
                for lines in list(axes.collections):
                    lines.remove()
                Outlines(self._cuts[number], scene.labels).draw(axes)
            if moved or restyled:
                for image in list(axes.images):
                    image.remove()
                draw_pixels(axes, self._cuts[number], self._pixels(plane, choices))
            if crosshair and len(scene.planes) > 1:
                meeting = plane.locate(choices.position, scene.shape)
                self._crosshairs.append(_crosshair(self._cuts[number], meeting, self._mm_per_inch))
                axes.add_collection(self._crosshairs[-1], autolim=False)
        if (classes := classes_in(self._cuts, scene.labels)) != self._listed:
            self._sheet.legends.clear()
            draw_legend(self._sheet, self._legend_top, scene, classes, self._legend_columns)
        self._shown, self._listed = choices, classes
        return self._sheet

    def _pixels(self, plane: Plane, choices: Choices) -> np.ndarray:
        pixels = self._scene.pixels(plane, choices.position, choices.channel, choices.window)
        if self._map is None:
            return pixels
        return blend(pixels, plane.cut(self._map, choices.position[plane.normal]), self._limits, choices.opacity)


def _subject(choices: Choices) -> tuple[str | None, int, bool]:
    return choices.site, choices.head, bool(choices.opacity)


def _fit(cuts: Sequence[Cut]) -> tuple[float, list[float], float]:
    """The scale in mm per inch, and in inches each panel's width and their common height."""
    widths_mm, heights_mm = np.array([cut.size_mm for cut in cuts]).T
    tallest = _MAX_HEIGHT if len(cuts) > 1 else _MAX_SINGLE_HEIGHT
    scale = max(widths_mm.sum() / (_WIDTH - _GAP * (len(cuts) - 1)), heights_mm.max() / tallest)
    return scale, (widths_mm / scale).clip(min=_MIN_PANEL).tolist(), max(heights_mm.max() / scale, _MIN_PANEL)


def _crosshair(cut: Cut, fractions: tuple[float, float], mm_per_inch: float) -> LineCollection:
    """Lines where the other planes lie, which leave the structure at their meeting point clear."""
    (width, height), gap = cut.size_mm, 0.3 * mm_per_inch
    x, y = fractions[0] * width, fractions[1] * height
    lines = [[(start, y), (end, y)] for start, end in ((0, x - gap), (x + gap, width)) if start < end]
    lines += [[(x, start), (x, end)] for start, end in ((0, y - gap), (y + gap, height)) if start < end]
    return LineCollection(lines, colors="white", alpha=0.4, linewidths=0.6)
