"""Distances between the surfaces of two masks, in world millimetres, so that oblique and sheared grids are exact."""

import numpy as np
from scipy.spatial import KDTree


def surface_voxels(mask: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """The indices (n, 3) of the voxels with a face on the outside. Faces across a `flat` axis do not count."""
    padded, interior = np.pad(mask, 1), mask.copy()
    for axis in np.flatnonzero(~flat):
        for neighbours in (slice(0, -2), slice(2, None)):
            interior &= padded[tuple(neighbours if other == axis else slice(1, -1) for other in range(3))]
    return np.argwhere(mask if flat.all() else mask & ~interior)


def hd95_mm(a: np.ndarray, b: np.ndarray, affine: np.ndarray, flat: np.ndarray) -> float:
    """The larger of the two directed 95th percentiles of the distance between surface voxels' centres."""
    points = [surface_voxels(mask, flat) @ affine[:3, :3].T for mask in (a, b)]
    directed = (KDTree(target, balanced_tree=False).query(source)[0] for source, target in (points, points[::-1]))
    return max(float(np.percentile(distances, 95)) for distances in directed)
