"""The report of `segattn evaluate`: means with intervals, the spread of the cases, and the worst of them."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from segattn.evaluation.scores import METRICS
from segattn.evaluation.statistics import Interval, mean_interval
from segattn.evaluation.summary import Evaluation, case_dice, mean_scores
from segattn.reports.pages import WIDTH_INCHES, case_view, render
from segattn.reports.snapshot import Snapshot, scene_snapshot
from segattn.viz.charts import BLUE, ORANGE, draw_interval, name_rows, place_chart
from segattn.viz.scene import Scene
from segattn.viz.sheet import Sheet
from segattn.volumes.geometry import Orientation, Volume
from segattn.volumes.labels import LabelMap

_TABLES = {
    "Overlap": {"dice": "Dice", "iou": "IoU", "precision": "Precision", "recall": "Recall"},
    "Surface": {"surface_dice": "Surface Dice", "hd95_mm": "HD95 (mm)", "assd_mm": "ASSD (mm)"},
    "Volume": {"volume_error_ml": "Error (ml)", "relative_volume_error": "Error (share of the reference)"},
    "Lesions": {"lesion_dice": "Dice", "lesion_f1": "F1", "lesion_precision": "Precision", "lesion_recall": "Recall"},
}
_CHARTS = {"dice": "Dice", "surface_dice": "Surface Dice", "hd95_mm": "HD95 (mm)"}
_UNBOUNDED = ("hd95_mm", "assd_mm", "volume_error_ml", "relative_volume_error")
_LISTED, _MAX_ROWS, _NAMES = 10, 120, 1.2


def worst_cases(evaluation: Evaluation) -> list[str]:
    dice = case_dice(evaluation)
    return sorted(dice, key=dice.__getitem__)[:_LISTED]


def masks_snapshot(name: str, predicted: Volume, reference: np.ndarray, labels: LabelMap) -> Snapshot:
    """There is no scan to draw on, so the voxels in which the masks differ stand in for one."""
    orientation = Orientation.of(predicted.affine)
    found, wanted = labels.encode(predicted.array[0]), labels.encode(reference)
    errors = predicted.with_array(((found != wanted) & (wanted != labels.ignore_code)).view(np.uint8)).canonical()
    scene = Scene(errors, orientation, labels, orientation.apply(predicted.array[0]), orientation.apply(reference))
    position = Scene(errors, orientation, LabelMap.of_values([1]), errors.array[0]).focus()
    return scene_snapshot(name, scene, position if errors.array.any() else scene.focus(), window=(0, 3))


def evaluation_report(evaluation: Evaluation, tolerance_mm: float, snapshots: Sequence[Snapshot]) -> str:
    values = {label: {metric: _defined(evaluation, label, metric) for metric in METRICS} for label in evaluation.labels}
    intervals = {
        label: {metric: _interval(metric, scores) for metric, scores in row.items() if scores}
        for label, row in values.items()
    }
    return render(
        "evaluation.html",
        evaluation=evaluation,
        tolerance_mm=tolerance_mm,
        tables=_TABLES,
        intervals=intervals,
        spread=_spread_sheet(values, intervals) if values else None,
        worst={case: mean_scores(evaluation.cases[case].values()) for case in worst_cases(evaluation)},
        examples={shot.name: case_view(shot) for shot in snapshots},
    )


def _defined(evaluation: Evaluation, label: str, metric: str) -> list[float]:
    return [value for case in evaluation.cases.values() if (value := case[label][metric]) is not None]


def _interval(metric: str, values: list[float]) -> Interval:
    return mean_interval(values, bounds=(0, math.inf if metric in _UNBOUNDED else 1))


def _spread_sheet(
    values: Mapping[str, Mapping[str, list[float]]], intervals: Mapping[str, Mapping[str, Interval]]
) -> Sheet:
    labels = list(values)[:_MAX_ROWS]
    height, each = 0.8 + 0.36 * len(labels), (WIDTH_INCHES - _NAMES) / len(_CHARTS)
    sheet, jitter = Sheet.of_size(WIDTH_INCHES, height), np.random.default_rng(0)
    for column, (metric, title) in enumerate(_CHARTS.items()):
        axes = place_chart(sheet, _NAMES + column * each, 0, each, height, title)
        for row, label in enumerate(labels):
            if scores := values[label][metric]:
                heights = row - jitter.uniform(0, 0.32, len(scores))
                axes.plot(scores, heights, "o", color=BLUE, alpha=0.5, markersize=3, markeredgewidth=0, clip_on=False)
                draw_interval(axes, intervals[label][metric], row + 0.22, ORANGE, "D")
        axes.set_xlim(0, None if metric in _UNBOUNDED else 1)
        name_rows(axes, labels, written=not column)
    return sheet
