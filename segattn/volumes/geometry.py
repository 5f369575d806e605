"""Voxels with their place in the world: grids, volumes, the canonical orientation and resampling onto a grid.

World coordinates are RAS+ millimetres. Spatial axes always come last in an array.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations, product
from pathlib import Path
from typing import Any

import numpy as np

from segattn.errors import InputError

Shape = tuple[int, ...]
Box = tuple[slice, ...]

AXIS_NAMES = ("left-right", "front-back", "head-foot")
SAME_GRID_VOXELS = 0.01
_TIE = 1e-4
_SIGNED_PERMUTATIONS = np.array(
    [np.eye(3)[:, axes] * signs for axes in permutations(range(3)) for signs in product((1, -1), repeat=3)]
)


@dataclass(frozen=True, eq=False)
class Grid:
    """Where voxels lie: a shape (i, j, k) and the 4×4 affine from voxel centres to the world."""

    shape: Shape
    affine: np.ndarray

    @property
    def spacing_mm(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    def corners_mm(self) -> np.ndarray:
        """The world positions (8, 3) of the corner voxels' centres."""
        corners = np.array(list(product(*((0, size - 1) for size in self.shape))))
        return corners @ self.affine[:3, :3].T + self.affine[:3, 3]

    def matches(self, other: "Grid") -> bool:
        """Whether the shapes are equal and every corner agrees to a hundredth of a voxel."""
        if self.shape != other.shape:
            return False
        offsets = np.linalg.solve(self.affine[:3, :3], (self.corners_mm() - other.corners_mm()).T)
        return bool(np.abs(offsets).max() < SAME_GRID_VOXELS)


@dataclass(frozen=True)
class Orientation:
    """The way from a storage order to the nearest RAS: canonical axis n is `axes[n]`, reversed if `flips[n]`."""

    axes: tuple[int, ...]
    flips: tuple[bool, ...]

    @classmethod
    def of(cls, affine: np.ndarray) -> "Orientation":
        directions = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
        candidates = directions @ _SIGNED_PERMUTATIONS
        # The candidate with the largest trace is nearest to RAS. A tie, as at 45°, is settled by the candidates' own
        # entries. These do not depend on the storage order, so neither does the result.
        best = np.arange(len(candidates))
        for score in (np.trace(candidates, axis1=1, axis2=2), *candidates.reshape(-1, 9).T):
            best = best[score[best] > score[best].max() - _TIE]
        chosen = _SIGNED_PERMUTATIONS[best[0]]
        return cls(tuple(np.abs(chosen).argmax(axis=0).tolist()), tuple((chosen.sum(axis=0) < 0).tolist()))

    def apply(self, array: np.ndarray) -> np.ndarray:
        """A view of a stored array in canonical order."""
        return self._flip(np.moveaxis(array, [axis - 3 for axis in self.axes], (-3, -2, -1)))

    def undo(self, array: np.ndarray) -> np.ndarray:
        """A view of a canonical array in the storage order."""
        return np.moveaxis(self._flip(array), (-3, -2, -1), [axis - 3 for axis in self.axes])

    def apply_to_grid(self, grid: Grid) -> Grid:
        to_stored = np.zeros((4, 4))
        to_stored[3, 3] = 1
        for canonical, (axis, flip) in enumerate(zip(self.axes, self.flips, strict=True)):
            to_stored[axis, [canonical, 3]] = (-1, grid.shape[axis] - 1) if flip else (1, 0)
        return Grid(tuple(grid.shape[axis] for axis in self.axes), grid.affine @ to_stored)

    def _flip(self, array: np.ndarray) -> np.ndarray:
        return np.flip(array, tuple(axis - 3 for axis, flip in enumerate(self.flips) if flip))


@dataclass(frozen=True, eq=False)
class Source:
    """What a writer must know of the file that a volume came from. It holds none of the header's text.

    Attributes:
        format: The reader's name for the format, such as "nifti".
        path: The file or series folder; None for an object in memory.
        oriented: Whether the file says where left and right are.
        header: The format's own record of the geometry, which its writer reproduces.
        calibrated: Whether the voxels' size is known. If it is not, the affine counts pixels.
        size_given: Whether that size came from the user.
        unsized: The affine and the source before `sizes.with_spacing` changed them, if it has.
    """

    format: str
    path: Path | None = None
    oriented: bool = True
    header: Any = None
    calibrated: bool = True
    size_given: bool = False
    unsized: "tuple[np.ndarray, Source] | None" = None


