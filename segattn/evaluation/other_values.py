"""Noticing that predictions and references give one structure different values, such as 1 and 255."""

import json
import shlex
from collections import Counter, defaultdict

import numpy as np

from segattn.errors import listing, warn
from segattn.volumes.labels import LabelMap


class ValuesSeen:
    """The values other than 0 in the predictions and in the references, case after case."""

    def __init__(self) -> None:
        self.predicted: set[int] = set()
        self.expected: set[int] = set()
        # For a value that only a case's prediction holds, how many of its voxels lie on each value of the reference.
        self._beneath: dict[int, Counter[int]] = defaultdict(Counter)

    @property
    def values(self) -> set[int]:
        return self.predicted | self.expected

    def add(self, predicted: np.ndarray, reference: np.ndarray) -> set[int]:
        """Take in a case, and return its values."""
        ours, theirs = _values(predicted), _values(reference)
        self.predicted |= ours
        self.expected |= theirs
        if theirs - ours and (strange := ours - self.expected):
            where = np.isin(predicted, list(strange))
            on_top, beneath = predicted[where], reference[where]
            for value in strange:
                found, counts = np.unique(beneath[on_top == value], return_counts=True)
                self._beneath[value].update(dict(zip(found.tolist(), counts.tolist(), strict=True)))
        return ours | theirs

    def twins(self) -> dict[int, int]:
        """For values that no reference holds, the value that no prediction holds and that seems to mean the same."""
        strange, missed = sorted(self.predicted - self.expected), sorted(self.expected - self.predicted)
        twins = {}
        for value in strange:
            counts = self._beneath[value]
            for other, count in counts.most_common(1):
                if other in missed and 2 * count > counts.total():
                    twins[value] = other
        if not twins and not self.predicted & self.expected and len(strange) == len(missed):
            return dict(zip(strange, missed, strict=True))
        return twins


def warn_of_other_values(seen: ValuesSeen, declared: LabelMap | None, ignore: tuple[int, ...]) -> None:
    """Warn of values that were scored apart but seem to be one, and of those that no declared label names."""
    labels = declared or LabelMap.of_values(seen.expected - set(ignore))
    scored = {value for values in labels.classes.values() for value in values}
    unnamed = labels.undeclared(seen.values) - set(ignore)
    twins = dict(pair for pair in seen.twins().items() if scored.intersection(pair) and unnamed.intersection(pair))
    if twins:
        if not declared:
            labels = LabelMap.of_values(seen.values - {*twins, *ignore})
        setting = labels.declaration() | ({"ignore": list(ignore)} if ignore else {})
        joined = {name: _with_twins(values, twins) for name, values in setting.items() if values != [0]}
        warn(
            f"The predictions hold {listing(map(str, twins))} where the references hold "
            f"{listing(map(str, twins.values()))}, and these values are not scored as the same label.",
            "If they mean the same, join them with the `labels` setting: "
            f"--set {shlex.quote('labels=' + json.dumps(joined, ensure_ascii=False))}",
        )
    if declared and (others := sorted(unnamed - {*twins, *twins.values()})):
        warn(f"No label has the values [{listing(map(str, others))}], so they were scored as background.")


def _with_twins(values: list[int], twins: dict[int, int]) -> list[int]:
    added = [value for pair in twins.items() if set(pair) & set(values) for value in pair]
    return list(dict.fromkeys([*values, *added]))


def _values(mask: np.ndarray) -> set[int]:
    # A mask is mostly long runs of one value, so only the start of each run is sorted.
    flat = mask.ravel("K")
    return {int(flat[0]), *np.unique(flat[1:][flat[1:] != flat[:-1]]).tolist()} - {0}
