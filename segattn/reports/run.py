"""The report of a run: its plan, its curves, its scores, and its best, median and worst cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from segattn.evaluation.summary import Evaluation, case_dice
from segattn.reports.pages import WIDTH_INCHES, case_view, render
from segattn.reports.snapshot import Snapshot
from segattn.viz.charts import Curves, curves_sheet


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


def run_report(
    *,
    title: str,
    facts: Mapping[str, str],
    plan: Sequence[tuple[str, str, str]],
    curves: Curves,
    sections: Sequence[ScoredCases],
) -> str:
    """The report as one HTML page that loads nothing.

    Args:
        title: The run's name.
        facts: Short texts by label, such as the gate and the device.
        plan: Each choice's field, value and reason.
        curves: Rows of `metrics.csv`.
        sections: The groups of scored cases; none where no case was kept for validation.
    """
    return render(
        "run.html",
        title=title,
        facts=facts,
        plan=plan,
        curves=curves_sheet(curves, WIDTH_INCHES),
        validated=any(row.get("val_dice") is not None for row in curves),
        sections=[_section(section) for section in sections],
    )


def _section(section: ScoredCases) -> dict[str, Any]:
    dice = case_dice(section.evaluation)
    ranked = sorted((case for case in section.snapshots if case in dice), key=lambda case: -dice[case])
    shots = {case: section.snapshots[case] for case in ranked}
    return {
        "heading": section.heading,
        "evaluation": section.evaluation,
        "has_maps": any(shot.maps for shot in shots.values()),
        "has_weights": any(shot.weights for shot in shots.values()),
        "examples": [
            {"rank": rank, "name": case, "dice": dice[case], "view": case_view(shots[case])}
            for rank, case in _examples(ranked).items()
        ],
    }


def _examples(ranked: Sequence[str]) -> dict[str, str]:
    """The cases to draw, from those ranked best first. None is drawn twice."""
    if len(ranked) < 3:
        return dict(zip(("Best", "Worst") if len(ranked) == 2 else ("Only",), ranked, strict=False))
    return {"Best": ranked[0], "Median": ranked[len(ranked) // 2], "Worst": ranked[-1]}
