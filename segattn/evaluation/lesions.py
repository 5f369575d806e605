"""Scores in which every lesion counts alike, whatever its size."""

import numpy as np
from scipy import ndimage, sparse

LESION_COUNTS = ("reference_lesions", "missed_lesions", "false_lesions")


def lesion_scores(predicted: np.ndarray, reference: np.ndarray) -> dict[str, float | None]:
    """Score two masks, of which at least one is not empty.

    A lesion is a connected component of the reference, and a part is one of the prediction. A lesion is found, and a
    part is true, if it shares a voxel with the other mask.
    """
    shared = predicted & reference
    lesion_of, lesion_sizes = _components(reference, shared)
    part_of, part_sizes = _components(predicted, shared)
    lesions, parts = len(lesion_sizes), len(part_sizes)
    overlaps = sparse.csr_array((np.ones(len(part_of)), (lesion_of, part_of)), shape=(lesions, parts))
    # Each lesion is compared with all the parts that touch it.
    dice = 2 * overlaps.sum(axis=1) / (lesion_sizes + (overlaps > 0) @ part_sizes)
    found = int(np.count_nonzero(overlaps.sum(axis=1)))
    true = int(np.count_nonzero(overlaps.sum(axis=0)))
    recall = found / max(1, lesions)
    precision = true / max(1, parts)
    return {
        "lesion_recall": recall if lesions else None,
        "lesion_precision": precision,
        "lesion_f1": 2 * recall * precision / (recall + precision) if found else 0.0,
        "lesion_dice": float(dice.sum()) / (lesions + parts - true),
        "reference_lesions": lesions,
        "missed_lesions": lesions - found,
        "false_lesions": parts - true,
    }


def _components(mask: np.ndarray, where: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The component of each voxel in `where`, and every component's size. Voxels connect by a corner too."""
    numbers, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    return numbers[where] - 1, np.bincount(numbers[mask])[1:]
