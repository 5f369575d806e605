"""The patch size and the batch size, which share the voxels of a step. The patch is served first."""

import math

import numpy as np

from segattn.config.settings import PlanSettings
from segattn.planning.topology import SMALLEST_SIDE

# The fewest patches in a batch, in 2D and in 3D.
_MIN_BATCH = {2: 6, 3: 2}
# A batch holds no more than this share of the dataset, or the steps would lose their noise.
_MAX_BATCH_SHARE = 0.05


def affordable_patch_voxels(step_voxels: float, dim: int, fixed: PlanSettings) -> float:
    """The voxels of the patch that is set, or else all that the smallest batch leaves to one patch."""
    if fixed.patch_voxels:
        return math.prod(fixed.patch_voxels)
    return step_voxels / (fixed.batch_size or _MIN_BATCH[dim])


def fit_patch(shape: np.ndarray, spacing_mm: np.ndarray, voxels: float) -> np.ndarray:
    """Grow a patch, shortest side in millimetres first, until it has this many voxels or holds the whole scan.

    Sides are 4, 5, 6 or 7 times a power of two, so that pooling always divides them. A side that would outgrow
    the scan, and so take in padding, grows last.
    """
    patch = np.minimum(shape, SMALLEST_SIDE).astype(int)
    while (short := np.flatnonzero(patch < shape)).size:
        larger = patch + 2 ** np.maximum(np.log2(patch).astype(int) - 2, 0)
        axis = min(short, key=lambda axis: (larger[axis] > shape[axis], patch[axis] * spacing_mm[axis]))
        if patch.prod() / patch[axis] * larger[axis] > voxels:
            break
        patch[axis] = larger[axis]
    return patch


def round_patch(patch: np.ndarray, strides: list[list[int]]) -> list[int]:
    """The nearest patch that the strides divide, with a bottleneck of more than one position."""
    reduction = np.prod(strides, axis=0)
    return (np.round(patch / reduction).clip(min=np.minimum(reduction, 2)) * reduction).astype(int).tolist()


def choose_batch_size(step_voxels: float, patch: list[int], dataset_voxels: float) -> int:
    """As many patches as fit in a step, within the limits above."""
    batch_voxels = min(step_voxels, _MAX_BATCH_SHARE * dataset_voxels)
    return max(_MIN_BATCH[len(patch)], int(batch_voxels // math.prod(patch)))
