"""Which cases are kept for validation: one share of them, or each in turn."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from segattn.config import Settings
from segattn.data.cases import Case
from segattn.data.split_file import DEFAULT_FOLDS, Fold, read_folds
from segattn.errors import InputError, warn

# Fewer validation cases than this give a warning.
_WEAK_VALIDATION = 3


@dataclass(frozen=True)
class Candidate:
    """A case, with a hash of its scan and the classes that it holds."""

    case: Case
    digest: str
    classes: frozenset[str]


# The cases that must stay on one side of a split.
Group = list[Candidate]


def split_cases(candidates: Sequence[Candidate], settings: Settings, seen: Collection[str] = ()) -> list[Fold]:
    """One fold, or one for each of a cross-validation. A patient's scans, and copies of one scan, stay together.

    Args:
        candidates: All the cases.
        settings: How to split.
        seen: The hashes of scans that the starting weights were trained on. Their patients are never validated.
    """
    groups = _groups(candidates)
    unseen = [group for group in groups if not any(member.digest in seen for member in group)]
    wanted = settings.folds or DEFAULT_FOLDS
    too_few = settings.has_folds and not settings.splits and len(unseen) < wanted
    if too_few and any(candidate.case.group_guessed for candidate in candidates):
        warn(
            f"By their names the cases that can be validated are of {len(unseen)} patient(s), so {wanted} folds "
            "cannot keep each on one side.",
            "The scores may be too good: add patients, or lower --folds.",
        )
        return split_cases([_without_guess(candidate) for candidate in candidates], settings, seen)
    eligible = _names(unseen)
    if len(unseen) < len(groups) and settings.fold != "all":
        count = len(candidates) - len(eligible)
        warn(f"The model to start from has seen {count} of the cases, or their patients, so those are not validated.")

    names = [candidate.case.name for candidate in candidates]
    if settings.splits:
        given = _given_folds(Path(settings.splits), patient_numbers(candidates), settings.folds)
        folds = [_divide(fold.training + fold.validation, eligible.intersection(fold.validation)) for fold in given]
    elif settings.has_folds:
        shares = _stratify(unseen, wanted, settings.split_seed)
        folds = [_divide(names, _names(share)) for share in shares]
    elif settings.fold == "all":
        return [Fold(names, [])]
    else:
        folds = [_divide(names, _names(_hold_out(groups, unseen, settings)))]
    if isinstance(settings.fold, int) and settings.fold >= len(folds):
        raise InputError(f"There is no fold {settings.fold}.", f"The {len(folds)} folds are counted from 0.")
    _warn_of_weaknesses(candidates, folds)
    return folds


def patient_numbers(candidates: Sequence[Candidate]) -> dict[str, int]:
    """By case, a number that it shares with its patient's other scans and with its copies."""
    return {member.case.name: number for number, group in enumerate(_groups(candidates)) for member in group}


def fold_cases(folds: list[Fold]) -> set[str]:
    """The names of all cases in these folds."""
    return {name for fold in folds for name in fold.training + fold.validation}


def _without_guess(candidate: Candidate) -> Candidate:
    case = candidate.case
    return replace(candidate, case=replace(case, group=None, group_guessed=False)) if case.group_guessed else candidate


def _divide(names: list[str], validated: set[str]) -> Fold:
    return Fold([name for name in names if name not in validated], [name for name in names if name in validated])


def _names(groups: list[Group]) -> set[str]:
    return {member.case.name for group in groups for member in group}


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
            where = f" in fold {index}" if len(folds) > 1 else ""
            warn(
                f"Only validation cases hold these labels{where}, so they are never trained: "
                f"{', '.join(sorted(untrained))}.",
                "Add a case that holds them, or mark one for training.",
            )


def _groups(candidates: Sequence[Candidate]) -> list[Group]:
    """Join the cases that share a patient or a scan."""
    together = DisjointSet(range(len(candidates)))
    first: dict[tuple[str, str], int] = {}
    for index, candidate in enumerate(candidates):
        together.merge(index, first.setdefault(("scan", candidate.digest), index))
        if candidate.case.group is not None:
            together.merge(index, first.setdefault(("patient", candidate.case.group), index))
    return [[candidates[index] for index in members] for members in sorted(map(sorted, together.subsets()))]


