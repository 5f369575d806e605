"""Which cases are kept for validation: one share of them, or each in turn."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from segattn.config import Settings
from segattn.data.cases import Case
from segattn.errors import InputError, warn
from segattn.runtime.limits import MAX_MANIFEST_BYTES, read_text

_WEAK_VALIDATION = 3
_DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class Candidate:
    """A case, with a hash of its scan and the classes that it holds."""

    case: Case
    digest: str
    classes: frozenset[str]


Group = list[Candidate]


@dataclass(frozen=True)
class Fold:
    """The names of the cases on each side."""

    training: list[str]
    validation: list[str]


def split_cases(candidates: Sequence[Candidate], settings: Settings, seen: Collection[str] = ()) -> list[Fold]:
    """One fold, or one for each of a cross-validation. A patient's scans, and copies of one scan, stay together.

    Args:
        candidates: All the cases.
        settings: How to split.
        seen: The hashes of scans that the starting weights were trained on. Their patients are never validated.
    """
    groups = _groups(candidates)
    unseen = [group for group in groups if not any(member.digest in seen for member in group)]
    free = {member.case.name for group in unseen for member in group}
    if len(unseen) < len(groups) and settings.fold != "all":
        count = len(candidates) - len(free)
        warn(f"The model to start from has seen {count} of the cases, or their patients, so those are not validated.")

    if settings.splits:
        folds = [
            Fold(fold.training + [name for name in fold.validation if name not in free], _among(fold.validation, free))
            for fold in _read_folds(Path(settings.splits), groups, settings.folds)
        ]
    else:
        if settings.has_folds:
            shares = _deal(unseen, settings.folds or _DEFAULT_FOLDS, settings.split_seed)
        else:
            shares = [[] if settings.fold == "all" else _hold_out(groups, unseen, settings)]
        names = [candidate.case.name for candidate in candidates]
        held = [{member.case.name for group in share for member in group} for share in shares]
        folds = [Fold(_among(names, set(names) - out), _among(names, out)) for out in held]
    if isinstance(settings.fold, int) and settings.fold >= len(folds):
        raise InputError(f"There is no fold {settings.fold}.", f"The {len(folds)} folds are counted from 0.")
    if settings.fold != "all":
        _warn_of_weaknesses(candidates, folds)
    return folds


def patient_numbers(candidates: Sequence[Candidate]) -> dict[str, int]:
    """By case, a number that it shares with its patient's other scans and with its copies."""
    return {member.case.name: number for number, group in enumerate(_groups(candidates)) for member in group}


def _among(names: list[str], chosen: Collection[str]) -> list[str]:
    return [name for name in names if name in chosen]


def _warn_of_weaknesses(candidates: Sequence[Candidate], folds: list[Fold]) -> None:
    def classes(names: Collection[str]) -> set[str]:
        return _classes([candidate for candidate in candidates if candidate.case.name in names])

    names = {name for fold in folds for name in fold.validation}
    if not names:
        warn("There are too few cases to keep any for validation, so the model is not scored.")
    elif len(names) < _WEAK_VALIDATION:
        warn(f"Validation is weak: it rests on {len(names)} of {len(candidates)} cases.")
    if names and (unseen := _classes(candidates) - classes(names)):
        warn(f"No validation case holds these labels, so they are never validated: {', '.join(sorted(unseen))}.")
    for index, fold in enumerate(folds):
        if untrained := classes(set(fold.validation)) - classes(set(fold.training)):
            where = f" in fold {index}" * (len(folds) > 1)
            warn(
                f"Only validation cases hold these labels{where}, so they are never trained: "
                f"{', '.join(sorted(untrained))}.",
                "Add a case that holds them, or mark one for training.",
            )


def _groups(candidates: Sequence[Candidate]) -> list[Group]:
    together = DisjointSet(range(len(candidates)))
    first: dict[tuple[str, str], int] = {}
    for index, candidate in enumerate(candidates):
        together.merge(index, first.setdefault(("scan", candidate.digest), index))
        if candidate.case.group is not None:
            together.merge(index, first.setdefault(("patient", candidate.case.group), index))
    return [[candidates[index] for index in members] for members in sorted(map(sorted, together.subsets()))]


