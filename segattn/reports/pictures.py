"""The pictures of a snapshot. Each is a figure of its own, so that a page can arrange them to fit its width."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from segattn.reports.charts import WIDTH_INCHES
from segattn.reports.mistakes import KINDS
from segattn.reports.snapshot import Snapshot
from segattn.viz.case import Slice
from segattn.viz.charts import WEIGHTS_HEIGHT, draw_weights
from segattn.viz.inch_figure import InchFigure, shortened
from segattn.viz.outlines import Outlines
from segattn.viz.panels import blend, draw_colourbar, draw_letters, draw_pixels, draw_ruler, frame
from segattn.viz.ranges import map_range
from segattn.volumes.colours import parse_colour

_MAX_COLUMNS = 6
# The scan has a panel of its own, so a map may nearly cover it and keep the colours of its scale.
_OPACITY = 0.8
_PANEL_WIDTH, _PANEL_DPI, _CHART_WIDTH = 2.4, 200, 3.2
_GAP, _TITLE_HEIGHT, _COLOURBAR_HEIGHT, _LEAST_HEIGHT = 0.06, 0.26, 0.26, 0.7


def outlines_figure(shot: Snapshot) -> InchFigure:
    panel = _Panel(shot.slice, _PANEL_WIDTH)
    figure = InchFigure(panel.width, panel.height, _PANEL_DPI)
    panel.draw(figure, 0, 0, shot, None)
    return figure


def map_figure(shot: Snapshot, title: str) -> InchFigure:
    panel = _Panel(shot.slice, _PANEL_WIDTH)
    figure = InchFigure(panel.width, panel.height + _COLOURBAR_HEIGHT, _PANEL_DPI)
    panel.draw(figure, 0, 0, shot, shot.maps[title])
    return figure


def mistakes_figure(close_up: Slice) -> InchFigure:
    """The scan, with each wrong voxel in the colour of its kind."""
    grey = close_up.pixels if close_up.pixels.ndim == 2 else close_up.pixels.mean(axis=-1).astype(np.uint8)
    kinds = close_up.masks["mistakes"]
    pixels = np.dstack([grey] * 3)
    for kind, colour in enumerate(KINDS.values(), start=1):
        pixels[kinds == kind] = parse_colour(colour)
    panel = _Panel(close_up, _PANEL_WIDTH)
    figure = InchFigure(panel.width, panel.height, _PANEL_DPI)
    axes = panel.axes(figure, 0, 0)
    draw_pixels(axes, close_up, pixels)
    draw_letters(axes, close_up)
    draw_ruler(axes, close_up)
    return figure


def weights_figure(shot: Snapshot, title: str) -> InchFigure:
    figure = InchFigure(_CHART_WIDTH, WEIGHTS_HEIGHT, _PANEL_DPI)
    draw_weights(figure, 0, {title: shot.weights[title]}, columns=1)
    return figure


def side_by_side_figure(shots: Mapping[str, Snapshot]) -> InchFigure:
    """A panel for each model on one slice, with its first spatial map if it has any."""
    columns = min(len(shots), _MAX_COLUMNS)
    room = (WIDTH_INCHES - _GAP * (columns - 1)) / columns
    panel = _Panel(next(iter(shots.values())).slice, min(room, _CHART_WIDTH))
    row_height = _TITLE_HEIGHT + panel.height + _COLOURBAR_HEIGHT
    figure = InchFigure(WIDTH_INCHES, row_height * math.ceil(len(shots) / columns))
    for index, (name, shot) in enumerate(shots.items()):
        site, values = next(iter(shot.maps.items()), ("no map", None))
        row, column = divmod(index, columns)
        left, top = column * (panel.width + _GAP), row * row_height
        figure.text_at(left + 0.01, top + _TITLE_HEIGHT / 2, shortened(f"{name}: {site}", int(13 * panel.width)))
        panel.draw(figure, left, top + _TITLE_HEIGHT, shot, values)
    return figure


class _Panel:
    """The size, in inches, at which a slice is drawn in this width. It is never higher than wide."""

    def __init__(self, slice_: Slice, width: float) -> None:
        self._slice, self._mm_per_inch = slice_, max(slice_.size_mm) / width
        self.width, self.height = width, max(slice_.size_mm[1] / self._mm_per_inch, _LEAST_HEIGHT)

    def axes(self, figure: InchFigure, left: float, top: float) -> Axes:
        return frame(figure.axes_at(left, top, self.width, self.height), self._slice, self._mm_per_inch)

    def draw(self, figure: InchFigure, left: float, top: float, shot: Snapshot, map_: np.ndarray | None) -> None:
        """Draw the slice with a map and its colour bar, or without a map and with its letters and ruler."""
        slice_, axes = shot.slice, self.axes(figure, left, top)
        outlines = Outlines(slice_, shot.labels)
        if map_ is None:
            draw_pixels(axes, slice_, slice_.pixels)
            outlines.draw(axes)
            draw_letters(axes, slice_)
            draw_ruler(axes, slice_)
            return
        limits = map_range(map_)
        draw_pixels(axes, slice_, blend(slice_.pixels, map_, limits, _OPACITY))
        if not outlines.intricate:
            outlines.draw(axes)
        draw_colourbar(figure, left, top + self.height + _COLOURBAR_HEIGHT / 2, self.width, limits)
