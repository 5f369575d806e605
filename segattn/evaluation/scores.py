"""Scoring one case, label by label. The metrics themselves are in metrics.py."""

from collections.abc import Iterator
from statistics import fmean

import numpy as np
from scipy import ndimage

from segattn.evaluation.lesions import LESION_COUNTS
from segattn.evaluation.metrics import METRICS, Scores, dice, score_masks
from segattn.volumes.geometry import Grid, enclosing
from segattn.volumes.labels import LabelMap

# The scores of a label that neither mask holds. Its keys are the columns of scores.csv.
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
        # NIfTI stores arrays in Fortran order. SciPy always walks them in C order, so it is faster on the transpose.
        predicted, reference = predicted.T, reference.T
        grid = Grid(grid.shape[::-1], grid.affine[:, [2, 1, 0, 3]])
    scores = {name: score_masks(*pair, grid, tolerance_mm) for name, pair in _mask_pairs(predicted, reference, labels)}
    return {name: ABSENT | scores.get(name, {}) for name in labels.names}


def mean_dice(predicted: np.ndarray, reference: np.ndarray, labels: LabelMap) -> float:
    """The mean Dice of the labels that either array holds. There must be at least one."""
    return fmean(dice(*pair) for _, pair in _mask_pairs(predicted, reference, labels))


def _mask_pairs(
    predicted: np.ndarray, reference: np.ndarray, labels: LabelMap
) -> Iterator[tuple[str, tuple[np.ndarray, np.ndarray]]]:
    """For each label that either array holds, its name and its two boolean masks, cropped to the box around them."""
    predicted, reference = labels.encode(predicted), labels.encode(reference)
    if labels.ignore:
        predicted[reference == labels.ignore_code] = 0
    boxes = [ndimage.find_objects(codes, len(labels.classes)) for codes in (predicted, reference)]
    for name, members in zip(labels.names, labels.membership.T, strict=True):
        found = [side[code - 1] for side in boxes for code in np.flatnonzero(members) if side[code - 1]]
        if found:
            box = enclosing(found)
            yield name, (members[predicted[box]], members[reference[box]])