def _hold_out(groups: list[Group], unseen: list[Group], settings: Settings) -> list[Group]:
    """Those that the user marked, or else a seeded share that leaves every class a training case."""
    if marked := [group for group in unseen if any(member.case.split == "validation" for member in group)]:
        if len(marked) == len(groups):
            raise InputError("Every case is marked for validation.", "Leave some for training in the `split` column.")
        return marked
    wanted, seed = settings.validation_fraction * sum(map(len, groups)), settings.split_seed
    # Where some cases are marked for training and others are not marked, the marked ones stay there.
    free = [group for group in unseen if all(member.case.split is None for member in group)] or unseen
    free = [free[index] for index in np.random.default_rng(seed).permutation(len(free))]
    in_training = Counter(name for group in groups for name in _classes(group))
    chosen: list[Group] = []
    unvalidated = set(in_training)
    while sum(map(len, chosen)) < max(1, round(wanted)) and len(chosen) < len(groups) - 1:
        spare = [group for group in free if all(in_training[name] > 1 for name in _classes(group))]
        if not spare:
            break
        group = max(spare, key=lambda group: len(_classes(group) & unvalidated))
        free = [other for other in free if other is not group]
        chosen.append(group)
        in_training.subtract(_classes(group))
        unvalidated -= _classes(group)
    return chosen


def _deal(groups: list[Group], count: int, seed: int) -> list[list[Group]]:
    """Deal out the patients, those with the rarest classes first, each to the fold with least of its rarest."""
    if count > len(groups):
        raise InputError(f"There are {count} folds for {len(groups)} patient(s) to validate on.", "Lower --folds.")
    frequency = Counter(name for group in groups for name in _classes(group))

    def rarest(group: Group) -> tuple[float, str]:
        return min(((frequency[name], name) for name in _classes(group)), default=(np.inf, ""))

    shuffled = [groups[index] for index in np.random.default_rng(seed).permutation(len(groups))]
    shares: list[list[Group]] = [[] for _ in range(count)]
    held: list[Counter[str]] = [Counter() for _ in shares]
    for group in sorted(shuffled, key=lambda group: (rarest(group), -len(group))):
        loads = [(held[fold][rarest(group)[1]], sum(map(len, share))) for fold, share in enumerate(shares)]
        fold = loads.index(min(loads))
        shares[fold].append(group)
        held[fold].update(_classes(group))
    return shares


def _read_folds(file: Path, groups: list[Group], count: int | None) -> list[Fold]:
    """nnU-Net's `splits_final.json`."""
    try:
        entries = json.loads(read_text(file, MAX_MANIFEST_BYTES))
        sides = [[entry["train"], entry["val"]] for entry in entries]
        folds = [Fold(*(list(dict.fromkeys(map(str, names))) for names in pair)) for pair in sides]
    except (ValueError, KeyError, TypeError, RecursionError):
        folds = []
    if not 0 < len(folds) <= 100 or not all(fold.training for fold in folds):
        remedy = 'Give JSON with an entry for each fold, as in [{"train": ["a", "b"], "val": ["c"]}].'
        raise InputError("This is not a list of up to 100 splits with cases to train on.", remedy, file)
    if count not in (None, len(folds)):
        raise InputError(f"The file has {len(folds)} folds, and --folds is {count}.", "Leave out --folds.", file)
    patients = {member.case.name: index for index, group in enumerate(groups) for member in group}
    listed = {name for fold in folds for name in fold.training + fold.validation}
    if unknown := sorted(listed - patients.keys()):
        cause = f"The dataset lacks {len(unknown)} of the cases here, such as {unknown[0]!r}."
        raise InputError(cause, f"Use its own names, such as {next(iter(patients))!r}.", file)
    if unused := sorted(patients.keys() - listed):
        warn(f"{len(unused)} of the cases, such as {unused[0]!r}, are in no fold and are left out.", file=file)
    for index, fold in enumerate(folds):
        trained = {patients[name]: name for name in fold.training}
        for name in (name for name in fold.validation if patients[name] in trained):
            raise InputError(
                f"Fold {index} validates on {name!r} and trains on {trained[patients[name]]!r}, of the same patient.",
                "Keep each patient on one side, or let --folds draw the folds.",
                file,
            )
    return folds


def _classes(candidates: Sequence[Candidate]) -> set[str]:
    return {name for candidate in candidates for name in candidate.classes}
