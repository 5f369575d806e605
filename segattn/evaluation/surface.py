"""Distances between the surfaces of two masks, in world millimetres, so that oblique and sheared grids are exact."""

import numpy as np
from scipy.spatial import KDTree

from segattn.evaluation.cropping import CroppedMasks, Planes
from segattn.runtime.cores import allowed_cores
from segattn.volumes.geometry import Grid

# Headers hold float32, whose rounding must not decide whether two voxels of 1 mm lie within 2 mm.
_ROUNDING = 1 + 1e-5


def surface_scores(masks: CroppedMasks, grid: Grid, tolerance_mm: float) -> dict[str, float]:
    """Score two masks. If one is empty, the distances are the diagonal of the whole scan."""
    a, b, planes = masks
    if not (a.any() and b.any()):
        corners = grid.corners_mm()
        diagonal = float(np.linalg.norm(corners - corners[::-1], axis=1).max())
        return {"hd95_mm": diagonal, "assd_mm": diagonal, "surface_dice": 0.0}
    flat = np.array(grid.shape) == 1
    a, b = _surface(a, flat), _surface(b, flat)
    # A voxel on both surfaces has the distance 0, and needs no search.
    on_both, only_a, only_b = (_indices(mask, planes) @ grid.affine[:3, :3].T for mask in (a & b, a & ~b, b & ~a))
    directed = []
    for source, target in ((only_a, only_b), (only_b, only_a)):
        tree = KDTree(np.concatenate([on_both, target]), balanced_tree=False, compact_nodes=False)
        distances, _ = tree.query(source, workers=allowed_cores())
        directed.append(np.append(np.zeros(len(on_both)), distances))
    pooled = np.concatenate(directed)
    return {
        "hd95_mm": max(float(np.percentile(distances, 95)) for distances in directed),
        "assd_mm": float(pooled.mean()),
        "surface_dice": float(np.mean(pooled <= tolerance_mm * _ROUNDING)),
    }


def _indices(mask: np.ndarray, planes: Planes) -> np.ndarray:
    """Where a cropped mask's voxels (n, 3) lie in the scan."""
    cropped = np.unravel_index(np.flatnonzero(mask), mask.shape)
    return np.column_stack([places[indices] for places, indices in zip(planes, cropped, strict=True)])


def _surface(mask: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """The voxels with a face on the outside. Faces across a `flat` axis do not count."""
    # These shifts give what ndimage.binary_erosion gives, several times faster.
    padded = np.pad(mask, 1)
    interior = mask.copy()
    for axis in np.flatnonzero(~flat):
        for neighbours in (slice(0, -2), slice(2, None)):
            interior &= padded[tuple(neighbours if other == axis else slice(1, -1) for other in range(3))]
    return mask if flat.all() else mask & ~interior
