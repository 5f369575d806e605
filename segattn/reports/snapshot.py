"""One slice of a scored case, which is kept until its report is written, and the picture of that slice."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from segattn.reports.charts import WIDTH_INCHES
from segattn.viz.case import CaseLayers, Slice
from segattn.viz.charts import WEIGHTS_HEIGHT, draw_weights
from segattn.viz.inch_figure import InchFigure, shortened
from segattn.viz.outlines import Outlines
from segattn.viz.panels import blend, draw_colourbar, draw_letters, draw_pixels, draw_ruler, frame, resized
from segattn.viz.ranges import Range, map_range
from segattn.volumes.geometry import Shape, Volume
from segattn.volumes.labels import LabelMap

if TYPE_CHECKING:
    from segattn.inference.averaging import ChannelWeights
    from segattn.inference.prediction import Prediction

_MAX_MAPS, _MAX_CHARTS, _MAX_COLUMNS = 5, 4, 6
_MAX_PIXELS, _MAX_MAP_PIXELS = 512, 256
# The scan has a panel of its own, so a map may nearly cover it and keep the colours of its scale.
_OPACITY = 0.8
_GAP, _TITLE_HEIGHT, _COLOURBAR_HEIGHT, _MAX_PANEL_HEIGHT = 0.06, 0.26, 0.26, 3.0


@dataclass(frozen=True, eq=False)
class Snapshot:
    """One slice of a case, which shares no memory with its volumes.

    Attributes:
        name: The case's name.
        slice: The slice with the most labelled voxels.
        labels: What the codes in the slice's masks mean.
        maps: By title, the first head of each site's map in that slice.
        weights: By title, channel and branch weights.
        omitted: For each kind of which not all were kept, a text such as "5 of 11 spatial maps".
    """

    name: str
    slice: Slice
    labels: LabelMap
    maps: Mapping[str, np.ndarray]
    weights: Mapping[str, "ChannelWeights"]
    omitted: tuple[str, ...]


def snapshot(prediction: "Prediction", reference: Volume, *, by_reference: bool = False) -> Snapshot:
    """Keep what is needed to draw a case later. Of each map it reads one slice.

    With `by_reference` the prediction has no say in which slice that is, so that several models show the same one.
    """
    case = CaseLayers.of_prediction(prediction, reference)
    return case_snapshot(prediction.name, case, case.focus(by_reference=by_reference))


def case_snapshot(name: str, case: CaseLayers, position: Shape, window: Range | None = None) -> Snapshot:
    plane = case.sharpest_plane
    channel = None if case.in_colour else 0
    full = case.slice(plane, position, channel, window or case.window_and_limits(channel, position)[0])
    masks = {kind: _shrunk(codes, _MAX_PIXELS) for kind, codes in full.masks.items()}
    small = replace(full, pixels=_shrunk(full.pixels, _MAX_PIXELS), masks=masks)
    maps = {}
    for site in case.map_sites[:_MAX_MAPS]:
        heads = plane.cut(case.maps[site], position)
        title = site if len(heads) == 1 else f"{site}, head 0 of {len(heads)}"
        maps[title] = _shrunk(heads[0], _MAX_MAP_PIXELS).astype(np.float16)
    charts = [(f"{site}: {kind}", each) for site in case.sites for kind, each in case.weights.get(site, {}).items()]
    counts = {"spatial maps": (_MAX_MAPS, len(case.maps)), "sets of weights": (_MAX_CHARTS, len(charts))}
    omitted = tuple(f"{shown} of {total} {what}" for what, (shown, total) in counts.items() if total > shown)
    return Snapshot(name, small, case.labels, maps, dict(charts[:_MAX_CHARTS]), omitted)


def snapshot_figure(shot: Snapshot) -> InchFigure:
    """The slice with its outlines, then each map on it, and below them the weights."""
    panel = _Panel(shot.slice, 1 + len(shot.maps))
    charts_top = _TITLE_HEIGHT + panel.height + (_COLOURBAR_HEIGHT if shot.maps else _GAP)
    figure = InchFigure(WIDTH_INCHES, charts_top + (WEIGHTS_HEIGHT if shot.weights else 0))
    for column, (title, values) in enumerate([(shot.slice.title, None), *shot.maps.items()]):
        panel.draw(figure, column, 0, title, shot, values)
    draw_weights(figure, charts_top, shot.weights, columns=max(3, len(shot.weights)))
    return figure


def side_by_side_figure(shots: Mapping[str, Snapshot]) -> InchFigure:
    """A panel for each model on one slice, with its first spatial map if it has any."""
    columns = min(len(shots), _MAX_COLUMNS)
    panel = _Panel(next(iter(shots.values())).slice, columns)
    row_height = _TITLE_HEIGHT + panel.height + _COLOURBAR_HEIGHT
    figure = InchFigure(WIDTH_INCHES, row_height * math.ceil(len(shots) / columns))
    for index, (name, shot) in enumerate(shots.items()):
        site, values = next(iter(shot.maps.items()), ("no map", None))
        row, column = divmod(index, columns)
        panel.draw(figure, column, row * row_height, f"{name}: {site}", shot, values)
    return figure


class _Panel:
    """The size, in inches, at which a slice is drawn when `columns` of them share a row."""

    def __init__(self, slice_: Slice, columns: int) -> None:
        room = (WIDTH_INCHES - _GAP * (columns - 1)) / columns
        width_mm, height_mm = slice_.size_mm
        self.mm_per_inch = max(width_mm / room, height_mm / _MAX_PANEL_HEIGHT)
        self.width = max(width_mm / self.mm_per_inch, min(room, 1.5))
        self.height = max(height_mm / self.mm_per_inch, 0.7)

    def draw(
        self, figure: InchFigure, column: int, top: float, title: str, shot: Snapshot, map_: np.ndarray | None
    ) -> None:
        """Draw the slice with a map and its colour bar, or without a map and with its letters and ruler."""
        slice_ = shot.slice
        left = column * (self.width + _GAP)
        outlines = Outlines(slice_, shot.labels)
        figure.text_at(left + 0.01, top + _TITLE_HEIGHT / 2, shortened(title, int(13 * self.width)))
        axes = frame(figure.axes_at(left, top + _TITLE_HEIGHT, self.width, self.height), slice_, self.mm_per_inch)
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
        draw_colourbar(figure, left, top + _TITLE_HEIGHT + self.height + _COLOURBAR_HEIGHT / 2, self.width, limits)


def _shrunk(array: np.ndarray, longest: int) -> np.ndarray:
    factor = min(1, longest / max(array.shape[:2]))
    return resized(array, tuple(math.ceil(size * factor) for size in array.shape[:2]))
