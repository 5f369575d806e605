"""The scores of one case. docs/evaluation.md gives each definition and its rule for empty masks."""

from collections.abc import Iterator
from statistics import fmean

import numpy as np
from scipy import ndimage

from segattn.evaluation.lesions import LESION_COUNTS, LESION_METRICS, lesion_scores
from segattn.evaluation.surface import SURFACE_METRICS, surface_scores
from segattn.volumes.geometry import Grid, enclosing
from segattn.volumes.labels import LabelMap

METRICS = (
    "dice",
    "iou",
    "precision",
    "recall",
    *SURFACE_METRICS,
    "volume_error_ml",
    "relative_volume_error",
    *LESION_METRICS,
)

Scores = dict[str, float | None]

ABSENT: Scores = {
    **dict.fromkeys(METRICS),
    "reference_ml": 0.0,
    "predicted_ml": 0.0,
    **dict.fromkeys(LESION_COUNTS, 0),
    "tolerance_mm": None,
}


def score_case(
    predicted: np.ndarray, reference: np.ndarray, grid: Grid, labels: LabelMap, tolerance_mm: float
) -> dict[str, Scores]:
    """Score two arrays of mask values, by label name. Voxels that the reference ignores count nowhere."""
    if reference.flags.f_contiguous:
        # As NIfTI stores it. SciPy walks an array in C order, however it lies in memory.
        predicted, reference, grid = predicted.T, reference.T, Grid(grid.shape[::-1], grid.affine[:, [2, 1, 0, 3]])
    scores = {name: _score_masks(*pair, grid, tolerance_mm) for name, pair in _mask_pairs(predicted, reference, labels)}
    return {name: ABSENT | scores.get(name, {}) for name in labels.names}


def mean_dice(predicted: np.ndarray, reference: np.ndarray, labels: LabelMap) -> float:
    """The mean Dice of the labels that either array holds, of which there must be one."""
    return fmean(_dice(*masks) for _, masks in _mask_pairs(predicted, reference, labels))


def _mask_pairs(
    predicted: np.ndarray, reference: np.ndarray, labels: LabelMap
) -> Iterator[tuple[str, tuple[np.ndarray, np.ndarray]]]:
    """For each label that either array holds, its two masks, cut to the box around them."""
    both = labels.encode(predicted), labels.encode(reference)
    if labels.ignore:
        both[0][both[1] == labels.ignore_code] = 0
    boxes = [ndimage.find_objects(codes, len(labels.classes)) for codes in both]
    for name, members in zip(labels.names, labels.membership.T, strict=True):
        found = [side[code - 1] for side in boxes for code in np.flatnonzero(members) if side[code - 1]]
        if found:
            box = enclosing(found)
            yield name, (members[both[0][box]], members[both[1][box]])


def _dice(a: np.ndarray, b: np.ndarray) -> float:
    return float(2 * np.count_nonzero(a & b) / (np.count_nonzero(a) + np.count_nonzero(b)))


def _score_masks(predicted: np.ndarray, reference: np.ndarray, grid: Grid, tolerance_mm: float) -> Scores:
    """Score two masks, of which at least one is not empty."""
    found, wanted, shared = (int(np.count_nonzero(mask)) for mask in (predicted, reference, predicted & reference))
    if found and wanted:
        surface = surface_scores(predicted, reference, grid.affine[:3, :3], np.array(grid.shape) == 1, tolerance_mm)
    else:
        corners = grid.corners_mm()
        diagonal = float(np.linalg.norm(corners - corners[::-1], axis=1).max())
        surface = {"hd95_mm": diagonal, "assd_mm": diagonal, "surface_dice": 0.0}
    return {
        "dice": _dice(predicted, reference),
        "iou": shared / (found + wanted - shared),
        # A miss scores 0 and is not left out, or missing a hard case would raise the mean.
        "precision": shared / found if found else 0.0,
        "recall": shared / wanted if wanted else None,
        **surface,
        "volume_error_ml": abs(found - wanted) * grid.voxel_ml,
        "relative_volume_error": abs(found - wanted) / wanted if wanted else None,
        **lesion_scores(predicted, reference),
        "reference_ml": wanted * grid.voxel_ml,
        "predicted_ml": found * grid.voxel_ml,
        "tolerance_mm": tolerance_mm,
    }
