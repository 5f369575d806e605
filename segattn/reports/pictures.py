"""The pictures of a snapshot. Each is a figure of its own, so that a page can arrange them to fit its width."""

import numpy as np
from matplotlib.axes import Axes

from segattn.reports.mistakes import KINDS
from segattn.reports.snapshot import Snapshot
from segattn.viz.case import Slice
from segattn.viz.charts import WEIGHTS_HEIGHT, draw_weights
from segattn.viz.inch_figure import InchFigure
from segattn.viz.outlines import Outlines
from segattn.viz.panels import blend, draw_colourbar, draw_letters, draw_pixels, draw_ruler, frame
from segattn.viz.ranges import map_range
from segattn.volumes.colours import parse_colour

# The scan has a panel of its own, so a map may nearly cover it and keep the colours of its scale.
_OPACITY = 0.8
_PANEL_WIDTH, _PANEL_DPI, _CHART_WIDTH = 2.4, 200, 3.2
_COLOURBAR_HEIGHT, _LEAST_HEIGHT = 0.26, 0.7


def outlines_figure(shot: Snapshot) -> InchFigure:
    figure, axes = _panel(shot.slice, shot.slice.pixels)
    Outlines(shot.slice, shot.labels).draw(axes)
    draw_letters(axes, shot.slice)
    draw_ruler(axes, shot.slice)
    return figure


def map_figure(shot: Snapshot, title: str) -> InchFigure:
    limits, outlines = map_range(shot.maps[title]), Outlines(shot.slice, shot.labels)
    figure, axes = _panel(shot.slice, blend(shot.slice.pixels, shot.maps[title], limits, _OPACITY), _COLOURBAR_HEIGHT)
    if not outlines.intricate:
        outlines.draw(axes)
    draw_colourbar(figure, 0, figure.get_figheight() - _COLOURBAR_HEIGHT / 2, _PANEL_WIDTH, limits)
    return figure


def mistakes_figure(close_up: Slice) -> InchFigure:
    """The scan, with each wrong voxel in the colour of its kind."""
    grey = close_up.pixels if close_up.pixels.ndim == 2 else close_up.pixels.mean(axis=-1).astype(np.uint8)
    kinds = close_up.masks["mistakes"]
    pixels = np.dstack([grey] * 3)
    for kind, colour in enumerate(KINDS.values(), start=1):
        pixels[kinds == kind] = parse_colour(colour)
    figure, axes = _panel(close_up, pixels)
    draw_letters(axes, close_up)
    draw_ruler(axes, close_up)
    return figure


def weights_figure(shot: Snapshot, title: str) -> InchFigure:
    figure = InchFigure(_CHART_WIDTH, WEIGHTS_HEIGHT, _PANEL_DPI)
    draw_weights(figure, 0, {title: shot.weights[title]}, columns=1)
    return figure


def _panel(slice_: Slice, pixels: np.ndarray, room_below: float = 0) -> tuple[InchFigure, Axes]:
    """A figure with these pixels in the slice's proportions. Their axes are never higher than wide."""
    mm_per_inch = max(slice_.size_mm) / _PANEL_WIDTH
    height = max(slice_.size_mm[1] / mm_per_inch, _LEAST_HEIGHT)
    figure = InchFigure(_PANEL_WIDTH, height + room_below, _PANEL_DPI)
    axes = frame(figure.axes_at(0, 0, _PANEL_WIDTH, height), slice_, mm_per_inch)
    draw_pixels(axes, slice_, pixels)
    return figure, axes
