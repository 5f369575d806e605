"""The size of a scan's voxels: whether it is known, and giving a scan a size that its header's affine lacks.

A scan is first read by its affine alone, which for a picture counts pixels. Its reader may then find a size elsewhere,
as in a sidecar, and last of all the user may give one. Each of these steps keeps the one before, so it can be undone.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from segattn.errors import InputError
from segattn.volumes.geometry import Source, Volume

# One, two or three lengths in millimetres, in the file's own order of axes.
VoxelSize = Sequence[float]
# The same as a user may give it.
SizeOption = VoxelSize | float | str | None


def parse_voxel_size(value: object) -> list[float]:
    """The lengths in a number, a list, or a text such as "0.2", "0,2" or "1.5x1.5x10".

    Raises:
        ValueError: These are not one to three positive numbers.
    """
    if isinstance(value, str):
        text = value.strip().lower().removesuffix("mm").strip().replace(",", ".")
        value = re.split(r"\s*[x×]\s*|\s+", text)
    try:
        lengths = [float(length) for length in np.ravel(np.array(value, dtype=object))]
    except (TypeError, ValueError):
        lengths = []
    if not 1 <= len(lengths) <= 3 or not all(0 < length < math.inf for length in lengths):
        raise ValueError("give one, two or three positive numbers in mm, such as 0.2 or 1.5x1.5x10")
    return lengths


def size_option(value: SizeOption) -> list[float] | None:
    """The lengths of `--spacing-mm`, or a refusal."""
    try:
        return None if value is None else parse_voxel_size(value)
    except ValueError as error:
        raise InputError(f"--spacing-mm cannot be {value!r}.", f"Please {error}.") from None


def is_single_slice(volume: Volume) -> bool:
    """Whether the scan is one voxel deep, so that its structures have areas and no volumes."""
    return 1 in volume.grid.shape


def with_spacing(volume: Volume, spacing_mm: VoxelSize, *, given: bool = False) -> Volume:
    """The same voxels with another size. The directions of the axes and the place of the first voxel stay.

    Args:
        volume: The scan.
        spacing_mm: One length serves every axis, but for the depth of a single slice. Two are those within a slice.
        given: Whether the size comes from the user, and not from the scan's own files.
    """
    grid = volume.grid
    source = volume.source or Source("array")
    # A single slice may lie across any axis. In a stack, the slices are those across the last.
    flat = [axis for axis in range(3) if grid.shape[axis] == 1]
    in_plane = [axis for axis in range(3) if axis != (flat[-1] if flat else 2)]
    if len(spacing_mm) == 2 and not flat and not source.calibrated:
        cause = f"Two lengths are given for a stack of {grid.shape[2]} slices, whose distance is unknown."
        raise InputError(cause, "Give three, as in 0.5x0.5x2.", volume.path)
    spacing = grid.spacing_mm
    spacing[in_plane if len(spacing_mm) == 2 or (len(spacing_mm) == 1 and flat) else [0, 1, 2]] = spacing_mm
    affine = volume.affine @ np.diag([*(spacing / grid.spacing_mm), 1])
    sized = replace(source, calibrated=True, size_given=given, unsized=(volume.affine, source))
    return Volume(volume.array, affine, sized)


def as_stored(volume: Volume) -> Volume:
    """The scan without a size that the user gave, and so where its own files place it."""
    source = volume.source
    return Volume(volume.array, *source.unsized) if source and source.unsized and source.size_given else volume


def as_written(volume: Volume) -> Volume:
    """The geometry that a result gets in its file. Viewers go by a scan's own size, so its mask must keep that."""
    stored = as_stored(volume)
    return stored if stored.calibrated else volume


def by_affine(volume: Volume) -> Volume:
    """The scan as its header's affine alone places it, with no size from anywhere else."""
    source = volume.source
    return by_affine(Volume(volume.array, *source.unsized)) if source and source.unsized else volume
