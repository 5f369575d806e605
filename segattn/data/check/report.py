"""The result of the dataset check: the problems, and a summary of the dataset in numbers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import zip_longest
from statistics import median
from typing import Any

from segattn.data.cases import Dataset
from segattn.data.check.case_checks import CaseSummary
from segattn.data.structure_names import name_table
from segattn.errors import (
    MOST_ERRORS,
    InputError,
    Problem,
    Severity,
    by_kind,
    merged,
    printable,
    told_together,
    warn_of,
)
from segattn.volumes.labels import LabelMap

_MOST_KINDS = 20


@dataclass(frozen=True)
class CheckReport:
    """What `segattn.check` found in a dataset. The attributes `labels` and `cases` are internal.

    Attributes:
        problems: The errors, then the warnings, then the notes. Each has a `severity`, a `cause`, a `remedy` and
            the `file` at fault.
        channels: How many channels the scans have; 0 if no scan could be read.
        summary: The counts, shapes, spacings, intensities and label sizes, as plain JSON types. Where its
            `calibrated` is false, the sizes count pixels.

    Example:
        >>> report = segattn.check("my_data")
        >>> report.ok, report.channels
        (True, 1)
        >>> [problem.cause for problem in report.problems if problem.severity == "error"]
        []
    """

    problems: tuple[Problem, ...]
    labels: LabelMap
    channels: int
    cases: tuple[CaseSummary, ...] = field(repr=False)
    summary: dict[str, Any] = field(repr=False)

    @property
    def ok(self) -> bool:
        """Whether the dataset can be trained on: there may be warnings, but no error."""
        return all(problem.severity != "error" for problem in self.problems)

    def to_json(self) -> dict[str, Any]:
        """`ok`, `problems` and `summary`, as `segattn check --json` prints them."""
        return {"ok": self.ok, "problems": [asdict(problem) for problem in self.problems], "summary": self.summary}

    def require_ok(self) -> None:
        """Stop a script if the dataset has errors. Each kind of warning or note gives one `InputWarning`.

        Raises:
            InputError: If there is any error. Its message lists up to ten of each kind, and counts the rest.

        Example:
            >>> from pathlib import Path
            >>> segattn.check("my_data").require_ok()
            >>> min(Path("my_data/labels").iterdir()).unlink()
            >>> try:
            ...     segattn.check("my_data").require_ok()
            ... except segattn.InputError as error:
            ...     print(error)
            my_data/images/...: This image has no label in my_data/labels. Add a mask of the same name, ...
        """
        errors = [problem for problem in self.problems if problem.severity == "error"]
        warn_of(problem for problem in self.problems if problem.severity != "error")
        if len(errors) == 1:
            raise InputError(errors[0].cause, errors[0].remedy, errors[0].file)
        if errors:
            lines = [text if severity else f"  {text}" for severity, text in problem_lines(errors)]
            raise InputError("\n  ".join([f"The dataset has {len(errors)} errors.", *lines]))


def problem_lines(problems: Iterable[Problem]) -> Iterator[tuple[Severity | None, str]]:
    """A list of bounded length for people: the findings of each kind, then, without a severity, what follows them."""
    kinds = by_kind(problems)
    for kind in kinds[:_MOST_KINDS]:
        is_error = kind[0].severity == "error"
        shown = kind[:MOST_ERRORS] if is_error else [merged(group) for group in told_together(kind)]
        for problem, following in zip_longest(shown, shown[1:]):
            yield problem.severity, str(replace(problem, remedy=""))
            if following is None and is_error and len(kind) > len(shown):
                yield None, f"and {len(kind) - len(shown)} more like these, which `segattn check --json` lists."
            if problem.remedy and (following is None or following.remedy != problem.remedy):
                yield None, printable(problem.remedy)
    if others := sum(map(len, kinds[_MOST_KINDS:])):
        yield None, f"and {others} more of other kinds, which `segattn check --json` lists."


def summarise(dataset: Dataset, cases: Sequence[CaseSummary], labels: LabelMap, channels: int) -> dict[str, Any]:
    """Counts, and the spread of shapes, spacings, intensities and label volumes, as plain JSON types."""
    names = dataset.channels if len(dataset.channels) == channels else [str(index) for index in range(channels)]
    ranges = [summary.intensities for summary in cases if summary.channels == channels]
    return {
        "cases": len(cases),
        # A case without a group is a group of one.
        "groups": len({(summary.case.group, summary.case.group or summary.case.name) for summary in cases}),
        "test_cases": sum(case.split == "test" for case in dataset.cases),
        "shape": [_spread(sizes) for sizes in zip(*(summary.shape for summary in cases), strict=True)],
        "spacing_mm": [_spacing(cases, axis) for axis in range(3 if cases else 0)],
        "calibrated": all(summary.calibrated for summary in cases),
        "channels": [
            {
                "name": name,
                "lowest": _spread(case[index][0] for case in ranges),
                "highest": _spread(case[index][1] for case in ranges),
            }
            for index, name in enumerate(names)
        ],
        "labels": [_label(cases, name, labels) for name in labels.names],
        **({"structures": name_table(dataset)} if dataset.structure_names else {}),
    }


def _spacing(cases: Sequence[CaseSummary], axis: int) -> dict[str, float] | None:
    """The depth of a single slice counts only where every scan is one."""
    deep = [summary for summary in cases if summary.shape[axis] > 1]
    return _spread(summary.spacing_mm[axis] for summary in deep or cases)


def _label(cases: Sequence[CaseSummary], name: str, labels: LabelMap) -> dict[str, Any]:
    """In how many cases a label is drawn and is present, and its size. It has an area if all are single slices."""
    counts = ((summary, summary.voxels(name, labels)) for summary in cases)
    present = [(summary, voxels) for summary, voxels in counts if voxels]
    areas = [voxels * summary.pixel_mm2 for summary, voxels in present if summary.pixel_mm2]
    return {
        "name": name,
        "values": list(labels.classes[name]),
        "drawn": sum(name not in summary.case.not_drawn for summary in cases),
        "cases": len(present),
        "volume_ml": _spread(voxels * summary.voxel_ml for summary, voxels in present),
        "area_mm2": _spread(areas) if len(areas) == len(present) else None,
    }


def _spread(values: Iterable[float]) -> dict[str, float] | None:
    ordered = sorted(values)
    return {"min": ordered[0], "median": median(ordered), "max": ordered[-1]} if ordered else None
