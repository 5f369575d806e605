"""The report of `segattn evaluate`: means with intervals, the spread of the cases, and the worst of them."""

from collections.abc import Collection, Hashable, Mapping, Sequence

import numpy as np

from segattn.evaluation.metrics import METRICS
from segattn.evaluation.statistics import Interval, grouped_interval
from segattn.evaluation.summary import Evaluation, case_dice, counted_scores, mean_scores
from segattn.evaluation.wording import in_units, title_of, units_of
from segattn.reports.charts import WIDTH_INCHES, draw_interval, name_rows
from segattn.reports.pages import render
from segattn.reports.snapshot import Snapshot, case_snapshot
from segattn.viz.case import CaseLayers
from segattn.viz.charts import BLUE, ORANGE, add_chart
from segattn.viz.inch_figure import InchFigure
from segattn.volumes.geometry import Volume
from segattn.volumes.labels import LabelMap
from segattn.volumes.units import Unit

# One label's scores, by metric and then by case.
_Values = Mapping[str, Mapping[str, float]]

_CHARTED_METRICS = ("dice", "surface_dice", "hd95_mm")
_MAX_WORST_CASES, _MAX_CHARTED_LABELS = 10, 120
_NAMES_WIDTH = 1.2


def worst_cases(evaluation: Evaluation) -> list[str]:
    dice = case_dice(evaluation)
    return sorted(dice, key=dice.__getitem__)[:_MAX_WORST_CASES]


def masks_snapshot(
    name: str, predicted: Volume, reference: np.ndarray, labels: LabelMap, not_drawn: Collection[str] = ()
) -> Snapshot:
    """The slice in which two masks differ most. There is no scan to draw on, so the voxels that differ are grey."""
    ours, theirs = (labels.without(labels.encode(mask), not_drawn) for mask in (predicted.array[0], reference))
    wrong = (ours != theirs) & (theirs != labels.ignore_code)
    errors = predicted.with_array(wrong.view(np.uint8))
    case = CaseLayers(errors, labels, {"prediction": predicted.array[0], "reference": reference})
    errors_as_mask = CaseLayers(errors, LabelMap.of_values([1]), {"reference": errors.array[0]})
    position = errors_as_mask.focus() if wrong.any() else case.focus()
    return case_snapshot(name, case, position, window=(0, 3))


def evaluation_report(
    evaluation: Evaluation, tolerance_mm: float, snapshots: Sequence[Snapshot], patients: Mapping[str, str]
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
        spread=_spread_figure(values, intervals, units) if values else None,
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


def _spread_figure(
    values: Mapping[str, _Values], intervals: Mapping[str, Mapping[str, Interval]], units: Mapping[str, Unit]
) -> InchFigure:
    """A row for each label, with a dot for each case above the mean and its interval."""
    labels = list(values)[:_MAX_CHARTED_LABELS]
    height = 0.8 + 0.36 * len(labels)
    width = (WIDTH_INCHES - _NAMES_WIDTH) / len(_CHARTED_METRICS)
    figure = InchFigure(WIDTH_INCHES, height)
    jitter = np.random.default_rng(0)
    for column, key in enumerate(_CHARTED_METRICS):
        axes = add_chart(figure, _NAMES_WIDTH + column * width, 0, width, height, title_of(key, units))
        for row, label in enumerate(labels):
            if scores := list(values[label][key].values()):
                heights = row - jitter.uniform(0, 0.32, len(scores))
                axes.plot(scores, heights, "o", color=BLUE, alpha=0.5, markersize=3, markeredgewidth=0, clip_on=False)
                draw_interval(axes, intervals[label][key], row + 0.22, ORANGE, "D")
        axes.set_xlim(0, 1 if METRICS[key].maximum == 1 else None)
        name_rows(axes, labels)
    return figure
