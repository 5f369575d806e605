"""Scores over cases and labels."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from segattn.evaluation.scores import ABSENT, METRICS, Scores
from segattn.runtime.outputs import OutputFolder, csv_text, json_text

SCORE_FILES = ("scores.csv", "scores.json")


@dataclass(frozen=True)
class Evaluation:
    """Scores by metric name. An undefined score is None, and is left out of every mean.

    Attributes:
        mean: The means of the labels' means.
        labels: By label, the means over cases, and how many cases were `misses`, `false_alarms` or `both_empty`.
        cases: By case and then by label, the scores, the two volumes and the counts of lesions.
    """

    mean: Scores
    labels: Mapping[str, Scores]
    cases: Mapping[str, Mapping[str, Scores]] = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        return {"mean": self.mean, "labels": self.labels, "cases": self.cases}


def summarize(cases: Mapping[str, Mapping[str, Scores]], names: Iterable[str]) -> Evaluation:
    """Summarise the labels `names`. A case without an entry for one holds it in neither mask."""
    names = list(names)
    cases = {case: {name: scores.get(name, dict(ABSENT)) for name in names} for case, scores in cases.items()}
    labels = {}
    for name in names:
        rows = [scores[name] for scores in cases.values()]
        present = [(bool(row["reference_ml"]), bool(row["predicted_ml"])) for row in rows]
        outcomes = {"misses": (True, False), "false_alarms": (False, True), "both_empty": (False, False)}
        labels[name] = mean_scores(rows) | {outcome: present.count(pair) for outcome, pair in outcomes.items()}
    return Evaluation(mean_scores(labels.values()), labels, cases)


def mean_scores(rows: Iterable[Scores]) -> Scores:
    rows = list(rows)
    defined = {metric: [value for row in rows if (value := row[metric]) is not None] for metric in METRICS}
    return {metric: fmean(values) if values else None for metric, values in defined.items()}


def case_dice(evaluation: Evaluation) -> dict[str, float]:
    """Each case's mean Dice over its labels. A case in which both masks are empty has none."""
    means = {case: mean_scores(scores.values())["dice"] for case, scores in evaluation.cases.items()}
    return {case: dice for case, dice in means.items() if dice is not None}


def write_scores(evaluation: Evaluation, folder: OutputFolder, prefix: str = "") -> None:
    table, document = SCORE_FILES
    rows = [[case, name, *row.values()] for case, scores in evaluation.cases.items() for name, row in scores.items()]
    folder.write_text(prefix + table, csv_text(["case", "label", *ABSENT], rows))
    folder.write_text(prefix + document, json_text(evaluation.to_json()))
