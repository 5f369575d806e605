"""3D Slicer's segmentations: NRRD files that may hold several layers, and may be cropped."""

import re
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from segattn.errors import InputError, warn
from segattn.runtime.limits import require_voxels
from segattn.volumes.geometry import Grid, Volume
from segattn.volumes.structures import Colour, Structure


class _Segment(NamedTuple):
    """The `number`-th segment is `stored` in its layer, and has `value` once the layers are merged."""

    name: str
    layer: int
    stored: int
    value: int
    number: int


def unpack(volume: Volume, fields: dict[str, str]) -> Volume:
    """A segmentation as one layer on the grid that it was drawn on. Any other NRRD is returned as it is."""
    if len(volume.array) > 1 and (segments := _segments(fields)):
        volume = volume.with_array(_merge_layers(volume.array, segments))
    return _uncrop(volume, fields)


def structure_names(fields: dict[str, str]) -> list[str] | None:
    """The names of all segments; None if the file is no segmentation."""
    return [one.name for one in _segments(fields)] or None


def structures(layers: Volume, fields: dict[str, str]) -> list[Structure]:
    """Each segment whole, on the grid that it was drawn on."""

    def mask(segment: _Segment) -> Volume:
        return _uncrop(layers.with_array(layers.array[segment.layer] == segment.stored), fields)

    segments = _segments(fields)
    _require_layers(layers.array, segments)
    return [
        Structure(one.name, partial(mask, one), colour=_colour(fields.get(f"Segment{one.number}_Color:", "")))
        for one in sorted(segments, key=lambda one: one.number)
    ]


def names(fields: dict[str, str]) -> dict[int, str]:
    """The names of the segments by their values, without those that Slicer made up."""
    return {one.value: one.name for one in _segments(fields) if not re.fullmatch(r"(Segment_\d+)?", one.name)}


def _segments(fields: dict[str, str]) -> list[_Segment]:
    """The segments, layer by layer. One whose value is taken gets the next above all others."""
    count = sum(bool(re.fullmatch(r"Segment\d+_ID:", name)) for name in fields)
    # Before Slicer 4.11 each segment had a layer of its own, and neither field.
    places = sorted(
        (int(fields.get(f"Segment{n}_Layer:", n)), int(fields.get(f"Segment{n}_LabelValue:", 1)), n)
        for n in range(count)
    )
    segments: list[_Segment] = []
    highest = max((stored for _, stored, _ in places), default=0)
    for layer, stored, n in places:
        value = stored
        if any(one.value == stored for one in segments):
            value = highest = highest + 1
        segments.append(_Segment(fields.get(f"Segment{n}_Name:", "").strip(), layer, stored, value, n))
    return segments


def _colour(text: str) -> Colour | None:
    rgb = (255 * np.array(text.split(), float).clip(0, 1)).round().astype(int).tolist()
    return tuple(rgb) if len(rgb) == 3 else None


def _require_layers(layers: np.ndarray, segments: list[_Segment]) -> None:
    if not 0 <= segments[0].layer <= segments[-1].layer < len(layers):
        raise InputError("A segment lies in a layer that the file lacks.", "Save it again in 3D Slicer.")


def _merge_layers(layers: np.ndarray, segments: list[_Segment]) -> np.ndarray:
    _require_layers(layers, segments)
    merged = np.zeros_like(layers[0], np.min_scalar_type(max(one.value for one in segments)))
    for one in segments:
        merged[layers[one.layer] == one.stored] = one.value
    moved = [f"value {s.stored} of layer {s.layer} is read as {s.value}" for s in segments if s.value != s.stored]
    if moved:
        warn(f"Layers reuse label values, so {', '.join(moved)}.", severity="note")
    if overlap := np.count_nonzero((layers != 0).sum(axis=0, dtype=np.uint16) > 1):
        warn(
            f"Segments overlap in {overlap:,} voxels, which go to the segment in the later layer.",
            "To settle it another way, remove the overlap in 3D Slicer.",
        )
    return merged


def _uncrop(volume: Volume, fields: dict[str, str]) -> Volume:
    """Pad to the reference grid, which Slicer states as a RAS matrix and three ranges of indices."""
    reference = re.search(r"Reference image geometry\|([^|]+)\|", fields.get("Segmentation_ConversionParameters:", ""))
    if not reference:
        return volume
    *matrix, i0, i1, j0, j1, k0, k1 = (float(number) for number in reference[1].split(";") if number)
    affine = np.reshape(matrix, (4, 4))
    affine[:, 3] = affine @ [i0, j0, k0, 1]
    shape = (int(i1 - i0 + 1), int(j1 - j0 + 1), int(k1 - k0 + 1))
    require_voxels(shape, None)
    # With nothing drawn there is no extent to crop to, and Slicer stores one voxel that may lie anywhere.
    if min(shape) > 0 and volume.array.size == 1 and not volume.array.any():
        return replace(volume, array=np.zeros((1, *shape), volume.array.dtype), affine=affine)
    start = np.rint(np.linalg.solve(affine, volume.affine[:, 3])).astype(int)
    before, after = start[:3], np.subtract(shape, volume.grid.shape) - start[:3]
    crop = Grid(volume.grid.shape, np.column_stack([affine[:, :3], affine @ start]))
    if shape == crop.shape or min(*before, *after) < 0 or not crop.matches(volume.grid):
        return volume
    return replace(volume, array=np.pad(volume.array, [(0, 0), *zip(before, after, strict=True)]), affine=affine)
