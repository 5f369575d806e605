"""A study's table, as CSV, Markdown and LaTeX."""

import json
import re
from collections.abc import Iterable, Mapping

from segattn.evaluation.comparison import ArmResult, Comparison, too_few
from segattn.evaluation.metrics import METRICS
from segattn.evaluation.summary import mean_scores
from segattn.evaluation.wording import in_units, title_of, units_of
from segattn.runtime.outputs import csv_text

TASK_COLUMNS = "Each task's column has the control's Dice, and the other arms' differences from it."
_COPIED_FIELDS = ("detectable", "parameters", "steps", "seconds", "effect", "verdict")
# By an arm's field, the title of its column and the setting that it shows.
_METHOD = {
    "gate": ("Gate", "gate"),
    "architecture": ("Network", "network.architecture"),
    "loss": ("Loss", "training.loss"),
    "transforms": ("Transforms", "training.transforms"),
}


def study_table(comparison: Comparison, *, task_columns: bool = True) -> tuple[list[str], list[list[str]]]:
    """The header, and a row for each arm. The gate is always shown, and the rest of a method where arms differ."""
    arms = comparison.arms.values()
    fields = [field for field in _METHOD if field == "gate" or len({getattr(arm, field) for arm in arms} - {None}) > 1]
    tasks = comparison.tasks if task_columns else {}
    titles, details = _task_columns(comparison.arms, tasks) if comparison.tasks else _metric_columns(comparison)
    header = [
        "Arm",
        "Dice",
        "Difference",
        "95% interval",
        "Detectable",
        *titles,
        *(_METHOD[each][0] for each in fields),
    ]
    methods = ([getattr(arm, field) or "unknown" for field in fields] for arm in arms)
    return header, [[*_result(arm), *own, *method] for arm, own, method in zip(arms, details, methods, strict=True)]


def _result(arm: ArmResult) -> list[str]:
    gain = arm.difference
    return [
        arm.name,
        f"{arm.dice:.4f}",
        _shown(gain.mean if gain else None, "+.4f"),
        f"{gain.low:+.4f} to {gain.high:+.4f}" if gain and gain.low is not None else "",
        too_few(arm.scarce) if arm.too_few_cases else _shown(arm.detectable, ".4f"),
    ]


def _metric_columns(comparison: Comparison) -> tuple[list[str], list[list[str]]]:
    units = units_of(mean_scores(arm.metrics for arm in comparison.arms.values()))
    rows = []
    for arm in comparison.arms.values():
        metrics = in_units(arm.metrics, units)
        scores = [_shown(metrics["surface_dice"], ".4f"), _shown(metrics["hd95_mm"], ".2f")]
        rows.append([*scores, _shown(arm.parameters, ","), _shown(arm.steps, ",.0f")])
    return ["Surface Dice", title_of("hd95_mm", units), "Parameters", "Steps"], rows


def _task_columns(arms: Iterable[str], tasks: Mapping[str, Comparison]) -> tuple[list[str], list[list[str]]]:
    results = ([study.arms[name] for study in tasks.values()] for name in arms)
    rows = [[f"{arm.difference.mean:+.4f}" if arm.difference else f"{arm.dice:.4f}" for arm in row] for row in results]
    return list(tasks), rows


def _shown(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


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
    if comparison.tasks:
        records = [{"task": None} | record for record in records]
        records += [
            {"task": task} | _record(arm) for task, own in comparison.tasks.items() for arm in own.arms.values()
        ]
    header, rows = study_table(comparison)
    # Of the characters that an arm's or a task's name may hold, only the underscore is special in Markdown and LaTeX.
    header, *rows = ([cell.replace("_", "\\_") for cell in row] for row in (header, *rows))
    notes = [comparison.design, *([TASK_COLUMNS] if comparison.tasks else []), *other_changes(comparison)]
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
