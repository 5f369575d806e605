"""The scores of one case. docs/evaluation.md gives each definition and its rule for empty masks."""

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
    both = labels.encode(predicted), labels.encode(reference)
    if labels.ignore:
        both[0][both[1] == labels.ignore_code] = 0
    boxes = [ndimage.find_objects(codes, len(labels.classes)) for codes in both]
    scores = {}
    for name, members in zip(labels.names, labels.membership.T, strict=True):
        found = [side[code - 1] for side in boxes for code in np.flatnonzero(members) if side[code - 1]]
        if not found:
            scores[name] = dict(ABSENT)
            continue
        box = tuple(
            slice(min(s.start for s in spans), max(s.stop for s in spans)) for spans in zip(*found, strict=True)
        )
        scores[name] = _score_masks(members[both[0][box]], members[both[1][box]], grid)
    return scores


def _score_masks(predicted: np.ndarray, reference: np.ndarray, grid: Grid) -> Scores:
    """Score two masks, of which at least one is not empty."""
    found, wanted, shared = (int(np.count_nonzero(mask)) for mask in (predicted, reference, predicted & reference))
    if found and wanted:
        distance = hd95_mm(predicted, reference, grid.affine, np.array(grid.shape) == 1)
    else:
        corners = grid.corners_mm()
        distance = float(np.linalg.norm(corners - corners[::-1], axis=1).max())
    return {
        "dice": 2 * shared / (found + wanted),
        "iou": shared / (found + wanted - shared),
        # A miss scores 0 and is not left out, or missing a hard case would raise the mean.
        "precision": shared / found if found else 0.0,
        "recall": shared / wanted if wanted else None,
        "hd95_mm": distance,
        "reference_ml": wanted * grid.voxel_ml,
        "predicted_ml": found * grid.voxel_ml,
    }
