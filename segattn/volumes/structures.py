"""Named masks that may overlap, as an RTSTRUCT, a DICOM SEG or a Slicer segmentation holds them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from segattn.errors import Location, warn
from segattn.volumes.geometry import Volume, bounding_box
from segattn.volumes.labels import look_up

Colour = tuple[int, int, int]


class Code(NamedTuple):
    """An entry of a terminology, such as Code("SCT", "10200004", "Liver")."""

    scheme: str
    value: str
    meaning: str


@dataclass(frozen=True, eq=False)
class Structure:
    """One organ or lesion.

    Attributes:
        name: What the file or the model calls it.
        mask: Gives one channel of booleans. It is a function, since a file may hold a hundred masks of a scan's size.
        value: Its value in a label map, if it comes from one.
        colour: Red, green and blue, from 0 to 255.
        code: What it is, in a terminology.
    """

    name: str
    mask: Callable[[], Volume]
    value: int | None = None
    colour: Colour | None = None
    code: Code | None = None


def paint(masks: Iterable[tuple[int, np.ndarray]], out: np.ndarray, highest: int) -> int:
    """Write each mask's value into a label map of zeros, and count the voxels in which masks overlap.

    There the smaller mask wins, or the earlier of two that are as large.
    """
    sizes, contested = np.zeros(highest + 1, int), np.zeros_like(out, bool)
    for value, mask in masks:
        sizes[value] = np.count_nonzero(mask)
        inside, values, shared = around(mask, out, contested)
        rivals = values[inside]
        shared[inside] |= rivals != 0
        values[inside] = np.where((rivals == 0) | (sizes > sizes[value])[rivals], value, rivals)
    return int(np.count_nonzero(contested))


def around(mask: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    """Views of the box around a mask, in it and in other arrays. Indexing by a mask is quick only in memory's order."""
    box = bounding_box(mask) or (slice(0),)
    order = np.argsort(np.abs(others[0].strides))[::-1]
    return [array[box].transpose(order) for array in (mask, *others)]


def merged(structures: Sequence[Structure], values: Sequence[int], file: Location = None) -> Volume:
    """One label map of structures on one grid, each with its value. Where they overlap, the smaller one wins."""
    first = structures[0].mask()
    masks = chain([first], (structure.mask() for structure in structures[1:]))
    numbers = np.zeros_like(first.array[0], np.min_scalar_type(len(structures)))
    if overlap := paint(enumerate((mask.array[0] for mask in masks), start=1), numbers, len(structures)):
        cause = f"Structures overlap in {overlap:,} voxels, which go to the smaller one."
        warn(cause, "To keep each whole, take them one at a time.", file)
    dtype = np.result_type(*map(np.min_scalar_type, (0, *values)))
    return first.with_array(look_up(numbers, dict(enumerate([0, *values])), dtype))
