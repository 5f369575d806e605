"""The dataset check: every file is read once, and all that is wrong is listed together."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from statistics import mode
from typing import TYPE_CHECKING, Any, get_args

from segattn.data.cases import Dataset
from segattn.data.check.findings import compare_cases, doubtful_classes
from segattn.data.check.inspection import CaseSummary, Measure, inspect_case
from segattn.data.check.summary import summarise
from segattn.errors import InputError, Problem, Severity, collect_problems, warn
from segattn.runtime.cores import allowed_cores
from segattn.volumes.labels import LabelMap

if TYPE_CHECKING:
    from segattn.config.settings import GridMismatch

# Each thread holds a whole scan, so memory rather than cores sets the bound.
MAX_READERS = 4
# A waiting task takes as much memory as a case's summary, so they are queued in batches.
_QUEUED_CASES = 128


@dataclass(frozen=True)
class CheckReport:
    """What the check found. `labels` and `cases`, which are those that could be read, are internal.

    Attributes:
        problems: Errors, then warnings, then notes.
        channels: How many channels the scans have; 0 if none could be read.
        summary: Counts, shapes, spacings, intensities and label volumes, as in `to_json`.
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
        return {
            "ok": self.ok,
            "problems": [asdict(problem) for problem in self.problems],
            "summary": self.summary,
        }

    def require_ok(self) -> None:
        """Warn once of each kind of lesser problem, and raise one `InputError` that lists every error."""
        lines = []
        for kind in by_kind(self.problems):
            first = kind[0]
            if first.severity == "error":
                lines += [f"  {replace(problem, remedy='')}" for problem in kind]
                lines.append(f"    {first.remedy}")
            else:
                more = f" There are {len(kind)} like this, which `segattn check` lists." * (len(kind) > 1)
                warn(first.cause + more, first.remedy, first.file, severity=first.severity)
        errors = [problem for problem in self.problems if problem.severity == "error"]
        if len(errors) == 1:
            raise InputError(errors[0].cause, errors[0].remedy, errors[0].file)
        if errors:
            raise InputError("\n".join([f"The dataset has {len(errors)} errors.", *lines]))


def check_dataset(
    dataset: Dataset,
    *,
    labels: LabelMap | None = None,
    grid_mismatch: GridMismatch = "refuse",
    measure: Measure | None = None,
) -> CheckReport:
    """Read every case but the test cases. A bad case never raises: it is a problem in the report.

    Args:
        dataset: The cases, and the problems of their layout.
        labels: The user's labels, which override the dataset's. With neither, each value found is a class.
        grid_mismatch: What to do with a mask on another grid than its image.
        measure: Called with the image and the mask values of each readable case, from several threads.
    """
    wanted = [case for case in dataset.cases if case.split != "test"]
    inspect = partial(inspect_case, dataset_labels=dataset.labels, grid_mismatch=grid_mismatch, measure=measure)
    results: list[tuple[CaseSummary | None, list[Problem]]] = []
    with ThreadPoolExecutor(min(allowed_cores(), MAX_READERS)) as pool:
        for start in range(0, len(wanted), _QUEUED_CASES):
            results += pool.map(inspect, wanted[start : start + _QUEUED_CASES])
    if any(summary and len(summary.intensities) == 3 for summary, _ in results):
        # Only now is it known that the grey pictures, if any, are among colour ones.
        results = [
            inspect(summary.case, channels=3) if summary and len(summary.intensities) == 1 else (summary, found)
            for summary, found in results
        ]
    cases = tuple(summary for summary, _ in results if summary)
    problems = [*dataset.problems, *(problem for _, found in results for problem in found)]
    if not wanted and all(problem.severity != "error" for problem in problems):
        cause, remedy = "There is no case to train on.", "Add labelled cases whose split is not `test`."
        problems.append(Problem("error", cause, remedy, str(dataset.path)))

    labels = labels or dataset.labels
    if labels is None:
        with collect_problems() as refusals:
            labels = LabelMap.of_values({value for summary in cases for value in summary.label_voxels})
        problems += [*refusals, *doubtful_classes(dataset, cases)]
    if labels is None:
        labels = LabelMap({})
    else:
        problems += compare_cases(dataset, cases, labels)

    channels = mode(len(summary.intensities) for summary in cases) if cases else 0
    ordered = sorted(dict.fromkeys(problems), key=lambda problem: get_args(Severity).index(problem.severity))
    return CheckReport(tuple(ordered), labels, channels, cases, summarise(dataset, cases, labels, channels))


def by_kind(problems: Iterable[Problem]) -> list[list[Problem]]:
    """The problems in groups that share a severity and a remedy or, without one, the words of their cause."""
    kinds = defaultdict(list)
    for problem in problems:
        kinds[problem.severity, problem.remedy or re.sub(r"\S*[\d/\\]\S*", "", problem.cause)].append(problem)
    return list(kinds.values())
