"""A study's table, as CSV, Markdown and LaTeX."""

import json
import re

from segattn.evaluation.comparison import TOO_FEW, ArmResult, Comparison
from segattn.evaluation.metrics import METRICS, Scores
from segattn.evaluation.summary import mean_scores
from segattn.evaluation.wording import in_units, title_of, units_of
from segattn.runtime.outputs import csv_text

_COPIED_FIELDS = ("detectable", "parameters", "steps", "seconds", "effect", "verdict")
# By an arm's field, the title of its column and the setting that it shows.
_METHOD = {
    "gate": ("Gate", "gate"),
    "architecture": ("Network", "network.architecture"),
    "loss": ("Loss", "training.loss"),
    "transforms": ("Transforms", "training.transforms"),
}


def study_table(comparison: Comparison) -> tuple[list[str], list[list[str]]]:
    """The header, and a row for each arm. The gate is always shown, and the rest of a method where arms differ."""
    arms = comparison.arms.values()
    units = units_of(mean_scores(arm.metrics for arm in arms))
    fields = [field for field in _METHOD if field == "gate" or len({getattr(arm, field) for arm in arms} - {None}) > 1]
    header = ["Arm", "Dice", "Difference", "95% interval", "Detectable", "Surface Dice"]
    header += [title_of("hd95_mm", units), "Parameters", "Steps", *(_METHOD[field][0] for field in fields)]
    return header, [_row(arm, in_units(arm.metrics, units), fields) for arm in arms]


def _row(arm: ArmResult, metrics: Scores, fields: list[str]) -> list[str]:
    def shown(value: float | None, form: str) -> str:
        return "" if value is None else format(value, form)

    gain = arm.difference
    return [
        arm.name,
        f"{arm.dice:.4f}",
        shown(gain.mean if gain else None, "+.4f"),
        f"{gain.low:+.4f} to {gain.high:+.4f}" if gain and gain.low is not None else "",
        TOO_FEW if arm.too_few_cases else shown(arm.detectable, ".4f"),
        shown(metrics["surface_dice"], ".4f"),
        shown(metrics["hd95_mm"], ".2f"),
        shown(arm.parameters, ","),
        shown(arm.steps, ",.0f"),
        *(getattr(arm, field) or "unknown" for field in fields),
    ]


def other_changes(comparison: Comparison) -> list[str]:
    """A sentence for each arm that differs from the control in more than the table shows."""
    shown = [key for _, key in _METHOD.values()]
    sentences = []
    for arm in comparison.arms.values():
        if changes := [f"{key}={_value_text(value)}" for key, value in arm.changes.items() if key not in shown]:
            sentences.append(f"{arm.name} also differs from the control in {', '.join(changes)}.")
    return sentences


def _value_text(value: object) -> str:
    """A setting's value as `--set` takes it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def comparison_tables(comparison: Comparison) -> dict[str, str]:
    """The text of each table, by file name."""
    records = [_record(arm) for arm in comparison.arms.values()]
    header, rows = study_table(comparison)
    # Of the characters that an arm's name may hold, only the underscore is special in Markdown and LaTeX.
    rows = [[cell.replace("_", "\\_") for cell in row] for row in rows]
    notes = [comparison.design, *other_changes(comparison)]
    return {
        "table.csv": csv_text(list(records[0]), (list(record.values()) for record in records)),
        "table.md": "\n\n".join([_markdown(header, rows), *notes]) + "\n",
        "table.tex": "".join(f"% {note}\n" for note in notes) + f"{_latex(header, rows)}\n",
    }


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    alignment = ["---"] + ["---:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, alignment, *rows))


def _latex(header: list[str], rows: list[list[str]]) -> str:
    lines = []
    for name, *cells in (header, *rows):
        escaped = [cell.replace("%", r"\%").replace("µ", r"$\mu$") for cell in cells]
        escaped = [re.sub(r"-(?=\d\.)", "$-$", cell) for cell in escaped]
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
    record |= {"calibrated": arm.metrics["calibrated"]}
    record |= {field: getattr(arm, field) for field in (*_METHOD, "trained")}
    return record | {"changes": _value_text(arm.changes)}
