"""Grouping cases by the patient that their names show, where the user gave no groups.

A name is only a hint, so it never overrules the user's own split and never causes a refusal.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from segattn.config import Settings
from segattn.data.case_names import folded
from segattn.data.cases import Case, Dataset, Use
from segattn.data.split_file import DEFAULT_FOLDS, read_folds
from segattn.errors import InputError, Problem, Severity, listing

_SUBJECT = re.compile(r"(?:.*_)?sub-[^\W_]+(?=_|$)", re.IGNORECASE)
# What tells one scan of a patient from another: a phase of the heart, a view of it, a frame or slice, or a visit.
_PART = re.compile(
    r"""[-_. ]+(?:
        (?:(?:sax?|lax?)[-_])?e[ds] | (?:end[-_]?)?(?:dia|sy)stole | a?[234]ch
        | (?:frame|slice|phase|ses|session|visit|timepoint|tp|run|week|month)[-_]?\d+ | ses-[^\W_]+
        | baseline | follow[-_]?up\d* | (?:pre|mid|post)[-_]?(?:op|rt|treatment)
    )(?=[-_. ]|$)""",
    re.IGNORECASE | re.VERBOSE,
)
_SWITCH = "If the names do not show the patient, pass --set group_by_name=false."

Patients = dict[str, list[Case]]


def patient_in(name: str) -> str:
    """The patient that a case's name shows, or the whole name if it shows none."""
    if subject := _SUBJECT.match(name):
        return subject[0]
    part = _PART.search(name, 1)
    if not part:
        return name
    before, after = name[: part.start()], name[part.end() :]
    # In `mri_baseline_017` and `T1_baseline_017`, it is the longer number that tells the patient.
    return name if _most_digits(_PART.sub("", after)) > _most_digits(before) else before


def _most_digits(text: str) -> int:
    return max(map(len, re.findall(r"\d+", text)), default=0)


def grouped_by_name(dataset: Dataset, settings: Settings, use: Use) -> Dataset:
    """The dataset with a group for each patient who has several cases, and a note or a warning that says so."""
    if any(case.group for case in dataset.cases):
        return dataset
    patients = _by_patient(dataset.cases)
    several = {patient: cases for patient, cases in patients.items() if len(cases) > 1}
    if not several:
        return dataset

    def problem(severity: Severity, cause: str, remedy: str = _SWITCH) -> Problem:
        return Problem(severity, cause, remedy, str(dataset.path))

    problems = []
    if use == "training":
        if cause := _too_few(patients, settings):
            remedy = f"The scores may be too good: add patients. {_SWITCH}"
            return replace(dataset, problems=(*dataset.problems, problem("warning", cause, remedy)))
        try:
            divided = _divided(several, settings)
        except InputError:
            return dataset  # Drawing the split refuses the file of folds, if it is needed at all.
        if divided:
            cause = f"By the cases' names, your split has these patients on more than one side: {listing(divided, 3)}."
            remedy = f"It is kept, but the scores may be too good: put each patient on one side. {_SWITCH}"
            problems.append(problem("warning", cause, remedy))
        several = {patient: cases for patient, cases in several.items() if patient not in divided}
    for patient, (first, second, *_) in list(several.items())[:1]:
        cause = f"The cases are grouped by their names: {first.name} and {second.name} are both of {patient}."
        problems.append(problem("note", cause))
    group_of = {case.name: patient for patient, cases in several.items() for case in cases}
    cases = [
        replace(case, group=group_of.get(case.name), group_guessed=case.name in group_of) for case in dataset.cases
    ]
    return replace(dataset, cases=cases, problems=(*dataset.problems, *problems))


def _by_patient(cases: Sequence[Case]) -> Patients:
    spellings: dict[str, str] = {}
    patients = defaultdict(list)
    for case in cases:
        patient = patient_in(case.name)
        patients[spellings.setdefault(folded(patient), patient)].append(case)
    return patients


def _too_few(patients: Patients, settings: Settings) -> str:
    """Why the split cannot be drawn between these patients; empty if it can, or if none is drawn."""
    counts = [count for cases in patients.values() if (count := sum(case.split != "test" for case in cases))]
    if settings.splits or settings.fold == "all" or len(counts) == sum(counts):
        return ""
    if len(counts) == 1:
        return "By their names the cases are all of one patient, who is then both trained and validated on."
    folds = settings.folds or DEFAULT_FOLDS
    if settings.has_folds and len(counts) < folds:
        return f"By their names the cases are of {len(counts)} patients, so {folds} folds cannot keep each on one side."
    return ""


def _divided(patients: Patients, settings: Settings) -> list[str]:
    """The patients whom the user's marks or file of folds put on several sides."""
    divided = {patient for patient, cases in patients.items() if len({case.split or "train" for case in cases}) > 1}
    patient_of = {case.name: patient for patient, cases in patients.items() for case in cases}
    for fold in read_folds(Path(settings.splits)) if settings.splits else []:
        trained = {patient_of.get(name) for name in fold.training}
        divided |= {patient_of[name] for name in fold.validation if name in patient_of} & trained
    return sorted(divided)
