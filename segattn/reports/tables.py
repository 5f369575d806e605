"""A study's table, as CSV, Markdown and LaTeX."""

from segattn.evaluation.comparison import ArmResult, Comparison
from segattn.runtime.outputs import csv_text

HEADER = ("Arm", "Dice", "Difference", "95% interval", "Detectable", "Surface Dice", "HD95 (mm)", "Parameters", "Steps")


def table_row(arm: ArmResult) -> list[str]:
    def shown(value: float | None, form: str) -> str:
        return "" if value is None else format(value, form)

    gain = arm.difference
    return [
        arm.name,
        f"{arm.dice:.4f}",
        shown(gain.mean if gain else None, "+.4f"),
        f"{gain.low:+.4f} to {gain.high:+.4f}" if gain and gain.low is not None else "",
        shown(arm.detectable, ".4f"),
        shown(arm.metrics["surface_dice"], ".4f"),
        shown(arm.metrics["hd95_mm"], ".2f"),
        f"{arm.parameters:,}",
        f"{arm.steps:,.0f}",
    ]


def comparison_tables(comparison: Comparison) -> dict[str, str]:
    """By file name. Of the signs that an arm's name may hold, only the underscore means something in the last two."""
    arms = comparison.arms.values()
    rows = [[cell.replace("_", "\\_") for cell in row] for row in (HEADER, *map(table_row, arms))]
    markdown = [f"| {' | '.join(row)} |" for row in (rows[0], ["---", *["---:"] * (len(HEADER) - 1)], *rows[1:])]
    head, *body = (" & ".join([row[0], *map(_latex, row[1:])]) + r" \\" for row in rows)
    columns = "l" + "r" * (len(HEADER) - 1)
    latex = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"]
    records = [_record(arm) for arm in arms]
    return {
        "table.csv": csv_text(list(records[0]), (list(record.values()) for record in records)),
        "table.md": "\n".join([*markdown, "", comparison.design, ""]),
        "table.tex": "\n".join([f"% {comparison.design}", *latex, ""]),
    }


def _latex(cell: str) -> str:
    return cell.replace("%", r"\%").replace("-", "$-$")


def _record(arm: ArmResult) -> dict[str, object]:
    gain = arm.difference
    return {
        "arm": arm.name,
        "dice": arm.dice,
        **{
            column: gain and getattr(gain, field)
            for column, field in (("difference", "mean"), ("low", "low"), ("high", "high"))
        },
        **{
            field: getattr(arm, field)
            for field in ("detectable", "parameters", "steps", "seconds", "effect", "verdict")
        },
        **{f"mean_{metric}": value for metric, value in arm.metrics.items()},
    }
