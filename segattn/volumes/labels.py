"""From the values in masks to the classes that are trained and scored, and back."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations
from typing import ClassVar, Self

import numpy as np

from segattn.errors import InputError, Location
from segattn.runtime.limits import MAX_CLASSES
from segattn.volumes.geometry import Box, Volume
from segattn.volumes.targets import Targets

Declaration = Mapping[str, int | Sequence[int]]


@dataclass(frozen=True)
class LabelMap:
    """The classes of a task, each a name with the mask values that make it up.

    Inside segattn a voxel holds a code: 0 for background, n for the n-th class, and `ignore_code` where it is
    ignored. With nested regions, the code is that of the smallest region that holds the voxel.
    `OverlappingLabels` has other codes, so work on codes goes through the methods here.
    """

    overlapping: ClassVar[bool] = False

    classes: Mapping[str, tuple[int, ...]]
    background: tuple[int, ...] = (0,)
    ignore: tuple[int, ...] = ()

    @classmethod
    def of_values(cls, values: Iterable[int]) -> Self:
        """One class for each non-zero value, named by it."""
        return cls.parse({str(value): value for value in sorted(set(map(int, values)) - {0})})

    @classmethod
    def parse(cls, declaration: Declaration, file: Location = None) -> Self:
        """Read the `labels` setting, in which the names `background` and `ignore` are special."""
        named = {
            name: (values,) if isinstance(values, int) else tuple(dict.fromkeys(values))
            for name, values in declaration.items()
        }
        special = {name.lower(): named.pop(name) for name in list(named) if name.lower() in ("background", "ignore")}
        ignore = special.get("ignore", ())
        taken = {value for values in (*named.values(), ignore) for value in values}
        background = special.get("background", ())
        if 0 not in taken:
            background = tuple(dict.fromkeys((0, *background)))
        labels = cls(named, background, ignore)
        labels._validate(file)
        return labels

    def declaration(self) -> dict[str, list[int]]:
        """The `labels` setting that gives this map."""
        named = {"background": self.background, **self.classes, "ignore": self.ignore}
        return {name: list(values) for name, values in named.items() if values}

    @property
    def names(self) -> list[str]:
        return list(self.classes)

    @property
    def known_values(self) -> set[int]:
        return {value for values in self.declaration().values() for value in values}

    @property
    def ignore_code(self) -> int:
        return len(self.classes) + 1

    @cached_property
    def membership(self) -> np.ndarray:
        """Booleans (codes, classes): whether a voxel with this code belongs to this class."""
        sets = [set(values) for values in self.classes.values()]
        nowhere = [False] * len(sets)
        return np.array([nowhere, *([inner <= outer for outer in sets] for inner in sets), nowhere], dtype=bool)

    @cached_property
    def targets(self) -> Targets:
        """What a network is trained towards: regions if any class contains another, and otherwise plain classes."""
        nested = int(self.membership.sum()) > len(self.classes)
        channels = len(self.classes) if nested else 1 + len(self.classes)
        ignore_code = self.ignore_code if self.ignore else None
        return Targets(channels, nested, ignore_code, self.membership, self.painting_order)

    @cached_property
    def painting_order(self) -> list[int]:
        """The indices of the classes, largest first."""
        sizes = [len(values) for values in self.classes.values()]
        return sorted(range(len(sizes)), key=lambda index: -sizes[index])

    @cached_property
    def written_values(self) -> np.ndarray:
        """The mask value of each code: a class's first value that only the regions around it share."""
        written = [self.background[0]]
        for values in self.classes.values():
            held = {value for other in self.classes.values() if not set(other) >= set(values) for value in other}
            written.append(next((value for value in values if value not in held), values[0]))
        return compact(written)

    @property
    def value_type(self) -> np.dtype:
        """The type of the mask values of a prediction."""
        return self.written_values.dtype

    @property
    def value_names(self) -> dict[int, str]:
        """The name of each value in a predicted label map, apart from the background."""
        return {int(self.written_values[index + 1]): self.names[index] for index in self.painting_order}

    def values_of(self, name: str, values: Collection[int]) -> list[int]:
        """Those of these mask values that belong to a class."""
        return [value for value in self.classes[name] if value in values]

    def undeclared(self, values: Collection[int]) -> set[int]:
        """Those of these mask values that have no meaning here."""
        return set(values) - self.known_values

    def require_plain(self, mask: np.ndarray, file: Location) -> None:
        """Refuse a file's mask values if `encode` would mistake any of them."""

    def encode(self, mask: np.ndarray) -> np.ndarray:
        """The codes of a mask's values. A value that no class names is background."""
        return look_up(mask, self._code_of, self._code_type)

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Mask values for these codes."""
        return self._value_of[codes]

    def flatten(self, mask: Volume) -> Volume:
        """The label map that is written for a prediction's mask values."""
        return mask

    def inside(self, mask: np.ndarray, name: str) -> np.ndarray:
        """Where mask values belong to a class."""
        values = self.classes[name]
        return mask == values[0] if len(values) == 1 else np.isin(mask, values, kind="sort")

    def erase(self, mask: np.ndarray, name: str, where: np.ndarray) -> None:
        """Take voxels of a class out of a prediction's mask values."""
        mask[where] = self.background[0]

    def without(self, codes: np.ndarray, names: Collection[str]) -> np.ndarray:
        """The codes that these voxels would have if there were no classes of these names."""
        if not names:
            return codes
        kept = self.targets.paint(self.membership & [name not in names for name in self.classes])
        kept[self.ignore_code] = self.ignore_code
        return kept.astype(codes.dtype)[codes]

    def count(self, codes: np.ndarray) -> np.ndarray:
        """Counts that can be added up and given to `voxels`. Entry n is for the n-th class."""
        return np.bincount(codes.ravel(), minlength=1 + len(self.classes))

    def voxels(self, counts: np.ndarray) -> np.ndarray:
        """The size of each class in a prediction, from its counts."""
        # Sizes follow the values in the mask, where a region that its inner ones cover has no value of its own.
        return counts @ self.membership[self.encode(self.written_values)]

    def boxes(self, codes: np.ndarray) -> Iterator[tuple[int, Box, np.ndarray]]:
        """For each class that occurs, its code, the box around its voxels, and where they lie in that box."""
        from scipy import ndimage  # Slow to import, and prediction does without it.

        for code, box in enumerate(ndimage.find_objects(codes, len(self.classes)), start=1):
            if box is not None:
                yield code, box, codes[box] == code

    def tabulate(self, *masks: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """Arrays of codes as the numbers of rows in a table like `membership`, and that table. Row 0 is background."""
        return list(masks), self.membership

    @property
    def _code_type(self) -> np.dtype:
        return np.min_scalar_type(self.ignore_code)

    @cached_property
    def _code_of(self) -> dict[int, int]:
        code_of = dict.fromkeys(self.background, 0) | dict.fromkeys(self.ignore, self.ignore_code)
        for index in self.painting_order:
            code_of |= dict.fromkeys(self.classes[self.names[index]], index + 1)
        return code_of

    @cached_property
    def _value_of(self) -> np.ndarray:
        return compact([*self.written_values.tolist(), *self.ignore[:1]])

    def _may_share(self, one: set[int], other: set[int]) -> bool:
        """Whether two classes may have these values, of which they share some."""
        return one < other or other < one

    def _validate(self, file: Location) -> None:
        refuse = partial(InputError, file=file)
        if len(self.classes) > MAX_CLASSES:
            raise refuse(
                f"There are {len(self.classes)} classes, past the limit of {MAX_CLASSES}.",
                "Merge some through the `labels` setting.",
            )
        if not self.background:
            raise refuse("The value 0 is a label, so none is left for the background.", "Name one `background`.")
        for name, values in {**self.declaration(), **self.classes}.items():
            if not values or max(map(abs, values)) >= 1 << 62:
                raise refuse(f"The label {name!r} has the values {list(values)}.", "Give it those of the masks.")
        sets = {name: set(values) for name, values in self.declaration().items()}
        for (name_a, a), (name_b, b) in combinations(sets.items(), 2):
            regions = name_a in self.classes and name_b in self.classes
            if a & b and not (regions and self._may_share(a, b)):
                remedy = "Labels must be separate, or be regions of which one lies inside the other."
                if regions and a != b:
                    where = ", and give them in the `labels` setting and not in this file" if file else ""
                    remedy += f" For labels that partly overlap, pass --set overlaps=keep{where}."
                raise refuse(f"The labels {name_a!r} and {name_b!r} share the value {min(a & b)}.", remedy)


def look_up(array: np.ndarray, table: Mapping[int, int], dtype: np.dtype) -> np.ndarray:
    """Each voxel's entry in a table, or 0 where it has none."""
    keys = np.array(sorted(table))
    entries = np.array([table[key] for key in keys], dtype=dtype)
    result = np.empty_like(array, dtype=dtype)
    # The look-up takes eight bytes a voxel, so it goes slice by slice, along the slowest axis in memory.
    axis = int(np.argmax(np.abs(array.strides) * (np.array(array.shape) > 1)))
    slices = zip(np.moveaxis(array, axis, 0), np.moveaxis(result, axis, 0), strict=True)
    for plane, output in slices if array.ndim > 1 else [(array, result)]:
        nearest = np.searchsorted(keys, plane).clip(max=len(keys) - 1)
        output[...] = entries[nearest] * (keys[nearest] == plane)
    return result


def compact(values: list[int]) -> np.ndarray:
    """An array of the smallest type that holds these values and that every file format has."""
    dtypes = (np.uint8, np.int16, np.int32, np.int64)
    fits = (kind for kind in dtypes if np.iinfo(kind).min <= min(values) <= max(values) <= np.iinfo(kind).max)
    return np.array(values, next(fits))
