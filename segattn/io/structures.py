"""Reading the named structures of a mask file."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from segattn.errors import AnyPath
from segattn.io.reading import reading
from segattn.volumes.geometry import Volume
from segattn.volumes.sizes import as_stored
from segattn.volumes.structures import Structure

# From this fraction on, a voxel of a fractional SEG is inside.
HALF = 0.5


def structure_names(path: Path) -> list[str] | None:
    """The names of the structures that are drawn in a file; None for a plain label map. No voxel is read."""
    with reading(path) as format:
        return format.structure_names(path)


def named_structures(path: AnyPath, scan: Volume | None = None, threshold: float = HALF) -> list[Structure] | None:
    """The structures of an RTSTRUCT, a SEG or a Slicer segmentation, in the file's order; None for a plain label map.

    An RTSTRUCT needs `scan`, and is filled on its grid. A SEG lies on that grid too if its frames fit it.
    """
    path = Path(path)
    with reading(path) as format:
        structures = format.read_structures(path, scan and as_stored(scan), threshold)
    return structures and [replace(each, mask=partial(_read, each.mask, path)) for each in structures]


def _read(mask: Callable[[], Volume], path: Path) -> Volume:
    with reading(path):
        return mask()
