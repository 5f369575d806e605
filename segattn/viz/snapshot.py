"""The little that a report keeps of a case, and its picture."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from segattn.geometry import Volume
from segattn.labels import LabelMap
from segattn.viz.charts import WEIGHTS_HEIGHT, draw_weights
from segattn.viz.outlines import Outlines
from segattn.viz.panels import blend, draw_letters, draw_pixels, draw_ruler, draw_scale, frame, resized
from segattn.viz.ranges import map_range
from segattn.viz.scene import Cut, Scene
from segattn.viz.sheet import Sheet, shortened

if TYPE_CHECKING:
    from segattn.inference.averaging import ChannelWeights
    from segattn.inference.prediction import Prediction

_MAX_MAPS, _MAX_CHARTS = 5, 4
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


def snapshot(prediction: "Prediction", reference: Volume) -> Snapshot:
    """Keep what is needed to draw a case later. Of each map it reads one slice."""
    scene = Scene.of_prediction(prediction, reference)
    plane, position, channel = scene.sharpest_plane, scene.focus(), None if scene.in_colour else 0
    cut = scene.cut(plane, position, channel, scene.ranges(channel, position)[0])
    small = {name: _shrunk(getattr(cut, name), _MAX_PIXELS) for name in ("pixels", "predicted", "reference")}
    sites = [site for site in scene.sites if site in scene.maps]
    maps = {}
    for site in sites[:_MAX_MAPS]:
        heads = plane.cut(scene.maps[site], position[plane.normal])
        title = site if len(heads) == 1 else f"{site}, head 0 of {len(heads)}"
        maps[title] = _shrunk(heads[0], _MAX_MAP_PIXELS).astype(np.float16)
    charts = [
        (f"{site}: {name}", weights) for site in scene.sites for name, weights in scene.weights.get(site, {}).items()
    ]
    excess = {"spatial maps": (_MAX_MAPS, len(sites)), "sets of weights": (_MAX_CHARTS, len(charts))}
    omitted = tuple(f"{shown} of {total} {what}" for what, (shown, total) in excess.items() if total > shown)
    cut = replace(cut, **small)  # type: ignore[arg-type]
    return Snapshot(prediction.name, cut, scene.labels, maps, dict(charts[:_MAX_CHARTS]), omitted)


def snapshot_sheet(shot: Snapshot, width: float, dpi: int = 150) -> Sheet:
    """The slice with its outlines, then each map on it, and below them the weights."""
    cut, count = shot.cut, 1 + len(shot.maps)
    room = (width - _GAP * (count - 1)) / count
    mm_per_inch = max(cut.size_mm[0] / room, cut.size_mm[1] / _MAX_PANEL_HEIGHT)
    each, height = max(cut.size_mm[0] / mm_per_inch, min(room, 1.5)), max(cut.size_mm[1] / mm_per_inch, 0.7)
    charts_top = _TITLE + height + (_SCALE if shot.maps else _GAP)
    sheet = Sheet.of_size(width, charts_top + WEIGHTS_HEIGHT * bool(shot.weights), dpi)

    sheet.write(0.01, _TITLE / 2, cut.title)
    axes = frame(sheet.place(0, _TITLE, each, height), cut, mm_per_inch)
    draw_pixels(axes, cut, cut.pixels)
    outlines = Outlines(cut, shot.labels)
    outlines.draw(axes)
    draw_letters(axes, cut)
    draw_ruler(axes, cut)
    for column, (title, values) in enumerate(shot.maps.items(), start=1):
        left, limits = column * (each + _GAP), map_range(values)
        sheet.write(left, _TITLE / 2, shortened(title, int(13 * each)))
        axes = frame(sheet.place(left, _TITLE, each, height), cut, mm_per_inch)
        draw_pixels(axes, cut, blend(cut.pixels, values, limits, _OPACITY))
        if not outlines.intricate:
            outlines.draw(axes)
        draw_scale(sheet, left, _TITLE + height + _SCALE / 2, each, limits)
    for column, (title, weights) in enumerate(shot.weights.items()):
        each = width / max(3, len(shot.weights))
        draw_weights(sheet, column * each, charts_top, each, title, weights)
    return sheet


def _shrunk(array: np.ndarray, longest: int) -> np.ndarray:
    factor = min(1, longest / max(array.shape[:2]))
    return resized(array, tuple(math.ceil(size * factor) for size in array.shape[:2]))
