"""Labels that may overlap in any way, such as a tumour across an organ's edge. Each is one bit of a voxel's code."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import ClassVar

import numpy as np

from segattn.errors import InputError, Location
from segattn.runtime.limits import MAX_OVERLAPPING_LABELS
from segattn.volumes.geometry import Box, Volume, bounding_box
from segattn.volumes.labels import LabelMap, compact, look_up
from segattn.volumes.targets import Targets


@dataclass(frozen=True)
class OverlappingLabels(LabelMap):
    """The labels of `overlaps=keep`. A voxel's code has bit n set if it lies in the label with index n.

    Organ masks and predictions can overlap in ways for which no value is declared. So inside segattn, a negative mask
    value stands for a code: -5 is a voxel of the labels 0 and 2. No file holds such a value.
    """

    overlapping: ClassVar[bool] = True

    @property
    def ignore_code(self) -> int:
        return 1 << len(self.classes)

    @cached_property
    def targets(self) -> Targets:
        ignore_code = self.ignore_code if self.ignore else None
        return Targets(len(self.classes), regions=True, ignore_code=ignore_code, overlapping=True)

    @property
    def value_type(self) -> np.dtype:
        return np.result_type(self._code_type, np.min_scalar_type(-1 - max(self.known_values)))

    @property
    def value_names(self) -> dict[int, str]:
        """A value that several labels share, and that none of them is written with, has all their names."""
        shared = {value: "+".join(self._names_in(code)) for code, value in self._declared_value_of.items()}
        return shared | super().value_names

    def values_of(self, name: str, values: Collection[int]) -> list[int]:
        bit = self._bits[name]
        return super().values_of(name, values) + [value for value in values if value < 0 and -value & bit]

    def undeclared(self, values: Collection[int]) -> set[int]:
        return {value for value in super().undeclared(values) if value > 0}

    def require_plain(self, mask: np.ndarray, file: Location) -> None:
        if (lowest := mask.min()) < 0:
            cause = f"The mask holds the value {lowest}, and with overlaps=keep no value may be negative."
            raise InputError(cause, "Give that label a positive value.", file)

    def encode(self, mask: np.ndarray) -> np.ndarray:
        codes = super().encode(mask)
        if mask.dtype.kind == "i":
            np.negative(mask, out=codes, where=mask < 0, casting="unsafe")
        return codes

    def decode(self, codes: np.ndarray) -> np.ndarray:
        return -codes

    def joined(self, values: np.ndarray, value: int) -> np.ndarray:
        """The mask values (n,) of voxels that have these `values`, once they have this `value` too."""
        codes = self.encode(values) | self._code_of.get(value, 0)
        return np.where(codes, self.decode(codes.clip(max=self.ignore_code)), np.int64(value))

    def inside(self, mask: np.ndarray, name: str) -> np.ndarray:
        return (self.encode(mask) & self._bits[name]) != 0

    def erase(self, mask: np.ndarray, name: str, where: np.ndarray) -> None:
        mask[where] += self._bits[name]

    def without(self, codes: np.ndarray, names: Collection[str]) -> np.ndarray:
        return codes & ~sum(bit for name, bit in self._bits.items() if name in names)

    def count(self, codes: np.ndarray) -> np.ndarray:
        found, voxels = np.unique(codes[codes != 0], return_counts=True)
        return np.append(0, voxels @ self._rows(found))

    def voxels(self, counts: np.ndarray) -> np.ndarray:
        return counts[1:]

    def boxes(self, codes: np.ndarray) -> Iterator[tuple[int, Box, np.ndarray]]:
        for bit in self._bits.values():
            inside = (codes & bit) != 0
            if box := bounding_box(inside):
                yield bit, box, inside[box]

    def tabulate(self, *masks: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        found = np.unique(np.concatenate([[0], *(np.unique(codes[codes != 0]) for codes in masks)]))
        row_of = {code: row for row, code in enumerate(found.tolist())}
        return [look_up(codes, row_of, np.min_scalar_type(len(found))) for codes in masks], self._rows(found)

    def flatten(self, mask: Volume) -> Volume:
        """Where labels overlap, a voxel takes the value that is declared for just those, or else the smallest's."""
        flat = np.empty_like(mask.array, compact([*self.value_names]).dtype)
        for values, output in zip(mask.array, flat, strict=True):
            found, counts = np.unique(values[values != 0], return_counts=True)
            rows = self._rows(-found)
            smallest = np.where(rows, counts @ rows, np.inf).argmin(axis=1)
            fallbacks = zip(found.tolist(), self.written_values[1 + smallest].tolist(), strict=True)
            written = {value: self._declared_value_of.get(-value, fallback) for value, fallback in fallbacks}
            output[...] = look_up(values, {0: 0} | written, flat.dtype)
        return mask.with_array(flat)

    @property
    def _code_type(self) -> np.dtype:
        return np.min_scalar_type(-2 * self.ignore_code)

    @cached_property
    def _code_of(self) -> dict[int, int]:
        code_of = dict.fromkeys(self.background, 0) | dict.fromkeys(self.ignore, self.ignore_code)
        for name, values in self.classes.items():
            code_of |= {value: code_of.get(value, 0) | self._bits[name] for value in values}
        return code_of

    @cached_property
    def _declared_value_of(self) -> dict[int, int]:
        """By code, the first value that is declared for just these labels."""
        declared = [value for values in self.classes.values() for value in values]
        return {self._code_of[value]: value for value in reversed(declared)}

    @cached_property
    def _bits(self) -> dict[str, int]:
        return {name: 1 << index for index, name in enumerate(self.classes)}

    def _names_in(self, code: int) -> list[str]:
        return [name for name in self.classes if code & self._bits[name]]

    def _rows(self, codes: np.ndarray) -> np.ndarray:
        """Booleans (codes, labels): whether a voxel with this code lies in this label."""
        return (codes[:, None].astype(np.int64) >> np.arange(len(self.classes)) & 1).astype(bool)

    def _may_share(self, one: set[int], other: set[int]) -> bool:
        return one != other

    def _validate(self, file: Location) -> None:
        super()._validate(file)
        if len(self.classes) > MAX_OVERLAPPING_LABELS:
            raise InputError(
                f"There are {len(self.classes)} labels, past the limit of {MAX_OVERLAPPING_LABELS} for overlaps=keep.",
                "Merge some through the `labels` setting, or train several models.",
                file,
            )
        # A region that its inner ones cover, such as both kidneys, is always written as one of those.
        written = zip(self.written_values[1:].tolist(), map(set, self.classes.values()), strict=True)
        if any(one == other and not (a < b or b < a) for (one, a), (other, b) in combinations(written, 2)):
            cause = "Two labels have no value of their own, and would be written with the same one."
            raise InputError(cause, "Put a value first in each label's list that no other label has first.", file)
        if 0 not in self.background or min(self.known_values) < 0:
            cause = "With overlaps=keep, the value 0 must be the background and no value may be negative."
            raise InputError(cause, "Give the labels positive values.", file)
