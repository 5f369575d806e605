"""The result of the dataset check: the problems, and a summary of the dataset in numbers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from statistics import median
from typing import Any

from segattn.data.cases import Dataset
from segattn.data.check.case_checks import CaseSummary
from segattn.errors import InputError, Problem, warn
from segattn.volumes.labels import LabelMap


@dataclass(frozen=True)
class CheckReport:
    """What `segattn.check` found in a dataset. The attributes `labels` and `cases` are internal.

    Attributes:
        problems: The errors, then the warnings, then the notes. Each has a `severity`, a `cause`, a `remedy` and
            the `file` at fault.
        channels: How many channels the scans have; 0 if no scan could be read.
        summary: The counts, shapes, spacings, intensities and label volumes, as plain JSON types.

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
            InputError: If there is any error. Its message lists them all.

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
        errors, lines = [], []
        for kind in by_kind(self.problems):
            first = kind[0]
            if first.severity == "error":
                errors += kind
                lines += [f"  {replace(problem, remedy='')}" for problem in kind]
                lines.append(f"    {first.remedy}")
            else:
                more = f" There are {len(kind)} like this, which `segattn check` lists." if len(kind) > 1 else ""
                warn(first.cause + more, first.remedy, first.file, severity=first.severity)
        if len(errors) == 1:
            raise InputError(errors[0].cause, errors[0].remedy, errors[0].file)
        if errors:
            raise InputError("\n".join([f"The dataset has {len(errors)} errors.", *lines]))


def by_kind(problems: Iterable[Problem]) -> list[list[Problem]]:
    """Group the problems that share a severity and a remedy.

    Those without a remedy are grouped by the words of their cause, leaving out numbers and paths.
    """
    kinds = defaultdict(list)
    for problem in problems:
        kinds[problem.severity, problem.remedy or re.sub(r"\S*[\d/\\]\S*", "", problem.cause)].append(problem)
    return list(kinds.values())


def summarise(dataset: Dataset, cases: Sequence[CaseSummary], labels: LabelMap, channels: int) -> dict[str, Any]:
    """Counts, and the spread of shapes, spacings, intensities and label volumes, as plain JSON types."""
    names = dataset.channels if len(dataset.channels) == channels else [str(index) for index in range(channels)]
    ranges = [summary.intensities for summary in cases if summary.channels == channels]
    volumes_ml = {
        name: [
            voxels * summary.voxel_ml
            for summary in cases
            if (voxels := sum(summary.label_voxels.get(value, 0) for value in values))
        ]
        for name, values in labels.classes.items()
    }
    return {
        "cases": len(cases),
        # A case without a group is a group of one.
        "groups": len({(summary.case.group, summary.case.group or summary.case.name) for summary in cases}),
        "test_cases": sum(case.split == "test" for case in dataset.cases),
        "shape": [_spread(sizes) for sizes in zip(*(summary.shape for summary in cases), strict=True)],
        "spacing_mm": [_spread(steps) for steps in zip(*(summary.spacing_mm for summary in cases), strict=True)],
        "channels": [
            {
                "name": name,
                "lowest": _spread(case[index][0] for case in ranges),
                "highest": _spread(case[index][1] for case in ranges),
            }
            for index, name in enumerate(names)
        ],
        "labels": [
            {"name": name, "values": list(labels.classes[name]), "cases": len(ml), "volume_ml": _spread(ml)}
            for name, ml in volumes_ml.items()
        ],
    }


def _spread(values: Iterable[float]) -> dict[str, float] | None:
    ordered = sorted(values)
    return {"min": ordered[0], "median": median(ordered), "max": ordered[-1]} if ordered else None