def _hold_out(groups: list[Group], unseen: list[Group], settings: Settings) -> list[Group]:
    """The groups to validate on: those that the user marked, or else a seeded share.

    The share covers as many classes as it can, but never takes the last training case of a class.
    """
    if marked := [group for group in unseen if any(member.case.split == "validation" for member in group)]:
        if len(marked) == len(groups):
            raise InputError("Every case is marked for validation.", "Leave some for training in the `split` column.")
        return marked
    wanted = max(1, round(settings.validation_fraction * sum(map(len, groups))))
    # Where some cases are marked for training and others are not marked, the marked ones stay there.
    free = [group for group in unseen if all(member.case.split is None for member in group)] or unseen
    free = _shuffled(free, settings.split_seed)
    in_training = Counter(name for group in groups for name in _classes(group))
    chosen: list[Group] = []
    unvalidated = set(in_training)
    while sum(map(len, chosen)) < wanted and len(chosen) < len(groups) - 1:
        spare = [group for group in free if all(in_training[name] > 1 for name in _classes(group))]
        if not spare:
            break
        group = max(spare, key=lambda group: len(_classes(group) & unvalidated))
        free = [other for other in free if other is not group]
        chosen.append(group)
        in_training.subtract(_classes(group))
        unvalidated -= _classes(group)
    return chosen


def _stratify(groups: list[Group], count: int, seed: int) -> list[list[Group]]:
    """Divide the groups among `count` folds, so that rare classes are spread evenly.

    Groups with the rarest classes go first. Each joins the fold that has least of its rarest class or, among equals,
    the fewest cases.
    """
    if count > len(groups):
        raise InputError(f"There are {count} folds for {len(groups)} patient(s) to validate on.", "Lower --folds.")
    frequency = Counter(name for group in groups for name in _classes(group))

    def rarest(group: Group) -> tuple[float, str]:
        return min(((frequency[name], name) for name in _classes(group)), default=(np.inf, ""))

    shares: list[list[Group]] = [[] for _ in range(count)]
    held: list[Counter[str]] = [Counter() for _ in shares]
    for group in sorted(_shuffled(groups, seed), key=lambda group: (rarest(group), -len(group))):
        loads = [(held[fold][rarest(group)[1]], sum(map(len, share))) for fold, share in enumerate(shares)]
        fold = loads.index(min(loads))
        shares[fold].append(group)
        held[fold].update(_classes(group))
    return shares


def _given_folds(file: Path, patients: dict[str, int], count: int | None) -> list[Fold]:
    """The folds in a file such as nnU-Net's `splits_final.json`, once they are known to fit the dataset."""
    folds = read_folds(file)
    if count not in (None, len(folds)):
        raise InputError(f"The file has {len(folds)} folds, and --folds is {count}.", "Leave out --folds.", file)
    listed = fold_cases(folds)
    if unknown := sorted(listed - patients.keys()):
        cause = f"The dataset lacks {len(unknown)} of the cases here, such as {unknown[0]!r}."
        raise InputError(cause, f"Use its own names, such as {next(iter(patients))!r}.", file)
    if unused := sorted(patients.keys() - listed):
        warn(f"{len(unused)} of the cases, such as {unused[0]!r}, are in no fold and are left out.", file=file)
    for index, fold in enumerate(folds):
        trained = {patients[name]: name for name in fold.training}
        for name in fold.validation:
            if other := trained.get(patients[name]):
                cause = f"Fold {index} validates on {name!r} and trains on {other!r}, of the same patient."
                raise InputError(cause, "Keep each patient on one side, or let --folds draw the folds.", file)
    return folds


def _shuffled(groups: list[Group], seed: int) -> list[Group]:
    return [groups[index] for index in np.random.default_rng(seed).permutation(len(groups))]


def _classes(candidates: Sequence[Candidate]) -> set[str]:
    return {name for candidate in candidates for name in candidate.classes}
