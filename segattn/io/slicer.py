"""3D Slicer's segmentations: NRRD files that may hold several layers, and may be cropped."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from segattn.errors import InputError, warn
from segattn.geometry import Grid, Volume
from segattn.io import nrrd
from segattn.limits import require_voxels


def unpack(volume: Volume, path: Path) -> Volume:
    """A segmentation as one layer on the grid that it was drawn on. Any other NRRD is returned as it is."""
    fields = nrrd.read_header(path).fields
    if "Segment0_ID:" not in fields:
        return volume
    if len(volume.array) > 1:
        volume = volume.with_array(_merge_layers(volume.array, fields, path))
    reference = re.search(r"Reference image geometry\|([^|]+)\|", fields.get("Segmentation_ConversionParameters:", ""))
    return _uncrop(volume, reference[1], path) if reference else volume


def _merge_layers(layers: np.ndarray, fields: dict[str, str], path: Path) -> np.ndarray:
    count = sum(bool(re.fullmatch(r"Segment\d+_ID:", name)) for name in fields)
    # Before Slicer 4.11 each segment had a layer of its own, and neither field.
    segments = sorted(
        (int(fields.get(f"Segment{n}_Layer:", n)), int(fields.get(f"Segment{n}_LabelValue:", 1))) for n in range(count)
    )
    if not 0 <= segments[0][0] <= segments[-1][0] < len(layers):
        raise InputError("A segment lies in a layer that the file lacks.", "Save it again in 3D Slicer.", path)
    spare = max(value for _, value in segments)
    merged = np.zeros_like(layers[0], np.min_scalar_type(spare + count))
    taken, renumbered = set(), []
    for layer, stored in segments:
        value = stored
        if stored in taken:
            value = spare = spare + 1
            renumbered.append(f"value {stored} of layer {layer} is read as {value}")
        taken.add(value)
        merged[layers[layer] == stored] = value
    if renumbered:
        warn(f"Layers reuse label values, so {', '.join(renumbered)}.", file=path, severity="note")
    if overlap := np.count_nonzero((layers != 0).sum(axis=0, dtype=np.uint16) > 1):
        warn(
            f"Segments overlap in {overlap:,} voxels, which go to the segment in the later layer.",
            "To settle it another way, remove the overlap in 3D Slicer.",
            path,
        )
    return merged


def _uncrop(volume: Volume, reference: str, path: Path) -> Volume:
    """Pad to the reference grid, which Slicer states as a RAS matrix and three ranges of indices."""
    *matrix, i0, i1, j0, j1, k0, k1 = (float(number) for number in reference.split(";") if number)
    affine = np.reshape(matrix, (4, 4))
    affine[:, 3] = affine @ [i0, j0, k0, 1]
    shape = (int(i1 - i0 + 1), int(j1 - j0 + 1), int(k1 - k0 + 1))
    start = np.rint(np.linalg.solve(affine, volume.affine[:, 3])).astype(int)
    before, after = start[:3], np.subtract(shape, volume.grid.shape) - start[:3]
    crop = Grid(volume.grid.shape, np.column_stack([affine[:, :3], affine @ start]))
    if shape == crop.shape or min(*before, *after) < 0 or not crop.matches(volume.grid):
        return volume
    require_voxels(shape, path)
    return replace(volume, array=np.pad(volume.array, [(0, 0), *zip(before, after, strict=True)]), affine=affine)
