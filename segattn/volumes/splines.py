"""Resizing an axis by sampling a spline through its voxels. Nothing is averaged where the axis shrinks."""

import numpy as np
from scipy import sparse

from segattn.volumes.resampling import weights_of_taps

# A voxel's part in the coefficients of a cubic spline falls by this factor with each step away from it.
_POLE = np.sqrt(3) - 2
# Beyond this many voxels, that part is a few millionths.
_CUBIC_REACH = 9


def nearest_voxels(size: int, new_size: int, *, reverse: bool = False) -> np.ndarray:
    """The old voxel that lies nearest to each new one. A tie goes to the later, or with `reverse` to the earlier."""
    nearest = np.floor(_centres(size, new_size) + 0.5).astype(np.intp)
    return size - 1 - nearest[::-1] if reverse else nearest


def nearest_weights(size: int, new_size: int, *, reverse: bool = False) -> sparse.csr_array:
    return weights_of_taps(np.ones((new_size, 1)), nearest_voxels(size, new_size, reverse=reverse)[:, None], size)


def spline_weights(size: int, new_size: int, order: int) -> sparse.csr_array:
    """Linear (1) or cubic (3) interpolation (new_size, size), as by SciPy's `zoom` with `grid_mode` and "nearest"."""
    if size == new_size:
        return nearest_weights(size, size)
    reach, kernel = (1, _linear) if order == 1 else (_CUBIC_REACH, _cubic)
    centres = _centres(size, new_size)[:, None]
    taps = np.floor(centres).astype(int) + np.arange(1 - reach, 1 + reach)
    weights = kernel(taps - centres)
    return weights_of_taps(weights / weights.sum(axis=1, keepdims=True), taps, size)


def _centres(size: int, new_size: int) -> np.ndarray:
    return size / new_size * (np.arange(new_size) + 0.5) - 0.5


def _linear(distances: np.ndarray) -> np.ndarray:
    return 1 - np.abs(distances)


def _cubic(distances: np.ndarray) -> np.ndarray:
    """The cubic spline through a single 1 among zeros, up to a factor. It is a sum of B-splines, one on each voxel."""
    voxels = np.arange(-_CUBIC_REACH - 2, _CUBIC_REACH + 3)
    away = np.abs(distances[..., None] - voxels)
    b_splines = (2 - away).clip(min=0) ** 3 - 4 * (1 - away).clip(min=0) ** 3
    return b_splines @ _POLE ** np.abs(voxels)
