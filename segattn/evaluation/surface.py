"""Distances between the surfaces of two masks, in world millimetres, so that oblique and sheared grids are exact."""

import numpy as np
from scipy.spatial import KDTree

from segattn.runtime.cores import allowed_cores

SURFACE_METRICS = ("hd95_mm", "assd_mm", "surface_dice")
# Headers hold float32, whose rounding must not decide whether two voxels of 1 mm lie within 2 mm.
_ROUNDING = 1 + 1e-5


def surface_scores(
    a: np.ndarray, b: np.ndarray, steps_mm: np.ndarray, flat: np.ndarray, tolerance_mm: float
) -> dict[str, float]:
    """Score two masks that are not empty. The columns of `steps_mm` lead to the next voxel along each axis."""
    surfaces = _surface(a, flat), _surface(b, flat)
    shared = surfaces[0] & surfaces[1]
    on_both, *apart = (np.argwhere(mask) @ steps_mm.T for mask in (shared, *(side ^ shared for side in surfaces)))
    directed = []
    for source, target in (apart, apart[::-1]):
        tree = KDTree(np.concatenate([on_both, target]), balanced_tree=False, compact_nodes=False)
        directed.append(np.append(np.zeros(len(on_both)), tree.query(source, workers=allowed_cores())[0]))
    pooled = np.concatenate(directed)
    return {
        "hd95_mm": max(float(np.percentile(distances, 95)) for distances in directed),
        "assd_mm": float(pooled.mean()),
        "surface_dice": float(np.mean(pooled <= tolerance_mm * _ROUNDING)),
    }


def _surface(mask: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """The voxels with a face on the outside. Faces across a `flat` axis do not count."""
    padded, interior = np.pad(mask, 1), mask.copy()
    for axis in np.flatnonzero(~flat):
        for neighbours in (slice(0, -2), slice(2, None)):
            interior &= padded[tuple(neighbours if other == axis else slice(1, -1) for other in range(3))]
    return mask if flat.all() else mask & ~interior
