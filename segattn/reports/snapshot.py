"""One slice of a case, which is kept until its report is written."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from segattn.reports.mistakes import Mistakes
from segattn.viz.case import CaseLayers, Slice
from segattn.viz.panels import resized
from segattn.viz.planes import Plane
from segattn.volumes.geometry import Box, Shape, Volume, bounding_box
from segattn.volumes.labels import LabelMap

if TYPE_CHECKING:
    from segattn.inference.averaging import ChannelWeights
    from segattn.inference.prediction import Prediction

_MAX_MAPS, _MAX_CHARTS = 5, 4
_MAX_PIXELS, _MAX_MAP_PIXELS = 512, 256
# A close-up is this many times as wide as the labels in it, and no narrower than this share of its slice.
_CLOSE_UP_WIDTH, _CLOSEST = 1.4, 0.2


@dataclass(frozen=True, eq=False)
class Snapshot:
    """One slice of a case, which shares no memory with its volumes.

    Attributes:
        name: The case's name.
        slice: The slice.
        index: Where it lies in the file, such as "k = 12". It is empty if the scan has no other slice.
        labels: What the codes in the slice's masks mean.
        maps: By title, the first head of each site's map in that slice.
        weights: By title, channel and branch weights.
        omitted: For each kind of which not all were kept, a text such as "5 of 11 spatial maps".
        close_up: If there is a reference, the slice around its labels. Its one mask has the kinds of "mistakes".
        at_worst: The same case in the slice where its error is largest, if it has any.
    """

    name: str
    slice: Slice
    index: str
    labels: LabelMap
    maps: Mapping[str, np.ndarray]
    weights: Mapping[str, "ChannelWeights"]
    omitted: tuple[str, ...]
    close_up: Slice | None = None
    at_worst: "Snapshot | None" = None


def snapshot(
    prediction: "Prediction", reference: Volume, *, by_reference: bool = False, not_drawn: Collection[str] = ()
) -> Snapshot:
    """Keep what is needed to draw a case later, in the slice with the most labelled voxels and in its worst.

    With `by_reference` the prediction has no say in the first, so that several models show the same one.
    """
    case = CaseLayers.of_prediction(prediction, reference)
    return scored_snapshot(prediction.name, case, not_drawn, by_reference=by_reference)


def scored_snapshot(name: str, case: CaseLayers, not_drawn: Collection[str], *, by_reference: bool = False) -> Snapshot:
    mistakes, plane = Mistakes(case.labels, not_drawn), case.sharpest_plane
    focus, worst = case.focus(by_reference=by_reference), mistakes.worst_position(case)
    shot = case_snapshot(name, case, plane, focus, mistakes)
    if worst is None:
        return shot
    is_same = worst[plane.normal] == focus[plane.normal]
    return replace(shot, at_worst=shot if is_same else case_snapshot(name, case, plane, worst, mistakes))


def case_snapshot(
    name: str, case: CaseLayers, plane: Plane, position: Shape, mistakes: Mistakes | None = None
) -> Snapshot:
    """Of each map it reads one slice."""
    channel = None if case.in_colour else 0
    full = case.slice(plane, position, channel, case.window_and_limits(channel, position)[0])
    maps = {}
    for site in case.map_sites[:_MAX_MAPS]:
        heads = plane.cut(case.maps[site], position)
        title = site if len(heads) == 1 else f"{site}, head 0 of {len(heads)}"
        maps[title] = _shrunk(heads[0], _MAX_MAP_PIXELS).astype(np.float16)
    charts = [(f"{site}: {kind}", each) for site in case.sites for kind, each in case.weights.get(site, {}).items()]
    counts = {"spatial maps": (_MAX_MAPS, len(case.maps)), "sets of weights": (_MAX_CHARTS, len(charts))}
    omitted = tuple(f"{shown} of {total} {what}" for what, (shown, total) in counts.items() if total > shown)
    close_up = _small(_close_up(full, mistakes)) if mistakes else None
    index = _index_in_file(case, plane, position)
    return Snapshot(name, _small(full), index, case.labels, maps, dict(charts[:_MAX_CHARTS]), omitted, close_up)


def _index_in_file(case: CaseLayers, plane: Plane, position: Shape) -> str:
    size, index = case.shape[plane.normal], position[plane.normal]
    axis, is_flipped = case.orientation.axes[plane.normal], case.orientation.flips[plane.normal]
    return f"{'ijk'[axis]} = {size - 1 - index if is_flipped else index}" if size > 1 else ""


def _close_up(full: Slice, mistakes: Mistakes) -> Slice:
    predicted, reference = full.masks["prediction"], full.masks["reference"]
    shown = (predicted != 0) | ((reference != 0) & (reference != mistakes.labels.ignore_code))
    box = _widened(bounding_box(shown), shown.shape)
    kinds = mistakes.kinds(predicted[box], reference[box])
    height, width = np.divide(kinds.shape, shown.shape)
    size_mm = float(width * full.size_mm[0]), float(height * full.size_mm[1])
    return replace(full, size_mm=size_mm, pixels=full.pixels[box], masks={"mistakes": kinds})


def _widened(tight: Box | None, shape: Shape) -> Box:
    """A box around this one with the proportions of the whole slice."""
    if tight is None:
        return np.s_[:, :]
    starts, stops = np.array([(span.start, span.stop) for span in tight]).T
    share = np.clip(_CLOSE_UP_WIDTH * np.max((stops - starts) / shape), _CLOSEST, 1)
    sides = np.ceil(share * np.array(shape)).astype(int)
    starts = ((starts + stops - sides) // 2).clip(0, shape - sides)
    return tuple(map(slice, starts, starts + sides))


def _small(full: Slice) -> Slice:
    masks = {kind: _shrunk(codes, _MAX_PIXELS) for kind, codes in full.masks.items()}
    return replace(full, pixels=_shrunk(full.pixels, _MAX_PIXELS), masks=masks)


def _shrunk(array: np.ndarray, longest: int) -> np.ndarray:
    factor = min(1, longest / max(array.shape[:2]))
    return resized(array, tuple(math.ceil(size * factor) for size in array.shape[:2]))
