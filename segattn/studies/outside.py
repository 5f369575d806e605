"""Arms that the study does not train: masks that another tool made, scored on the study's own cases."""

from collections.abc import Mapping
from pathlib import Path

from segattn.data.layouts import named_masks
from segattn.errors import AnyPath, InputError, gathered_warnings, listing, without_warnings
from segattn.evaluation.folders import read_predicted
from segattn.evaluation.other_values import ValuesSeen, warn_of_other_values
from segattn.evaluation.references import Pair, files_of, warn_of_flattened
from segattn.evaluation.scores import score_case
from segattn.evaluation.summary import Evaluation, summarize
from segattn.runs.dataset import CheckedDataset
from segattn.studies.folder import SPLITS
from segattn.studies.request import StudyRequest
from segattn.volumes.labels import LabelMap


def score_outside(
    folders: Mapping[str, AnyPath], request: StudyRequest, dataset: CheckedDataset, test: CheckedDataset | None
) -> dict[str, Evaluation]:
    """By arm, the scores of the masks in its folder. Every scored case must have one."""
    pairs = {name: _pairs(name, folder, request, dataset, test) for name, folder in folders.items()}
    with gathered_warnings():
        return {name: _score(name, pairs[name], test or dataset, request) for name in folders}


def _pairs(
    name: str, folder: AnyPath, request: StudyRequest, dataset: CheckedDataset, test: CheckedDataset | None
) -> list[Pair]:
    cases = (test or dataset).cases
    # The training cases take part, so that the mask of one is never taken for that of a scored case.
    files = files_of(cases, list(named_masks(Path(folder)).values()))
    if not test:
        with without_warnings():
            folds = request.folds(dataset.split(request.settings)).values()
        cases = [case for case in cases if any(case.name in fold.validation for fold in folds)]
    if missing := [case.name for case in cases if case.name not in files]:
        which = "those of --test" if test else f"the `val` cases in {SPLITS}, which a study writes when it begins"
        raise InputError(
            f"The arm {name!r} has no mask for {len(missing)} of the {len(cases)} scored cases: {listing(missing)}.",
            f"Give a mask for each, named like its case. The scored cases are {which}.",
            folder,
        )
    return [(case, files[case.name]) for case in cases]


def _score(name: str, pairs: list[Pair], scored: CheckedDataset, request: StudyRequest) -> Evaluation:
    """Score as the study's own runs are scored: against the same references, on the grid of each scan."""
    labels, tolerance_mm = scored.fingerprint.labels, request.settings.tolerance_mm
    seen, cases = ValuesSeen(), {}
    warn_of_flattened(pairs, labels)
    for case, file in request.job.progress.track(pairs, f"Scoring {name}"):
        scan, reference = scored.read(case)
        predicted = read_predicted(case, file, scan, labels, request.settings)
        seen.add(predicted, reference)
        cases[case.name] = score_case(
            predicted, reference, scan.grid, labels, tolerance_mm, calibrated=scan.calibrated, not_drawn=case.not_drawn
        )
    _require_a_label(name, seen.predicted, labels)
    warn_of_other_values(seen, labels, labels.ignore)
    return summarize(cases, labels.names)


def _require_a_label(name: str, values: set[int], labels: LabelMap) -> None:
    """`evaluate` only warns of this, but an arm that has been reported stays in its study."""
    if values and labels.undeclared(values) == values:
        raise InputError(
            f"The masks of the arm {name!r} hold only {listing(map(str, sorted(values)))}, which no label has.",
            f"Save them with the values of the study's labels: {labels.declaration()}.",
        )
