"""Scores over cases and labels."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, TypeVar

from segattn.evaluation.metrics import METRICS, Scores
from segattn.evaluation.scores import ABSENT
from segattn.runtime.outputs import OutputFolder, csv_text, json_text

Key = TypeVar("Key")

SCORE_FILES = ("scores.csv", "scores.json")
# Whether the reference and the prediction hold the label.
_OUTCOMES = {"misses": (True, False), "false_alarms": (False, True), "both_empty": (False, False)}


@dataclass(frozen=True)
class Evaluation:
    """The scores of predictions against their references, as `evaluate` returns them.

    Scores are keyed by the metric's name, such as "dice" or "hd95_mm". An undefined score is None, and is left out of
    every mean. Beside each set of scores, `calibrated` tells whether the size of the voxels is known. If it is false,
    the scores in mm, mm² and ml take each pixel as 1 mm. A mean never mixes the two kinds.

    Attributes:
        mean: Each metric's mean over the labels.
        labels: By label, each metric's mean over the cases, and how many cases were `misses`, `false_alarms`,
            `both_empty` or `not_drawn`.
        cases: By case and then by label, the scores, the volumes and areas, and the counts of lesions.

    Example:
        The references, scored against themselves:

        >>> evaluation = segattn.evaluate("new_labels", "new_labels")
        >>> evaluation.mean["dice"], evaluation.mean["hd95_mm"]
        (1.0, 0.0)
        >>> evaluation.labels["1"]["misses"]
        0
    """

    mean: Scores
    labels: Mapping[str, Scores]
    cases: Mapping[str, Mapping[str, Scores]] = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))


def summarize(cases: Mapping[str, Mapping[str, Scores]], names: Collection[str]) -> Evaluation:
    """Summarise the labels `names`.

    A label that a case lacks counts as absent from both masks. A metric that stored scores lack counts as undefined.
    """
    cases = {case: {name: ABSENT | scores.get(name, {}) for name in names} for case, scores in cases.items()}
    labels = {}
    for name in names:
        rows = [scores[name] for scores in cases.values()]
        present = [(bool(row["reference_ml"]), bool(row["predicted_ml"])) for row in rows if row["drawn"]]
        outcomes: Scores = {outcome: present.count(pair) for outcome, pair in _OUTCOMES.items()}
        labels[name] = mean_scores(rows) | outcomes | {"not_drawn": len(rows) - len(present)}
    return Evaluation(mean_scores(labels.values()), labels, cases)


def counted_scores(rows: Mapping[Key, Scores]) -> dict[str, dict[Key, float]]:
    """By metric and then by row, the values that make up its mean. Beside millimetres, pixels are left out."""
    sized = _comparable(rows)
    return {
        key: {name: value for name, row in (sized if metric.sized else rows).items() if (value := row[key]) is not None}
        for key, metric in METRICS.items()
    }


def mean_scores(rows: Iterable[Scores]) -> Scores:
    """Each metric's mean, and beside them the smallest pixel and whether the means are calibrated."""
    numbered = dict(enumerate(rows))
    means = {key: fmean(values.values()) if values else None for key, values in counted_scores(numbered).items()}
    sized = _comparable(numbered).values()
    # Scores that release 0.1.0 stored tell neither.
    return means | {
        key: min((value for row in sized if (value := row[key]) is not None), default=None)
        for key in ("pixel_mm", "calibrated")
    }


def _comparable(rows: Mapping[Key, Scores]) -> Mapping[Key, Scores]:
    """The rows whose sizes may share a mean."""
    if any(row["calibrated"] for row in rows.values()):
        return {name: row for name, row in rows.items() if row["calibrated"] is not False}
    return rows


def case_dice(evaluation: Evaluation) -> dict[str, float]:
    """Each case's mean Dice over its labels. A case in which both masks are empty has none."""
    means = {case: mean_scores(scores.values())["dice"] for case, scores in evaluation.cases.items()}
    return {case: dice for case, dice in means.items() if dice is not None}


def write_scores(evaluation: Evaluation, folder: OutputFolder, prefix: str = "") -> None:
    table, document = SCORE_FILES
    rows = [[case, name, *row.values()] for case, scores in evaluation.cases.items() for name, row in scores.items()]
    folder.write_text(prefix + table, csv_text(["case", "label", *ABSENT], rows))
    folder.write_text(prefix + document, json_text(evaluation.to_json()))
