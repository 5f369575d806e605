"""Running the checks of single cases, in several threads, and then those that compare the cases."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from statistics import mode
from typing import get_args

from segattn.data.cases import Dataset
from segattn.data.check.case_checks import CaseSummary, Measure, check_case
from segattn.data.check.dataset_checks import compare_cases, doubtful_classes
from segattn.data.check.report import CheckReport, summarise
from segattn.data.reference import KEEP_WHOLE
from segattn.errors import InputError, Problem, Severity
from segattn.runtime.choices import GridMismatch
from segattn.runtime.cores import allowed_cores
from segattn.volumes.labels import LabelMap

# Each thread holds a whole scan, so memory rather than cores sets the bound.
MAX_READERS = 4
# A waiting task takes as much memory as a case's summary, so they are queued in batches.
_QUEUED_CASES = 128


def check_dataset(
    dataset: Dataset,
    *,
    labels: LabelMap | None = None,
    grid_mismatch: GridMismatch = "refuse",
    measure: Measure | None = None,
    kind: type[LabelMap] = LabelMap,
) -> CheckReport:
    """Read every case but the test cases. A bad case never raises: it is a problem in the report.

    Args:
        dataset: The cases, and the problems of their layout.
        labels: The user's labels, which override the dataset's. With neither, each value found is a class.
        grid_mismatch: What to do with a mask on another grid than its image.
        measure: Called with the image and the mask values of each readable case, from several threads.
        kind: What to make of the values that are found, where there are no labels.
    """
    labels = labels or dataset.labels
    wanted = [case for case in dataset.cases if case.split != "test"]
    # One name leaves open how many channels its file holds.
    declared = len(dataset.channels) if len(dataset.channels) > 1 else None
    check = partial(
        check_case,
        dataset_labels=dataset.labels,
        grid_mismatch=grid_mismatch,
        measure=measure,
        channels=declared,
        labels=labels,
    )
    batches = (wanted[start : start + _QUEUED_CASES] for start in range(0, len(wanted), _QUEUED_CASES))
    with ThreadPoolExecutor(min(allowed_cores(), MAX_READERS)) as pool:
        results = [result for batch in batches for result in pool.map(check, batch)]
    if any(summary and summary.channels == 3 for summary, _ in results):
        # Grey pictures among colour ones count as colour, so they are read again with three channels.
        results = [
            check(summary.case, channels=3) if summary and summary.channels == 1 else (summary, found)
            for summary, found in results
        ]
    mixed = _unknown_among_known([summary for summary, _ in results if summary])
    if mixed:
        # One plan cannot serve both millimetres and pixels, so the pictures that have a size are read again without it.
        results = [
            check(replace(summary.case, spacing_mm=None, spacing_from="affine"), channels=summary.channels)
            if summary and summary.resized
            else (summary, found)
            for summary, found in results
        ]
    cases = tuple(summary for summary, _ in results if summary)
    problems = [*dataset.problems, *mixed, *(problem for _, found in results for problem in found)]
    if any(case.not_drawn for case in wanted) and any(problem.remedy == KEEP_WHOLE for problem in problems):
        cause = "Labels overlap, so where an inner one is not drawn, its voxels are taught and scored as the outer one."
        problems.append(Problem("warning", cause, KEEP_WHOLE, str(dataset.path)))
    if not wanted and all(problem.severity != "error" for problem in problems):
        remedy = "Add labelled cases whose split is not `test`."
        problems.append(Problem("error", "There is no case to train on.", remedy, str(dataset.path)))

    try:
        if labels is None:
            problems += doubtful_classes(dataset, cases)
            labels = kind.of_values({value for summary in cases for value in summary.label_voxels})
        problems += compare_cases(dataset, cases, labels)
    except InputError as refusal:
        # The values were refused as classes, so there are no labels to compare the cases by.
        problems.append(refusal.problem)
        labels = LabelMap({})

    channels = mode(summary.channels for summary in cases) if cases else 0
    ordered = sorted(dict.fromkeys(problems), key=lambda problem: get_args(Severity).index(problem.severity))
    return CheckReport(tuple(ordered), labels, channels, cases, summarise(dataset, cases, labels, channels))


def _unknown_among_known(cases: list[CaseSummary]) -> list[Problem]:
    """Where only some scans have a size, a warning for each of the others."""
    known = [summary for summary in cases if summary.calibrated]
    if not known:
        return []
    # A size in the affine cannot be set aside.
    all_in_pixels = all(summary.resized for summary in known)
    outcome = "the whole dataset is measured in pixels" if all_in_pixels else "a pixel counts as a millimetre of theirs"
    cause = f"This scan's size is unknown, while that of {len(known)} of the {len(cases)} is known, so {outcome}."
    remedy = "Give its size in the `spacing_mm` column of a manifest."
    return [Problem("warning", cause, remedy, summary.case.file) for summary in cases if not summary.calibrated]
