"""A study's table, as CSV, Markdown and LaTeX."""

from segattn.evaluation.comparison import ArmResult, Comparison
from segattn.evaluation.metrics import METRICS, Scores
from segattn.evaluation.summary import mean_scores
from segattn.evaluation.wording import in_units, title_of, units_of
from segattn.runtime.outputs import csv_text

_COPIED_FIELDS = ("detectable", "parameters", "steps", "seconds", "effect", "verdict")


def study_table(comparison: Comparison) -> tuple[list[str], list[list[str]]]:
    """The header, and a row for each arm."""
    units = units_of(mean_scores(arm.metrics for arm in comparison.arms.values()))
    header = ["Arm", "Dice", "Difference", "95% interval", "Detectable", "Surface Dice"]
    header += [title_of("hd95_mm", units), "Parameters", "Steps"]
    return header, [_row(arm, in_units(arm.metrics, units)) for arm in comparison.arms.values()]


def _row(arm: ArmResult, metrics: Scores) -> list[str]:
    def shown(value: float | None, form: str) -> str:
        return "" if value is None else format(value, form)

    gain = arm.difference
    return [
        arm.name,
        f"{arm.dice:.4f}",
        shown(gain.mean if gain else None, "+.4f"),
        f"{gain.low:+.4f} to {gain.high:+.4f}" if gain and gain.low is not None else "",
        shown(arm.detectable, ".4f"),
        shown(metrics["surface_dice"], ".4f"),
        shown(metrics["hd95_mm"], ".2f"),
        f"{arm.parameters:,}",
        f"{arm.steps:,.0f}",
    ]


def comparison_tables(comparison: Comparison) -> dict[str, str]:
    """The text of each table, by file name."""
    records = [_record(arm) for arm in comparison.arms.values()]
    header, rows = study_table(comparison)
    # Of the characters that an arm's name may hold, only the underscore is special in Markdown and LaTeX.
    rows = [[cell.replace("_", "\\_") for cell in row] for row in rows]
    return {
        "table.csv": csv_text(list(records[0]), (list(record.values()) for record in records)),
        "table.md": f"{_markdown(header, rows)}\n\n{comparison.design}\n",
        "table.tex": f"% {comparison.design}\n{_latex(header, rows)}\n",
    }


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    alignment = ["---"] + ["---:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, alignment, *rows))


def _latex(header: list[str], rows: list[list[str]]) -> str:
    lines = []
    for name, *cells in (header, *rows):
        escaped = [cell.replace("%", r"\%").replace("-", "$-$").replace("µ", r"$\mu$") for cell in cells]
        lines.append(" & ".join([name, *escaped]) + r" \\")
    begin = r"\begin{tabular}{l" + "r" * (len(header) - 1) + "}"
    return "\n".join([begin, r"\hline", lines[0], r"\hline", *lines[1:], r"\hline", r"\end{tabular}"])


def _record(arm: ArmResult) -> dict[str, object]:
    """An arm's row of table.csv, by column."""
    gain = arm.difference
    record: dict[str, object] = {"arm": arm.name, "dice": arm.dice}
    record |= {"difference": gain and gain.mean, "low": gain and gain.low, "high": gain and gain.high}
    record |= {field: getattr(arm, field) for field in _COPIED_FIELDS}
    record |= {f"mean_{metric}": arm.metrics[metric] for metric in METRICS}
    return record | {"calibrated": arm.metrics["calibrated"]}
