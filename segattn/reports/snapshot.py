"""The little that a report keeps of a case, and its picture."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from segattn.viz.charts import WEIGHTS_HEIGHT, draw_weights
from segattn.viz.outlines import Outlines
from segattn.viz.panels import blend, draw_letters, draw_pixels, draw_ruler, draw_scale, frame, resized
from segattn.viz.ranges import Range, map_range
from segattn.viz.scene import Cut, Scene
from segattn.viz.sheet import Sheet, shortened
from segattn.volumes.geometry import Shape, Volume
from segattn.volumes.labels import LabelMap

if TYPE_CHECKING:
    from segattn.inference.averaging import ChannelWeights
    from segattn.inference.prediction import Prediction

_MAX_MAPS, _MAX_CHARTS, _MAX_COLUMNS = 5, 4, 6
_MAX_PIXELS, _MAX_MAP_PIXELS = 512, 256
# The scan has a panel of its own, so a map may nearly cover it and keep the colours of its scale.
_OPACITY = 0.8
_GAP, _TITLE, _SCALE, _MAX_PANEL_HEIGHT = 0.06, 0.26, 0.26, 3.0


@dataclass(frozen=True, eq=False)
class Snapshot:
    """One slice of a case, which shares no memory with its volumes.

    Attributes:
        name: The case's name.
        cut: The slice where most is labelled.
        labels: What the cut's codes mean.
        maps: By title, the first head of each site's map in that slice.
        weights: By title, channel and branch weights.
        omitted: What there is beyond these, such as "3 more maps".
    """

    name: str
    cut: Cut
    labels: LabelMap
    maps: Mapping[str, np.ndarray]
    weights: Mapping[str, "ChannelWeights"]
    omitted: tuple[str, ...]


def snapshot(prediction: "Prediction", reference: Volume, *, by_reference: bool = False) -> Snapshot:
    """Keep what is needed to draw a case later. Of each map it reads one slice.

    With `by_reference` the prediction has no say in which slice that is, so that several models show the same one.
    """
    scene = Scene.of_prediction(prediction, reference)
    return scene_snapshot(prediction.name, scene, (replace(scene, predicted=None) if by_reference else scene).focus())


def scene_snapshot(name: str, scene: Scene, position: Shape, window: Range | None = None) -> Snapshot:
    plane, channel = scene.sharpest_plane, None if scene.in_colour else 0
    cut = scene.cut(plane, position, channel, window or scene.ranges(channel, position)[0])
    small = {part: _shrunk(getattr(cut, part), _MAX_PIXELS) for part in ("pixels", "predicted", "reference")}
    sites = [site for site in scene.sites if site in scene.maps]
    maps = {}
    for site in sites[:_MAX_MAPS]:
        heads = plane.cut(scene.maps[site], position[plane.normal])
        title = site if len(heads) == 1 else f"{site}, head 0 of {len(heads)}"
        maps[title] = _shrunk(heads[0], _MAX_MAP_PIXELS).astype(np.float16)
    charts = [
        (f"{site}: {kind}", weights) for site in scene.sites for kind, weights in scene.weights.get(site, {}).items()
    ]
    excess = {"spatial maps": (_MAX_MAPS, len(sites)), "sets of weights": (_MAX_CHARTS, len(charts))}
    omitted = tuple(f"{shown} of {total} {what}" for what, (shown, total) in excess.items() if total > shown)
    cut = replace(cut, **small)  # type: ignore[arg-type]
    return Snapshot(name, cut, scene.labels, maps, dict(charts[:_MAX_CHARTS]), omitted)


def snapshot_sheet(shot: Snapshot, width: float, dpi: int = 150) -> Sheet:
    """The slice with its outlines, then each map on it, and below them the weights."""
    panel = _Panel.fitting(shot.cut, width, 1 + len(shot.maps))
    charts_top = _TITLE + panel.height + (_SCALE if shot.maps else _GAP)
    sheet = Sheet.of_size(width, charts_top + WEIGHTS_HEIGHT * bool(shot.weights), dpi)
    for column, (title, values) in enumerate([(shot.cut.title, None), *shot.maps.items()]):
        panel.draw(sheet, column, 0, title, shot, values)
    for column, (title, weights) in enumerate(shot.weights.items()):
        each = width / max(3, len(shot.weights))
        draw_weights(sheet, column * each, charts_top, each, title, weights)
    return sheet


def side_by_side_sheet(shots: Mapping[str, Snapshot], width: float) -> Sheet:
    """A panel for each model on one slice, with its first spatial map if it has any."""
    columns = min(len(shots), _MAX_COLUMNS)
    panel = _Panel.fitting(next(iter(shots.values())).cut, width, columns)
    row_height = _TITLE + panel.height + _SCALE
    sheet = Sheet.of_size(width, row_height * math.ceil(len(shots) / columns))
    for index, (name, shot) in enumerate(shots.items()):
        site, values = next(iter(shot.maps.items()), ("no map", None))
        panel.draw(sheet, index % columns, index // columns * row_height, f"{name}: {site}", shot, values)
    return sheet


@dataclass(frozen=True)
class _Panel:
    """The inches that a slice is drawn in."""

    width: float
    height: float
    mm_per_inch: float

    @classmethod
    def fitting(cls, cut: Cut, width: float, columns: int) -> "_Panel":
        room, (across, down) = (width - _GAP * (columns - 1)) / columns, cut.size_mm
        mm_per_inch = max(across / room, down / _MAX_PANEL_HEIGHT)
        return cls(max(across / mm_per_inch, min(room, 1.5)), max(down / mm_per_inch, 0.7), mm_per_inch)

    def draw(self, sheet: Sheet, column: int, top: float, title: str, shot: Snapshot, map_: np.ndarray | None) -> None:
        cut, left, outlines = shot.cut, column * (self.width + _GAP), Outlines(shot.cut, shot.labels)
        sheet.write(left + 0.01, top + _TITLE / 2, shortened(title, int(13 * self.width)))
        axes = frame(sheet.place(left, top + _TITLE, self.width, self.height), cut, self.mm_per_inch)
        if map_ is None:
            draw_pixels(axes, cut, cut.pixels)
            outlines.draw(axes)
            draw_letters(axes, cut)
            draw_ruler(axes, cut)
            return
        draw_pixels(axes, cut, blend(cut.pixels, map_, map_range(map_), _OPACITY))
        if not outlines.intricate:
            outlines.draw(axes)
        draw_scale(sheet, left, top + _TITLE + self.height + _SCALE / 2, self.width, map_range(map_))


def _shrunk(array: np.ndarray, longest: int) -> np.ndarray:
    factor = min(1, longest / max(array.shape[:2]))
    return resized(array, tuple(math.ceil(size * factor) for size in array.shape[:2]))
