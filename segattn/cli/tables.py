"""Results on stdout."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from segattn.errors import printable
from segattn.runtime.outputs import json_text

if TYPE_CHECKING:
    from segattn.evaluation.explanation import Explanation
    from segattn.evaluation.statistics import Interval
    from segattn.evaluation.summary import Evaluation


def print_json(value: object) -> None:
    # JSON escapes the first 32 control characters, but a terminal acts on these too.
    sys.stdout.write(re.sub(r"[\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", json_text(value)))


def print_line(text: str) -> None:
    """Print a line that holds a user's names or paths."""
    print(printable(text))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(title, overflow="fold") for title in header), box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*(printable(cell, line_break="\n") for cell in row))
    Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 160).print(table)


def print_scores(evaluation: "Evaluation") -> None:
    from segattn.evaluation.wording import in_units, size_notes, units_of

    units = units_of(evaluation.mean)
    columns = {
        "Dice": "dice",
        "IoU": "iou",
        "Precision": "precision",
        "Recall": "recall",
        f"HD95 {units['hd95_mm'].name}": "hd95_mm",
        "Surface Dice": "surface_dice",
        "Lesion F1": "lesion_f1",
    }
    counts = {"Misses": "misses", "False alarms": "false_alarms", "Both empty": "both_empty"}
    if any(scores["not_drawn"] for scores in evaluation.labels.values()):
        counts["Not drawn"] = "not_drawn"
    named = [(name, in_units(row, units)) for name, row in (*evaluation.labels.items(), ("mean", evaluation.mean))]
    rows = [
        [
            printable(name),
            *("-" if scores[metric] is None else f"{scores[metric]:.4f}" for metric in columns.values()),
            *(str(scores.get(count, "")) for count in counts.values()),
        ]
        for name, scores in named
    ]
    print_table(["Label", *columns, *counts], rows)
    for note in size_notes(evaluation):
        print(note)


def print_explanation(explanation: "Explanation") -> None:
    def shown(*intervals: "Interval") -> str:
        spans = ["" if each.low is None else f" ({each.low:.3f} to {each.high:.3f})" for each in intervals]
        return "\n".join(f"{each.mean:.3f}{span}" for each, span in zip(intervals, spans, strict=True)) or "-"

    print(explanation.design)
    print(f"Dice {shown(explanation.dice)}. AUROC of plain intensity {shown(explanation.intensity_auroc)}.")
    print_table(
        ["Site", "AUROC", "Untrained", "Dice lost"],
        ([s.site, shown(*s.auroc), shown(*s.untrained_auroc), shown(s.dice_lost)] for s in explanation.sites),
    )
    for site in explanation.sites:
        print(f"{site.site}: {site.verdict}")
