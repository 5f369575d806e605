"""Named masks that may overlap, as an RTSTRUCT, a DICOM SEG or a Slicer segmentation holds them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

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
