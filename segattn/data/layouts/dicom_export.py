"""Patients as a hospital exports them: DICOM series and structure sets, in folders of any depth."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from segattn.data.cases import SPLIT_NAMES, Case, Dataset, FoundCases, Split
from segattn.data.layouts._dicom_pairing import CHOOSE, referred_to, series_of
from segattn.data.layouts._dicom_tree import find_series, series_names, structure_sets
from segattn.data.layouts.folders import join_splits
from segattn.errors import Problem, collect_problems, listing
from segattn.io.formats.dicom.references import References, references_in
from segattn.io.paths import visible_entries


def is_export(root: Path) -> bool:
    return any(structure_sets(root))


def from_export(root: Path) -> Dataset:
    """A case for each series that has one structure set. Folders such as `train` and `test` give the split."""
    splits = {entry: SPLIT_NAMES.get(entry.name.lower()) for entry in visible_entries(root) if entry.is_dir()}
    parts: dict[Path, Split | None] = splits if splits and all(splits.values()) else {root: None}
    cases, problems = [], []
    for folder, split in parts.items():
        paired, unpaired = _pair(folder)
        cases += [replace(case, split=split) for case in paired]
        problems += unpaired
    return Dataset(root, _grouped(join_splits(cases)), problems=problems)


def exported_scans(root: Path) -> FoundCases:
    """Every series under a folder, named as it would be for training."""
    series, problems = find_series(root)
    names = series_names([each.path for each in series], root)
    return [Case(name, (path,)) for path, name in names.items()], problems


def _pair(root: Path) -> FoundCases:
    """The cases, each with its patient's ID as its group."""
    series, problems = find_series(root)
    references = {}
    for file in structure_sets(root):
        with collect_problems() as found:
            references[file] = references_in(file)
        problems += found
    intact = any(referred_to(own, series) for own in references.values())
    drawn_on: dict[Path, dict[Path, References]] = defaultdict(dict)
    for file, own in references.items():
        with collect_problems() as found:
            chosen = series_of(file, own, series, root, intact=intact)
            drawn_on[chosen.path][file] = chosen.references
        problems += found
    names = series_names([each.path for each in series], root)
    patients = {each.path: each.references.patient for each in series}
    cases = []
    for path, files in drawn_on.items():
        if len(files) == 1:
            cases.append(Case(names[path], (path,), min(files), group=patients[path]))
        elif len(set(files.values())) > 1:
            cause = f"This folder holds {len(set(files.values()))} series that each have a structure set."
            problems.append(Problem("error", cause, "Put each series in a folder of its own.", str(path)))
        else:
            cause = f"Several structure sets belong to this series: {listing(map(str, files))}."
            problems.append(Problem("error", cause, f"Keep one. {CHOOSE}", str(path)))
    labelled_patients = {patients[path] for path in drawn_on}
    for path in sorted(patients.keys() - drawn_on.keys()):
        cause = "No structure set belongs to this series, so it is not used."
        problems.append(Problem("note" if patients[path] in labelled_patients else "warning", cause, file=str(path)))
    return cases, problems


def _grouped(cases: list[Case]) -> list[Case]:
    """Name each patient after a case, since runs store their groups. An ID that all share was put in by anonymising."""
    first_of: dict[str | None, str] = {}
    for case in sorted(cases, key=lambda case: case.name):
        first_of.setdefault(case.group, case.name)
    counts = Counter(case.group for case in cases)
    several = {patient for patient, count in counts.items() if patient and 1 < count < len(cases)}
    return [replace(case, group=first_of[case.group] if case.group in several else None) for case in cases]
