"""Reading a case: its channels onto one grid, and its reference onto the same."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from segattn.data.cases import Case
from segattn.errors import InputError, gathered_warnings, warn
from segattn.io import from_picture, read_mask
from segattn.io.reading import read_source
from segattn.runtime.choices import GridMismatch
from segattn.runtime.limits import require_voxels
from segattn.volumes.geometry import Grid, Orientation, Volume, is_oriented
from segattn.volumes.labels import LabelMap
from segattn.volumes.sizes import VoxelSize, as_stored, by_affine, with_spacing

# Up to this share of an organ's voxels may be grey in a black and white mask.
_STRAY_SHARE = 1e-3


def read_scan(case: Case, channels: int | None = None) -> Volume:
    """A case's image, at the size that the user gave or else at its files' own."""
    with knowing_size(case.spacing_mm):
        image = read_image(case.images, channels, affine_only=case.spacing_from == "affine")
    return with_spacing(image, case.spacing_mm, given=True) if case.spacing_mm else image


@contextmanager
def knowing_size(spacing_mm: VoxelSize | None) -> Iterator[None]:
    """If the user has given a size, drop the warnings that ask for one."""
    with gathered_warnings(merge=False) as problems:
        yield
        if spacing_mm:
            problems[:] = [problem for problem in problems if "--spacing-mm" not in problem.remedy]


def read_image(images: Sequence[Any], channels: int | None = None, *, affine_only: bool = False) -> Volume:
    """The channels of these files or objects, on the grid of the first and with its `source`.

    Non-finite voxels stay, with a warning. A resampled channel is NaN outside its own field of view. Where
    three `channels` are expected, a grey picture counts as a colour one. Where four are, alpha is the fourth.
    With `affine_only`, no file has a size from anywhere but its affine.
    """
    volumes = (_read_channels(image, channels if len(images) == 1 else None) for image in images)
    volumes = (by_affine(volume) if affine_only else volume for volume in volumes)
    first = next(volumes)
    if len(images) == 1:
        grey = from_picture(first) and first.grid.shape[2] == 1 and len(first.array) == 1
        return first.with_array(first.array.repeat(3, axis=0)) if grey and channels == 3 else first
    require_voxels((len(images), *first.grid.shape), first.path, "The channels come to")
    others = [_on_grid(volume, first) for volume in volumes]
    return first.with_array(np.concatenate([first.array, *others]))


def read_reference(
    case: Case, image: Volume, dataset_labels: LabelMap | None, grid_mismatch: GridMismatch
) -> np.ndarray:
    """The mask values (i, j, k) of a case, in the order of its image.

    Args:
        case: With a label map, or with organ masks, of which the smaller wins where two overlap.
        image: The case's image.
        dataset_labels: The layout's own labels, which give each organ its value.
        grid_mismatch: What to do with a mask that samples other points than the image.
    """
    with knowing_size(case.spacing_mm):
        if case.mask:
            return aligned_mask(read_mask(case.mask), image, grid_mismatch)
        if not case.organ_masks or dataset_labels is None:
            raise ValueError(f"the case {case.name!r} has no label map, and no organ masks with labels")
        return _paint_organs(case, image, dataset_labels, grid_mismatch)


def _read_channels(image: Any, channels: int | None) -> Volume:
    volume = read_source(image, labels=False, channels=channels)
    array = volume.array
    if array.dtype.kind == "f" and (count := array.size - np.count_nonzero(np.isfinite(array))):
        warn(f"{count:,} voxels are NaN or infinite, and count as background.", file=volume.path)
    return volume


def _same_points(volume: Volume, other: Volume) -> np.ndarray | None:
    """The voxels of `volume` in the order of `other`, if the two sample the same points.

    Often only one of the two states a size, as with a picture and its mask. Their sizes then play no part.
    """
    if (array := by_affine(volume).reordered_like(by_affine(other))) is not None:
        return array
    if volume.calibrated != other.calibrated:
        volume = with_spacing(volume, other.grid.spacing_mm.tolist())
    if is_oriented(volume) and is_oriented(other):
        return volume.reordered_like(other)
    # The directions of a file without an orientation are only a convention, and no ground for mirroring it.
    return volume.array if volume.grid.matches(other.grid) else None


def _on_grid(channel: Volume, first: Volume) -> np.ndarray:
    if (array := _same_points(channel, first)) is not None:
        return array
    difference = f"This channel and the first, {first.path or 'in memory'}, {_difference(channel.grid, first.grid)}"
    if not (is_oriented(channel) and is_oriented(first)):
        cause = f"{difference}, and the files do not say where they lie in the world."
        raise InputError(cause, "Save the channels on one grid.", channel.path)
    array = channel.resampled_like(first, nearest=False, fill=np.nan)
    if np.isnan(array).all():
        cause = f"{difference}, and do not overlap at all."
        raise InputError(cause, "Check that they show the same patient, and register them.", channel.path)
    warn("This channel is resampled onto the first channel's grid.", file=channel.path, severity="note")
    return array


def aligned_mask(mask: Volume, image: Volume, grid_mismatch: GridMismatch) -> np.ndarray:
    """A mask's values (i, j, k) on the grid of an image."""
    image = as_stored(image)
    if (array := _same_points(mask, image)) is not None:
        return array[0]
    same_shape = mask.grid.shape == image.grid.shape
    if grid_mismatch == "trust" and same_shape:
        warn("This mask is paired with its image voxel by voxel, against its header.", file=mask.path, severity="note")
        return mask.array[0]
    difference = _difference(mask.grid, image.grid)
    cause = f"The mask and its image, {image.path}, are on different grids: they {difference}."
    # Pictures have no place in the world, so resampling them by their affines would misplace the mask.
    placed = is_oriented(mask) and is_oriented(image)
    if grid_mismatch != "resample" or not placed:
        remedy = "Save the mask on its image's grid."
        if placed:
            remedy += " If both headers are right, pass --set grid_mismatch=resample."
        if same_shape:
            remedy += " If the voxels match one to one and a header is wrong, pass --set grid_mismatch=trust."
        raise InputError(cause, remedy, mask.path)
    # Where the image's affine counts pixels, the mask's must too.
    array = (mask if image.calibrated else by_affine(mask)).resampled_like(image, nearest=True)[0]
    if mask.array.any() and not array.any():
        raise InputError(
            f"{cause} Nothing of what is labelled is left on the image's grid.",
            "Check that they belong together. If only a header is wrong, pass --set grid_mismatch=trust.",
            mask.path,
        )
    warn("This mask is resampled onto its image's grid.", file=mask.path, severity="note")
    return array


