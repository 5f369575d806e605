"""The shape of the network: the strides, kernels and widths of its levels."""

import numpy as np

# Pooling leaves no side of a feature map shorter than this many voxels.
SMALLEST_SIDE = 4
# With fewer levels a network sees too little context, so the last of these may be one voxel narrower.
_USUAL_LEVELS = 4
# In 2D and in 3D.
_MAX_LEVELS = {2: 7, 3: 6}
# The width of the first level, by the work from which it is chosen.
_FIRST_WIDTHS = {0: 8, 1e7: 16, 2.5e9: 24, 1e10: 32}
# The greatest width in 2D and in 3D, by the width of the first level.
_MAX_WIDTHS = {8: {2: 64, 3: 64}, 16: {2: 128, 3: 128}, 24: {2: 288, 3: 192}, 32: {2: 512, 3: 320}}


def choose_strides(patch: np.ndarray, spacing_mm: np.ndarray, levels: int | None) -> list[list[int]]:
    """Halve, level by level, the axes that are still wide enough and not much coarser than the finest.

    Unless `levels` is given, the network ends where the patch has grown too narrow along more than one axis.
    """
    strides: list[list[int]] = []
    while len(strides) < (levels or _MAX_LEVELS[len(patch)]) - 1:
        smallest = SMALLEST_SIDE - 1 if len(strides) == _USUAL_LEVELS - 2 else SMALLEST_SIDE
        wide = patch >= 2 * smallest
        if strides and not levels and wide.sum() < 2:
            break
        stride = np.where(wide & (spacing_mm < 2 * spacing_mm[wide].min(initial=np.inf)), 2, 1)
        strides.append(stride.tolist())
        patch, spacing_mm = patch / stride, spacing_mm * stride
    return strides


def choose_kernels(patch: np.ndarray, spacing_mm: np.ndarray, strides: list[list[int]]) -> list[list[int]]:
    """Size 3, but 1 across thick slices until pooling has brought the other axes to within a factor of two."""
    spacings = spacing_mm * np.cumprod([[1] * len(patch), *strides], axis=0)
    finest = spacings.min(axis=1, keepdims=True, where=patch > 1, initial=np.inf)
    # An axis that has once come within the factor keeps size 3 at all deeper levels.
    fine_enough = np.logical_or.accumulate(spacings <= 2 * finest)
    return np.where(fine_enough & (patch > 1), 3, 1).tolist()


def choose_widths(work: float, levels: int, dim: int) -> list[int]:
    """Start as wide as the work allows, and double with each level up to the greatest width."""
    first = max(width for least_work, width in _FIRST_WIDTHS.items() if work >= least_work)
    return [min(first * 2**level, _MAX_WIDTHS[first][dim]) for level in range(levels)]
