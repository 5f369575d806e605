"""The patch that fits a number of voxels, and the kernels and strides that suit it."""

import numpy as np

_SMALLEST_SIDE = 4
# With fewer a network sees too little context, so the last of these may be a voxel narrower.
_USUAL_LEVELS = 4
_MAX_LEVELS = {2: 7, 3: 6}


def fit_patch(shape: np.ndarray, spacing_mm: np.ndarray, voxels: float) -> np.ndarray:
    """Grow a patch, shortest side in millimetres first, until it has this many voxels or holds the whole scan.

    Sides are 4, 5, 6 or 7 times a power of two, so that pooling always divides them. Growth that would only add
    padding comes last.
    """
    patch = np.minimum(shape, _SMALLEST_SIDE).astype(int)
    while (short := np.flatnonzero(patch < shape)).size:
        larger = patch + 2 ** np.maximum(np.log2(patch).astype(int) - 2, 0)
        axis = min(short, key=lambda axis: (larger[axis] > shape[axis], patch[axis] * spacing_mm[axis]))
        if patch.prod() / patch[axis] * larger[axis] > voxels:
            break
        patch[axis] = larger[axis]
    return patch


def pool_strides(patch: np.ndarray, spacing_mm: np.ndarray, levels: int | None) -> list[list[int]]:
    """Halve, level by level, the axes that are still wide enough and not much coarser than the finest.

    Unless `levels` is given, the network ends where the patch has grown too narrow along more than one axis.
    """
    strides: list[list[int]] = []
    while len(strides) < (levels or _MAX_LEVELS[len(patch)]) - 1:
        wide = patch >= 2 * (_SMALLEST_SIDE if len(strides) != _USUAL_LEVELS - 2 else _SMALLEST_SIDE - 1)
        if strides and not levels and wide.sum() < 2:
            break
        stride = np.where(wide & (spacing_mm < 2 * spacing_mm[wide].min(initial=np.inf)), 2, 1)
        strides.append(stride.tolist())
        patch, spacing_mm = patch / stride, spacing_mm * stride
    return strides


def level_kernels(patch: np.ndarray, spacing_mm: np.ndarray, strides: list[list[int]]) -> list[list[int]]:
    """Size 3, but 1 across thick slices until pooling has brought the other axes to within a factor of two."""
    spacings = spacing_mm * np.cumprod([[1] * len(patch), *strides], axis=0)
    finest = spacings.min(axis=1, keepdims=True, where=patch > 1, initial=np.inf)
    return np.where(np.logical_or.accumulate(spacings <= 2 * finest) & (patch > 1), 3, 1).tolist()


def round_patch(patch: np.ndarray, strides: list[list[int]]) -> list[int]:
    """The nearest patch that the strides divide, with a bottleneck of more than one position."""
    reduction = np.prod(strides, axis=0)
    return (np.round(patch / reduction).clip(min=np.minimum(reduction, 2)) * reduction).astype(int).tolist()