def _paint_organs(case: Case, image: Volume, labels: LabelMap, grid_mismatch: GridMismatch) -> np.ndarray:
    """Merge one binary mask for each organ into a label map. Where organs overlap, the smaller one wins."""
    values = labels.declaration()
    highest = max(labels.known_values)
    painted = np.zeros_like(image.array[0], dtype=np.min_scalar_type(highest), subok=False)
    contested = np.zeros_like(painted, dtype=bool)
    # With each organ's size on record, the masks can be painted as they are read, one in memory at a time.
    sizes = np.zeros(highest + 1, int)
    for organ, path in sorted(case.organ_masks.items()):
        inside = _organ_voxels(aligned_mask(read_mask(path), image, grid_mismatch), organ, path)
        value = max(values.get(organ) or values[organ.lower()])
        sizes[value] = np.count_nonzero(inside)
        if (taken := inside & (painted != 0)).any():
            contested |= taken
            inside[taken] = sizes[painted[taken]] > sizes[value]
        np.copyto(painted, value, where=inside)
    if count := np.count_nonzero(contested):
        warn(
            f"The organ masks of this scan overlap in {count:,} voxels, which go to the smaller organ.",
            "To decide otherwise, merge the masks into one label map.",
            image.path,
        )
    return painted


def _organ_voxels(mask: np.ndarray, organ: str, path: Path) -> np.ndarray:
    """Where a binary mask is set. A black and white one may have a few grey pixels, as a soft brush leaves them."""
    inside = mask != 0
    highest = mask.max() or mask.min()
    others = np.count_nonzero(inside & (mask != highest))
    if not others:
        return inside
    if highest != 255 or others > _STRAY_SHARE * np.count_nonzero(inside):
        raise InputError(
            f"The mask of {organ!r} holds several values beside 0, so it is not one organ's.",
            "Make it binary, or leave it out of the organ masks.",
            path,
        )
    cause = f"This black and white mask has {others:,} grey pixel(s). Each counts as the nearer of the two."
    warn(cause, file=path, severity="note")
    return mask > 127


def _difference(own: Grid, other: Grid) -> str:
    """How two grids differ, in words that go on from "they"."""
    turned = Orientation.of(np.linalg.solve(other.affine, own.affine)).apply_to_grid(own)
    # Pairing such voxels as they are stored may mirror a mask, so the user must know before choosing to.
    order = "" if np.array_equal(turned.affine, own.affine) else "store their axes in other orders or directions, and "
    if turned.shape != other.shape:
        return f"{order}have {_sizes(own.shape)} and {_sizes(other.shape)} voxels"
    if not np.allclose(turned.spacing_mm, other.spacing_mm, rtol=1e-3):
        return f"{order}have voxels of {_sizes(own.spacing_mm)} and {_sizes(other.spacing_mm)} mm"
    if order and turned.matches(other):
        return f"{order}one of them does not say where left and right are"
    return f"{order}lie up to {np.linalg.norm(turned.corners_mm() - other.corners_mm(), axis=1).max():.3g} mm apart"


def _sizes(sizes: Any) -> str:
    return " × ".join(f"{size:.5g}" for size in sizes)
