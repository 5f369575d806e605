"""Putting a mask on the grid of its scan, or saying how the two grids differ."""

from typing import Any

import numpy as np

from segattn.errors import InputError, warn
from segattn.runtime.choices import GridMismatch
from segattn.volumes.geometry import Grid, Orientation, Volume, is_oriented
from segattn.volumes.sizes import as_stored, by_affine, with_spacing


def aligned_mask(mask: Volume, image: Volume, grid_mismatch: GridMismatch) -> np.ndarray:
    """A mask's values (i, j, k) on the grid of an image."""
    image = as_stored(image)
    if (array := same_points(mask, image)) is not None:
        return array[0]
    same_shape = mask.grid.shape == image.grid.shape
    if grid_mismatch == "trust" and same_shape:
        warn("This mask is paired with its image voxel by voxel, against its header.", file=mask.path, severity="note")
        return mask.array[0]
    difference = grid_difference(mask.grid, image.grid)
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


def same_points(volume: Volume, other: Volume) -> np.ndarray | None:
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


def grid_difference(own: Grid, other: Grid) -> str:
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
