"""Scoring one case, label by label. The metrics themselves are in metrics.py."""

from collections.abc import Collection
from statistics import fmean

import numpy as np

from segattn.evaluation.cropping import cropped_masks
from segattn.evaluation.lesions import LESION_COUNTS
from segattn.evaluation.metrics import METRICS, Scores, dice, score_masks
from segattn.volumes.geometry import Grid
from segattn.volumes.labels import LabelMap
from segattn.volumes.units import pixel_mm2

_AREAS = ("area_error_mm2", "reference_mm2", "predicted_mm2")
# The scores of a label that neither mask holds. Its keys are the columns of scores.csv.
ABSENT: Scores = {
    **dict.fromkeys(key for key in METRICS if key not in _AREAS),
    "reference_ml": 0.0,
    "predicted_ml": 0.0,
    **dict.fromkeys(LESION_COUNTS, 0),
    "tolerance_mm": None,
    **dict.fromkeys(_AREAS),
    "pixel_mm": None,
    "calibrated": None,
    "drawn": True,
}
# What a label has instead where nobody drew it. The size of the case's voxels is known all the same.
NOT_DRAWN: Scores = {key: None for key in ABSENT if key not in ("pixel_mm", "calibrated")} | {"drawn": False}


def score_case(
    predicted: np.ndarray,
    reference: np.ndarray,
    grid: Grid,
    labels: LabelMap,
    tolerance_mm: float,
    *,
    calibrated: bool = True,
    not_drawn: Collection[str] = (),
) -> dict[str, Scores]:
    """Score two arrays of mask values, by label name. Voxels that the reference ignores count nowhere.

    A label that was `not_drawn` has no score and no size.
    """
    absent = absent_scores(grid, calibrated)
    pixel_area = pixel_mm2(grid)
    if reference.flags.f_contiguous:
        # NIfTI stores arrays in Fortran order. SciPy always walks them in C order, so it is faster on the transpose.
        predicted, reference = predicted.T, reference.T
        grid = Grid(grid.shape[::-1], grid.affine[:, [2, 1, 0, 3]])
    found = cropped_masks(predicted, reference, labels, not_drawn)
    scores = {name: score_masks(masks, grid, pixel_area, tolerance_mm) for name, masks in found}
    scores |= dict.fromkeys(not_drawn, NOT_DRAWN)
    return {name: absent | scores.get(name, {}) for name in labels.names}


def absent_scores(grid: Grid, calibrated: bool) -> Scores:
    """The scores of a label that neither mask on this grid holds."""
    area = None if pixel_mm2(grid) is None else 0.0
    sides = [side for side, count in zip(grid.spacing_mm, grid.shape, strict=True) if count > 1]
    shortest = float(min(sides or grid.spacing_mm))
    return ABSENT | {"reference_mm2": area, "predicted_mm2": area, "pixel_mm": shortest, "calibrated": calibrated}


def mean_dice(predicted: np.ndarray, reference: np.ndarray, labels: LabelMap, not_drawn: Collection[str]) -> float:
    """The mean Dice of the drawn labels that either array holds. There must be at least one."""
    found = cropped_masks(predicted, reference, labels, not_drawn)
    return fmean(dice(masks.predicted, masks.reference) for _, masks in found)
