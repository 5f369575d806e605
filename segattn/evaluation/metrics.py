"""The metrics: which there are, and how each is computed from two masks.

To add a metric, give it an entry in `METRICS` and a value in `score_masks`, under one key. The scores files, the means
of `Evaluation`, a study's table.csv and the tables in the report of `evaluate` then include it. docs/evaluation.md
gives each definition and its rule for empty masks.
"""

import math
from typing import NamedTuple

import numpy as np

from segattn.evaluation.cropping import CroppedMasks
from segattn.evaluation.lesions import lesion_scores
from segattn.evaluation.surface import surface_scores
from segattn.volumes.geometry import Grid

# By metric. None means that the metric is not defined for these masks.
Scores = dict[str, float | None]


class Metric(NamedTuple):
    """How the report of `evaluate` shows a metric.

    Attributes:
        table: The heading of its table. A new heading makes a new table.
        column: Its place in that table, from the left.
        title: The heading of its column. A key that ends in _mm, _mm2 or _ml adds its unit.
        maximum: The largest value that it can take, at which its intervals are cut. The smallest is 0.
        sized: Whether it depends on the size of the voxels.
    """

    table: str
    column: int
    title: str
    maximum: float = 1
    sized: bool = False


METRICS = {
    "dice": Metric("Overlap", 1, "Dice"),
    "iou": Metric("Overlap", 2, "IoU"),
    "precision": Metric("Overlap", 3, "Precision"),
    "recall": Metric("Overlap", 4, "Recall"),
    "hd95_mm": Metric("Surface", 2, "HD95", math.inf, sized=True),
    "assd_mm": Metric("Surface", 3, "ASSD", math.inf, sized=True),
    "surface_dice": Metric("Surface", 1, "Surface Dice", sized=True),
    "volume_error_ml": Metric("Size", 1, "Volume error", math.inf, sized=True),
    "relative_volume_error": Metric("Size", 3, "Error (share of the reference)", math.inf),
    "lesion_recall": Metric("Lesions", 4, "Recall"),
    "lesion_precision": Metric("Lesions", 3, "Precision"),
    "lesion_f1": Metric("Lesions", 2, "F1"),
    "lesion_dice": Metric("Lesions", 1, "Dice"),
    "area_error_mm2": Metric("Size", 2, "Area error", math.inf, sized=True),
}


def score_masks(masks: CroppedMasks, grid: Grid, pixel_mm2: float | None, tolerance_mm: float) -> Scores:
    """Score one label of one case.

    At least one mask is not empty. `grid` is that of the whole scan, and `pixel_mm2` is None but for a single slice.
    """

    def area(pixels: int) -> float | None:
        return None if pixel_mm2 is None else pixels * pixel_mm2

    predicted, reference, _ = masks
    predicted_voxels = int(np.count_nonzero(predicted))
    reference_voxels = int(np.count_nonzero(reference))
    shared_voxels = int(np.count_nonzero(predicted & reference))
    error_voxels = abs(predicted_voxels - reference_voxels)
    return {
        "dice": dice(predicted, reference),
        "iou": shared_voxels / (predicted_voxels + reference_voxels - shared_voxels),
        # A miss scores 0 and is not left out, or missing a hard case would raise the mean.
        "precision": shared_voxels / predicted_voxels if predicted_voxels else 0.0,
        "recall": shared_voxels / reference_voxels if reference_voxels else None,
        **surface_scores(masks, grid, tolerance_mm),
        "volume_error_ml": error_voxels * grid.voxel_ml,
        "relative_volume_error": error_voxels / reference_voxels if reference_voxels else None,
        **lesion_scores(predicted, reference),
        "area_error_mm2": area(error_voxels),
        # These are written beside the metrics, and are not averaged.
        "reference_ml": reference_voxels * grid.voxel_ml,
        "predicted_ml": predicted_voxels * grid.voxel_ml,
        "reference_mm2": area(reference_voxels),
        "predicted_mm2": area(predicted_voxels),
        "tolerance_mm": tolerance_mm,
    }


def dice(a: np.ndarray, b: np.ndarray) -> float:
    return float(2 * np.count_nonzero(a & b) / (np.count_nonzero(a) + np.count_nonzero(b)))
