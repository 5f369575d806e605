"""The report of a run: its answers, its scores, its best, median and worst cases, its curves and its plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from segattn.evaluation.summary import Evaluation, case_dice
from segattn.reports.answers import run_answers
from segattn.reports.curves import Curves, curve_figures
from segattn.reports.pages import render
from segattn.reports.snapshot import Snapshot

# By how many cases are drawn, what each is called.
_RANKS = {0: [], 1: ["Only"], 2: ["Best", "Worst"], 3: ["Best", "Median", "Worst"]}


@dataclass(frozen=True)
class ScoredCases:
    """One section of the report.

    Attributes:
        heading: What the cases are, such as "Validation cases".
        evaluation: Their scores.
        snapshots: By case, what can be drawn of it.
    """

    heading: str
    evaluation: Evaluation
    snapshots: Mapping[str, Snapshot]

    def examples(self) -> list[tuple[str, str, float]]:
        """The cases to draw, each as its rank, name and Dice. None is drawn twice."""
        dice = case_dice(self.evaluation)
        ranked = best_median_worst({case: dice[case] for case in self.snapshots if case in dice})
        return [(rank, case, dice[case]) for rank, case in zip(_RANKS[len(ranked)], ranked, strict=True)]


def best_median_worst(dice: Mapping[str, float]) -> list[str]:
    """These three cases, or all if there are fewer."""
    ranked = sorted(dice, key=lambda case: -dice[case])
    return [ranked[0], ranked[len(ranked) // 2], ranked[-1]] if len(ranked) > 3 else ranked


def run_report(
    *,
    title: str,
    facts: Mapping[str, str],
    plan: Sequence[tuple[str, str, str]],
    curves: Curves,
    sections: Sequence[ScoredCases],
    outlook: str | None = None,
    colours: Mapping[str, str] = {},
) -> str:
    """The report as one HTML page that loads nothing.

    Args:
        title: The run's name.
        facts: Short texts by label, such as the gate and the device.
        plan: Each choice's field, value and reason.
        curves: Rows of `metrics.csv`.
        sections: The groups of scored cases; none where no case was kept for validation.
        outlook: What the curves say about a longer run.
        colours: By label, its colour.
    """
    return render(
        "run.html",
        title=title,
        facts=facts,
        plan=plan,
        curves=curve_figures(curves),
        validated=any(row.get("val_dice") is not None for row in curves),
        sections=sections,
        answers=run_answers(sections[0].evaluation if sections else None, outlook),
        colours=colours,
    )
