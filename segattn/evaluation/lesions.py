"""Scores in which every lesion counts alike, whatever its size."""

import numpy as np
from scipy import ndimage, sparse

LESION_METRICS = ("lesion_recall", "lesion_precision", "lesion_f1", "lesion_dice")
LESION_COUNTS = ("reference_lesions", "missed_lesions", "false_lesions")


def lesion_scores(predicted: np.ndarray, reference: np.ndarray) -> dict[str, float | None]:
    """Score two masks, of which at least one is not empty."""
    shared = predicted & reference
    (lesion_of, lesions), (part_of, parts) = (_components(mask, shared) for mask in (reference, predicted))
    overlaps = sparse.csr_array((np.ones(len(part_of)), (lesion_of, part_of)), shape=(len(lesions), len(parts)))
    dice = 2 * overlaps.sum(axis=1) / (lesions + (overlaps > 0) @ parts)
    found, true = (int(np.count_nonzero(overlaps.sum(axis=axis))) for axis in (1, 0))
    recall, precision = found / max(1, len(lesions)), true / max(1, len(parts))
    return {
        "lesion_recall": recall if len(lesions) else None,
        "lesion_precision": precision,
        "lesion_f1": 2 * recall * precision / (recall + precision) if found else 0.0,
        "lesion_dice": float(dice.sum()) / (len(lesions) + len(parts) - true),
        "reference_lesions": len(lesions),
        "missed_lesions": len(lesions) - found,
        "false_lesions": len(parts) - true,
    }


def _components(mask: np.ndarray, where: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The component of each voxel in `where`, and every component's size. Voxels connect by a corner too."""
    numbers, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    return numbers[where] - 1, np.bincount(numbers[mask])[1:]
