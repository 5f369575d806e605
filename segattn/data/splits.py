"""Which cases are kept for validation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from segattn.config import Settings
from segattn.data.cases import Case
from segattn.errors import InputError, warn

_WEAK_VALIDATION = 3


@dataclass(frozen=True)
class Candidate:
    """A case, with a hash of its scan and the classes that it holds."""

    case: Case
    digest: str
    classes: frozenset[str]


def validation_cases(candidates: Sequence[Candidate], settings: Settings) -> set[str]:
    """The names of the validation cases: those that the user marked, or else a seeded share.

    A patient's scans, and copies of one scan, stay together. A drawn split leaves every class a training case.
    """
    if settings.fold == "all":
        return set()
    groups = _groups(candidates)
    chosen = [group for group in groups if any(member.case.split == "validation" for member in group)]
    if len(chosen) == len(groups):
        raise InputError("Every case is marked for validation.", "Leave some for training in the `split` column.")
    chosen = chosen or _draw(groups, settings.validation_fraction * len(candidates), settings.split_seed)

    names = {member.case.name for group in chosen for member in group}
    if not names:
        warn("There are too few cases to keep any for validation, so the model is not scored.")
    elif len(names) < _WEAK_VALIDATION:
        warn(f"Validation is weak: it rests on {len(names)} of {len(candidates)} cases.")
    validated = _classes([member for group in chosen for member in group])
    if names and (unseen := _classes(candidates) - validated):
        warn(f"No validation case holds these labels, so they are never validated: {', '.join(sorted(unseen))}.")
    if untrained := validated - _classes([member for member in candidates if member.case.name not in names]):
        warn(
            f"Only validation cases hold these labels, so they are never trained: {', '.join(sorted(untrained))}.",
            "Mark a case that holds them for training.",
        )
    return names


def _groups(candidates: Sequence[Candidate]) -> list[list[Candidate]]:
    together = DisjointSet(range(len(candidates)))
    first: dict[tuple[str, str], int] = {}
    for index, candidate in enumerate(candidates):
        together.merge(index, first.setdefault(("scan", candidate.digest), index))
        if candidate.case.group is not None:
            together.merge(index, first.setdefault(("patient", candidate.case.group), index))
    return [[candidates[index] for index in members] for members in sorted(map(sorted, together.subsets()))]


def _draw(groups: list[list[Candidate]], wanted: float, seed: int) -> list[list[Candidate]]:
    # Where some cases are marked for training and others are not marked, the marked ones stay there.
    free = [group for group in groups if all(member.case.split is None for member in group)] or groups
    free = [free[index] for index in np.random.default_rng(seed).permutation(len(free))]
    in_training = Counter(name for group in groups for name in _classes(group))
    chosen: list[list[Candidate]] = []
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


def _classes(candidates: Sequence[Candidate]) -> set[str]:
    return {name for candidate in candidates for name in candidate.classes}
