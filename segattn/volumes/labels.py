"""From the values in masks to the classes that are trained and scored, and back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations

import numpy as np

from segattn.errors import InputError, Location
from segattn.runtime.limits import MAX_CLASSES
from segattn.volumes.targets import Targets

Declaration = Mapping[str, int | Sequence[int]]


@dataclass(frozen=True)
class LabelMap:
    """The classes of a task, each a name with the mask values that make it up.

    Inside segattn a voxel holds a code: 0 for background, n for the n-th class, and `ignore_code` where it is
    ignored. With nested regions, the code is that of the smallest region that holds the voxel.
    """

    classes: Mapping[str, tuple[int, ...]]
    background: tuple[int, ...] = (0,)
    ignore: tuple[int, ...] = ()

    @classmethod
    def of_values(cls, values: Iterable[int]) -> "LabelMap":
        """One class for each non-zero value, named by it."""
        return cls.parse({str(value): value for value in sorted(set(map(int, values)) - {0})})

    @classmethod
    def parse(cls, declaration: Declaration, file: Location = None) -> "LabelMap":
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
        """The mask value of each code: a class's first value that no smaller region holds."""
        written = [self.background[0]]
        for values in self.classes.values():
            held = {value for inner in self.classes.values() if set(inner) < set(values) for value in inner}
            written.append(next((value for value in values if value not in held), values[0]))
        dtypes = (np.uint8, np.int16, np.int32, np.int64)
        fits = (kind for kind in dtypes if np.iinfo(kind).min <= min(written) <= max(written) <= np.iinfo(kind).max)
        return np.array(written, next(fits))

    def encode(self, mask: np.ndarray) -> np.ndarray:
        """The codes of a mask's values. A value that no class names is background."""
        code_of = dict.fromkeys(self.background, 0) | dict.fromkeys(self.ignore, self.ignore_code)
        for index in self.painting_order:
            code_of |= dict.fromkeys(self.classes[self.names[index]], index + 1)
        values = np.array(sorted(code_of))
        table = np.array([code_of[value] for value in values], dtype=np.min_scalar_type(self.ignore_code))
        codes = np.empty_like(mask, dtype=table.dtype)
        # The look-up takes eight bytes a voxel, so it goes slice by slice, along the slowest axis in memory.
        axis = int(np.argmax(np.abs(mask.strides) * (np.array(mask.shape) > 1)))
        for plane, output in zip(np.moveaxis(mask, axis, 0), np.moveaxis(codes, axis, 0), strict=True):
            nearest = np.searchsorted(values, plane).clip(max=len(values) - 1)
            output[...] = table[nearest] * (values[nearest] == plane)
        return codes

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
            if a & b and not (regions and (a < b or b < a)):
                raise refuse(
                    f"The labels {name_a!r} and {name_b!r} share the value {min(a & b)}.",
                    "Labels must be separate, or be regions of which one lies inside the other.",
                )
