"""Scores over cases and labels."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from segattn.evaluation.metrics import METRICS, Scores
from segattn.evaluation.scores import ABSENT
from segattn.runtime.outputs import OutputFolder, csv_text, json_text

SCORE_FILES = ("scores.csv", "scores.json")
# Whether the reference and the prediction hold the label.
_OUTCOMES = {"misses": (True, False), "false_alarms": (False, True), "both_empty": (False, False)}


@dataclass(frozen=True)
class Evaluation:
    """The scores of predictions against their references, as `evaluate` returns them.

    Scores are keyed by the metric's name, such as "dice" or "hd95_mm". An undefined score is None, and is left out of
    every mean.

    Attributes:
        mean: Each metric's mean over the labels.
        labels: By label, each metric's mean over the cases, and how many cases were `misses`, `false_alarms` or
            `both_empty`.
        cases: By case and then by label, the scores, the two volumes and the counts of lesions.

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
        present = [(bool(row["reference_ml"]), bool(row["predicted_ml"])) for row in rows]
        labels[name] = mean_scores(rows) | {outcome: present.count(pair) for outcome, pair in _OUTCOMES.items()}
    return Evaluation(mean_scores(labels.values()), labels, cases)


def defined_scores(rows: Iterable[Scores]) -> dict[str, list[float]]:
    """By metric, its values in the rows in which it is defined."""
    rows = list(rows)
    return {metric: [value for row in rows if (value := row[metric]) is not None] for metric in METRICS}


def mean_scores(rows: Iterable[Scores]) -> Scores:
    return {metric: fmean(values) if values else None for metric, values in defined_scores(rows).items()}


def case_dice(evaluation: Evaluation) -> dict[str, float]:
    """Each case's mean Dice over its labels. A case in which both masks are empty has none."""
    means = {case: mean_scores(scores.values())["dice"] for case, scores in evaluation.cases.items()}
    return {case: dice for case, dice in means.items() if dice is not None}


def write_scores(evaluation: Evaluation, folder: OutputFolder, prefix: str = "") -> None:
    table, document = SCORE_FILES
    rows = [[case, name, *row.values()] for case, scores in evaluation.cases.items() for name, row in scores.items()]
    folder.write_text(prefix + table, csv_text(["case", "label", *ABSENT], rows))
    folder.write_text(prefix + document, json_text(evaluation.to_json()))
