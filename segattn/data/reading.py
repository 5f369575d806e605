"""Reading a case's scan, with its channels on one grid."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from segattn.data.alignment import grid_difference, same_points
from segattn.data.cases import Case
from segattn.errors import InputError, gathered_warnings, warn
from segattn.io import from_picture
from segattn.io.reading import read_source
from segattn.runtime.limits import require_voxels
from segattn.volumes.geometry import Volume, is_oriented
from segattn.volumes.sizes import VoxelSize, by_affine, with_spacing


def read_scan(case: Case, channels: int | None = None) -> Volume:
    """A case's image, at the size that the user gave or else at its files' own."""
    with knowing_size(case.spacing_mm):
        image = read_image(case.images, channels, affine_only=case.spacing_from == "affine", suv=bool(case.suv))
    return with_spacing(image, case.spacing_mm, given=True) if case.spacing_mm else image


@contextmanager
def knowing_size(spacing_mm: VoxelSize | None) -> Iterator[None]:
    """If the user has given a size, drop the warnings that ask for one."""
    with gathered_warnings(merge=False) as problems:
        yield
        if spacing_mm:
            problems[:] = [problem for problem in problems if "--spacing-mm" not in problem.remedy]


def read_image(
    images: Sequence[Any], channels: int | None = None, *, affine_only: bool = False, suv: bool = False
) -> Volume:
    """The channels of these files or objects, on the grid of the first and with its `source`.

    Non-finite voxels stay, with a warning. A resampled channel is NaN outside its own field of view. Where
    three `channels` are expected, a grey picture counts as a colour one. Where four are, alpha is the fourth.
    With `affine_only`, no file has a size from anywhere but its affine. With `suv`, PET series are in SUV.
    """
    volumes = (_read_channels(image, channels if len(images) == 1 else None, suv) for image in images)
    volumes = (by_affine(volume) if affine_only else volume for volume in volumes)
    first = next(volumes)
    if len(images) == 1:
        grey = from_picture(first) and first.grid.shape[2] == 1 and len(first.array) == 1
        return first.with_array(first.array.repeat(3, axis=0)) if grey and channels == 3 else first
    require_voxels((len(images), *first.grid.shape), first.path, "The channels come to")
    others = [_on_grid(volume, first) for volume in volumes]
    return first.with_array(np.concatenate([first.array, *others]))


def _read_channels(image: Any, channels: int | None, suv: bool) -> Volume:
    volume = read_source(image, labels=False, channels=channels, suv=suv)
    array = volume.array
    if array.dtype.kind == "f" and (count := array.size - np.count_nonzero(np.isfinite(array))):
        warn(f"{count:,} voxels are NaN or infinite, and count as background.", file=volume.path)
    return volume


def _on_grid(channel: Volume, first: Volume) -> np.ndarray:
    if (array := same_points(channel, first)) is not None:
        return array
    difference = f"This channel and the first, {first.path or 'in memory'}, {grid_difference(channel.grid, first.grid)}"
    if not (is_oriented(channel) and is_oriented(first)):
        cause = f"{difference}, and the files do not say where they lie in the world."
        raise InputError(cause, "Save the channels on one grid.", channel.path)
    array = channel.resampled_like(first, nearest=False, fill=np.nan)
    if np.isnan(array).all():
        cause = f"{difference}, and do not overlap at all."
        raise InputError(cause, "Check that they show the same patient, and register them.", channel.path)
    warn("This channel is resampled onto the first channel's grid.", file=channel.path, severity="note")
    return array
