"""The report of `segattn evaluate`: means with intervals, the spread of the cases, and the worst of them."""

from collections.abc import Collection, Hashable, Mapping, Sequence

import numpy as np

from segattn.evaluation.metrics import METRICS
from segattn.evaluation.statistics import Interval, grouped_interval
from segattn.evaluation.summary import Evaluation, case_dice, counted_scores, mean_scores
from segattn.evaluation.wording import in_units, title_of, units_of
from segattn.reports.pages import render
from segattn.reports.snapshot import Snapshot, scored_snapshot
from segattn.reports.strips import Strip, strip
from segattn.viz.case import CaseLayers
from segattn.volumes.geometry import Volume
from segattn.volumes.labels import LabelMap
from segattn.volumes.units import Unit

# One label's scores, by metric and then by case.
_Values = Mapping[str, Mapping[str, float]]

_CHARTED_METRICS = ("dice", "surface_dice", "hd95_mm")
_MAX_WORST_CASES = 10


def worst_cases(evaluation: Evaluation) -> list[str]:
    dice = case_dice(evaluation)
    return sorted(dice, key=dice.__getitem__)[:_MAX_WORST_CASES]


def worst_snapshot(
    name: str,
    scan: Volume,
    masks: Sequence[np.ndarray],
    labels: LabelMap,
    colours: Mapping[str, str],
    not_drawn: Collection[str],
) -> Snapshot:
    """The slice in which the predicted mask and the reference, both in the scan's order, differ most."""
    case = CaseLayers(scan, labels, dict(zip(("prediction", "reference"), masks, strict=True)), colours=colours)
    shot = scored_snapshot(name, case, not_drawn)
    return shot.at_worst or shot


def evaluation_report(
    evaluation: Evaluation,
    tolerance_mm: float,
    snapshots: Sequence[Snapshot],
    patients: Mapping[str, str],
    colours: Mapping[str, str],
) -> str:
    """The report as one HTML page. `patients` gives the patient of each case that names one."""
    units = units_of(evaluation.mean)
    cases = {
        case: {label: in_units(row, units) if row["calibrated"] else row for label, row in scores.items()}
        for case, scores in evaluation.cases.items()
    }
    values = {label: counted_scores({case: cases[case][label] for case in cases}) for label in evaluation.labels}
    groups = {case: ("patient", patients[case]) if case in patients else ("case", case) for case in cases}
    intervals = {label: _intervals(scores, groups) for label, scores in values.items()}
    return render(
        "evaluation.html",
        evaluation=evaluation,
        units=units,
        tolerance_mm=tolerance_mm,
        patient_count=len(set(groups.values())),
        tables=_tables(evaluation, units),
        intervals=intervals,
        spread={key: _strips(key, values, intervals) for key in _CHARTED_METRICS},
        colours=colours,
        worst={case: mean_scores(cases[case].values()) for case in worst_cases(evaluation)},
        snapshots=snapshots,
    )


def _tables(evaluation: Evaluation, units: Mapping[str, Unit]) -> dict[str, dict[str, str]]:
    """By heading and then by metric, the title of each column. Single slices have areas, and other scans volumes."""
    rows = (row for scores in evaluation.cases.values() for row in scores.values() if row["drawn"])
    flat = {row["reference_mm2"] is not None for row in rows}
    shown = {"area_error_mm2": True in flat, "volume_error_ml": flat != {True}}
    tables: dict[str, dict[str, str]] = {metric.table: {} for metric in METRICS.values()}
    for key in sorted(METRICS, key=lambda key: METRICS[key].column):
        if shown.get(key, True):
            tables[METRICS[key].table][key] = title_of(key, units)
    return tables


def _intervals(scores: _Values, groups: Mapping[str, Hashable]) -> dict[str, Interval]:
    return {
        key: grouped_interval([*values.values()], [groups[case] for case in values], bounds=(0, METRICS[key].maximum))
        for key, values in scores.items()
        if values
    }


def _strips(
    key: str, values: Mapping[str, _Values], intervals: Mapping[str, Mapping[str, Interval]]
) -> tuple[float, dict[str, Strip]]:
    """Where a metric's scale ends, and the strip of each label that has scores."""
    scored = {label: list(scores[key].values()) for label, scores in values.items() if scores[key]}
    most = 1 if METRICS[key].maximum == 1 else max(map(max, scored.values()), default=0) or 1
    return most, {label: strip(scores, intervals[label][key], most) for label, scores in scored.items()}
