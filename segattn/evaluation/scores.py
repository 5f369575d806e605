"""The scores of one case. docs/evaluation.md gives each definition and its rule for empty masks."""

from collections.abc import Iterator
from statistics import fmean

import numpy as np
from scipy import ndimage

from segattn.evaluation.surface import hd95_mm
from segattn.geometry import Grid
from segattn.labels import LabelMap

METRICS = ("dice", "iou", "precision", "recall", "hd95_mm")

Scores = dict[str, float | None]

ABSENT: Scores = {**dict.fromkeys(METRICS), "reference_ml": 0.0, "predicted_ml": 0.0}


def score_case(predicted: np.ndarray, reference: np.ndarray, grid: Grid, labels: LabelMap) -> dict[str, Scores]:
    """Score two arrays of mask values, by label name. Voxels that the reference ignores count nowhere."""
    scores = {name: dict(ABSENT) for name in labels.names}
    return scores | {name: _score_masks(*masks, grid) for name, masks in _mask_pairs(predicted, reference, labels)}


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
            axes = zip(*found, strict=True)
            box = tuple(slice(min(span.start for span in spans), max(span.stop for span in spans)) for spans in axes)
            yield name, (members[both[0][box]], members[both[1][box]])


def _dice(a: np.ndarray, b: np.ndarray) -> float:
    return float(2 * np.count_nonzero(a & b) / (np.count_nonzero(a) + np.count_nonzero(b)))


def _score_masks(predicted: np.ndarray, reference: np.ndarray, grid: Grid) -> Scores:
    """Score two masks, of which at least one is not empty."""
    found, wanted, shared = (int(np.count_nonzero(mask)) for mask in (predicted, reference, predicted & reference))
    if found and wanted:
        distance = hd95_mm(predicted, reference, grid.affine, np.array(grid.shape) == 1)
    else:
        corners = grid.corners_mm()
        distance = float(np.linalg.norm(corners - corners[::-1], axis=1).max())
    return {
        "dice": _dice(predicted, reference),
        "iou": shared / (found + wanted - shared),
        # A miss scores 0 and is not left out, or missing a hard case would raise the mean.
        "precision": shared / found if found else 0.0,
        "recall": shared / wanted if wanted else None,
        "hd95_mm": distance,
        "reference_ml": wanted * grid.voxel_ml,
        "predicted_ml": found * grid.voxel_ml,
    }
