"""Named masks that may overlap, as an RTSTRUCT, a DICOM SEG or a Slicer segmentation holds them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from segattn.errors import Location, warn
from segattn.volumes.geometry import Volume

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


def merged(structures: Sequence[Structure], values: Sequence[int], file: Location = None) -> Volume:
    """One label map of structures on one grid, each with its value. Where they overlap, the smaller one wins."""
    # By position from 1, which structure holds each voxel, and how large that structure is.
    owners = np.zeros((), np.min_scalar_type(len(structures)))
    sizes = np.zeros(len(structures) + 1, int)
    overlap = 0
    for number, structure in enumerate(structures, start=1):
        mask = structure.mask()
        owners = owners if owners.ndim else np.zeros_like(mask.array, owners.dtype)
        rivals = owners[mask.array]
        sizes[number] = len(rivals)
        overlap += int(np.count_nonzero(rivals))
        owners[mask.array] = np.where((rivals == 0) | (sizes[rivals] > sizes[number]), number, rivals)
    if overlap:
        cause = f"Structures overlap in {overlap:,} voxels, which go to the smaller one."
        warn(cause, "To keep each whole, take them one at a time.", file)
    table = np.array([0, *values], np.result_type(*map(np.min_scalar_type, (0, *values))))
    return mask.with_array(table[owners])