@dataclass(frozen=True, eq=False)
class Volume:
    """Voxels in the file's own order, with their place in the world.

    Attributes:
        array: Voxels (channels, i, j, k). An array (i, j, k) is taken as one channel.
        affine: 4×4, from voxel indices to RAS+ millimetres.
        source: The file that the volume was read from, if any. Writers reproduce its geometry.

    Raises:
        InputError: The array is empty or has neither 3 nor 4 axes, or the affine is not a finite, invertible 4×4
            matrix.

    Example:
        >>> import numpy as np
        >>> volume = segattn.Volume(np.zeros((64, 64, 20)), np.diag([0.5, 0.5, 3, 1]))
        >>> volume.array.shape
        (1, 64, 64, 20)
        >>> volume.grid.spacing_mm.tolist()
        [0.5, 0.5, 3.0]
    """

    array: np.ndarray = field(repr=False)
    affine: np.ndarray
    source: Source | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        array = np.asanyarray(self.array)
        affine = np.asarray(self.affine, dtype=float)
        if array.ndim not in (3, 4) or not array.size:
            cause = f"The voxels have shape {array.shape}."
            raise InputError(cause, "Give (channels, i, j, k) or (i, j, k).", self.path)
        if affine.shape != (4, 4) or not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
            raise InputError(
                "The affine is not a finite, invertible 4×4 matrix, so the voxels have no place in the world.",
                "Correct the spacing and orientation, or export the scan again.",
                self.path,
            )
        object.__setattr__(self, "array", array if array.ndim == 4 else array[None])
        object.__setattr__(self, "affine", affine)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.array, dtype=dtype, copy=copy)

    @property
    def grid(self) -> Grid:
        return Grid(self.array.shape[1:], self.affine)

    @property
    def path(self) -> Path | None:
        return self.source.path if self.source else None

    @property
    def calibrated(self) -> bool:
        """Whether the voxels' size is known. If it is not, the affine counts pixels and not millimetres."""
        return self.source is None or self.source.calibrated

    def with_array(self, array: np.ndarray) -> "Volume":
        """Other voxels on the same grid, which are written with the same geometry."""
        if array.shape[-3:] != self.grid.shape:
            raise ValueError(f"an array of shape {array.shape} does not fit the grid {self.grid.shape}")
        return replace(self, array=array)

    def canonical(self) -> "Volume":
        """A view with the axes permuted and flipped to the nearest RAS. Obliquity and shear stay in the affine."""
        orientation = Orientation.of(self.affine)
        source = self.source and replace(self.source, header=None, unsized=None)
        return Volume(orientation.apply(self.array), orientation.apply_to_grid(self.grid).affine, source)

    def reordered_like(self, other: "Volume") -> np.ndarray | None:
        """A view of the voxels in the order of `other`, or None if the two sample different points."""
        if self.grid.matches(other.grid):
            return self.array
        # Seen from the other's voxel space, no tie between axes can arise.
        orientation = Orientation.of(np.linalg.solve(other.affine, self.affine))
        return orientation.apply(self.array) if other.grid.matches(orientation.apply_to_grid(self.grid)) else None

    def resampled_like(self, other: "Volume", *, nearest: bool, fill: float = 0) -> np.ndarray:
        """The voxels at the world positions of `other`'s, by nearest or linear interpolation; `fill` outside."""
        from scipy import ndimage

        to_own = np.linalg.solve(self.affine, other.affine)
        dtype = self.array.dtype if nearest else np.dtype(np.float32)
        result = np.empty((len(self.array), *other.grid.shape), dtype)
        for channel, output in zip(self.array, result, strict=True):
            ndimage.affine_transform(channel, to_own, output=output, order=0 if nearest else 1, mode="nearest")
        # A voxel reaches half a step past its centre, and only beyond that does the fill begin.
        ones = np.ones(self.grid.shape, np.uint8)
        inside = ndimage.affine_transform(ones, to_own, output_shape=other.grid.shape, order=0, mode="grid-constant")
        result[:, inside == 0] = fill
        return result


def is_oriented(volume: Volume) -> bool:
    """Whether left and right are known. A volume that was built from an affine counts as oriented."""
    return volume.source is None or volume.source.oriented


def enclosing(boxes: Sequence[Box]) -> Box:
    """The smallest box that holds all of these."""
    axes = zip(*boxes, strict=True)
    return tuple(slice(min(span.start for span in spans), max(span.stop for span in spans)) for spans in axes)


def bounding_box(inside: np.ndarray) -> Box | None:
    """The smallest box that holds all the true voxels, if there are any."""
    box: Box = ()
    for axis in range(inside.ndim):
        held = np.flatnonzero(inside[box].any(axis=tuple(other for other in range(inside.ndim) if other != axis)))
        if not held.size:
            return None
        box += (slice(int(held[0]), int(held[-1]) + 1),)
    return box
