"""Printing the result of the dataset check."""

from collections import Counter
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from segattn.data.check import CheckReport, problem_lines
from segattn.data.structure_names import as_yaml
from segattn.errors import listing, printable
from segattn.volumes.units import Unit, area_unit, length_unit, volume_unit

_STYLES = {"error": "bold red", "warning": "yellow", "note": "cyan"}


def print_report(report: CheckReport) -> None:
    """Print the summary, then the problems worst first, then the verdict."""
    # Soft wrapping leaves long paths whole, so that they can be copied.
    console = Console(soft_wrap=True, highlight=False)
    rows = _summary_rows(report.summary)
    width = max(len(printable(title)) for title, _ in rows) + 2
    for title, text in rows:
        console.print(Text.assemble((printable(title).ljust(width), "bold"), printable(text)))

    if structures := report.summary.get("structures"):
        _print_structures(console, structures)
    if report.problems:
        console.print()
    for severity, text in problem_lines(report.problems):
        console.print(Text.assemble((f"{severity}: ", _STYLES[severity]) if severity else "  ", text))

    counts = Counter(problem.severity for problem in report.problems)
    found = ", ".join(_counted(count, severity) for severity, count in counts.items()) or "No problems"
    verdict = ("Ready to train.", "bold green") if report.ok else ("Not ready to train.", "bold red")
    console.print(Text.assemble(f"\n{found}. ", verdict))


def _print_structures(console: Console, structures: dict[str, Any]) -> None:
    """Which names occur in which cases. Then a `structures` setting to start from."""
    table = Table("Structure", "Label", "Cases", box=None, pad_edge=False)
    for row in structures["names"]:
        cases = (
            "all" if len(row["cases"]) == structures["cases"] else f"{len(row['cases'])}: {listing(row['cases'], 3)}"
        )
        table.add_row(*(Text(printable(cell)) for cell in (row["name"], ", ".join(row["labels"]) or "-", cases)))
    console.print("", table, sep="\n")
    console.print("\nA setting to start from. Keep the labels that you want, and join the names that mean the same:\n")
    for line in as_yaml(structures["suggested"]):
        console.print(Text(printable(line)))


def _summary_rows(summary: dict[str, Any]) -> list[tuple[str, str]]:
    cases = f"{summary['cases']} read"
    if summary["groups"] != summary["cases"]:
        cases += f", in {_counted(summary['groups'], 'group')}"
    if summary["test_cases"]:
        cases += f"; {_counted(summary['test_cases'], 'test case')} left unread"
    rows = [("Cases", cases)]
    if not summary["cases"]:
        return rows
    rows += [("Shape", _spread(*summary["shape"])), ("Spacing", _spacing(summary))]
    for channel in summary["channels"]:
        extremes = f"lowest {_spread(channel['lowest'])}, highest {_spread(channel['highest'])}"
        rows.append((f"Channel {channel['name']}", extremes))
    for label in summary["labels"]:
        text = f"{label['values']} in {_counted(label['cases'], 'case')}"
        if label["cases"]:
            text += f", {_size(label, summary['calibrated'])}"
        if label["drawn"] < summary["cases"]:
            text += f"; drawn in {label['drawn']} of {summary['cases']}"
        rows.append((f"Label {label['name']}", text))
    return rows


def _spacing(summary: dict[str, Any]) -> str:
    """Without the depth of single slices, which is often nominal."""
    if not summary["calibrated"]:
        return "unknown, so sizes are in pixels"
    steps = summary["spacing_mm"]
    measured = [step for step, size in zip(steps, summary["shape"], strict=True) if size["max"] > 1] or steps
    return _spread(*measured, unit=length_unit(min(step["median"] for step in measured)))


def _size(label: dict[str, Any], calibrated: bool) -> str:
    if area := label["area_mm2"]:
        return _spread(area, unit=area_unit(area["median"], calibrated))
    return _spread(label["volume_ml"], unit=volume_unit(label["volume_ml"]["median"], calibrated))


def _spread(*axes: dict[str, float], unit: Unit | None = None) -> str:
    """The median over the cases, with the extremes in brackets where they differ."""
    factor, name = (unit.factor, f" {unit.name}") if unit else (1, "")
    low, middle, high = (" × ".join(_number(axis[key] * factor) for axis in axes) for key in ("min", "median", "max"))
    return middle + name + (f" ({low} to {high})" if low != high else "")


def _number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
