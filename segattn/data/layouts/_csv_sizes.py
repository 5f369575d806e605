"""The column of a manifest that gives the size of each scan's voxels."""

import re
from collections.abc import Sequence
from pathlib import Path

from segattn.errors import InputError
from segattn.volumes.sizes import VoxelSize, parse_voxel_size

# Case folding turns the micro sign into the Greek letter.
_UNITS_MM = {"mm": 1.0, "cm": 10.0, "um": 1e-3, "μm": 1e-3, "micron": 1e-3, "nm": 1e-6}
# `size_mm` alone is more often a tumour's.
_SUBJECT = r"(?:pixel|voxel|px|image)?(?:spacing|resolution)s?|(?:pixel|voxel|px)(?:size|dimension|dim)s?|pixdim"
_HEADING = re.compile(rf"(?:{_SUBJECT})(?:in)?({'|'.join(_UNITS_MM)})s?(?:(?:per)?(?:pixel|voxel|px))?")


def size_unit_mm(heading: str) -> float | None:
    """The unit of a heading such as `spacing_mm` or `Pixel size (µm)`; None for any other heading."""
    match = _HEADING.fullmatch(_letters(heading))
    return _UNITS_MM[match[1]] if match else None


def resembles_size(heading: str) -> bool:
    """Whether a heading speaks of the voxels' size, with or without a unit."""
    return bool(re.search(_SUBJECT, _letters(heading)))


def size_column(header: Sequence[str], file: Path) -> int | None:
    found = [index for index, heading in enumerate(header) if size_unit_mm(heading)]
    if len(found) > 1:
        cause = f"The columns {header[found[0]]!r} and {header[found[1]]!r} both give the voxels' size."
        raise InputError(cause, "Keep one of them.", file)
    return found[0] if found else None


def size_in_cell(cell: str, heading: str) -> VoxelSize:
    """The lengths in mm.

    Raises:
        ValueError: The cell holds no size. The message says what to give.
    """
    # Spreadsheets put these spaces between thousands, and a plain one would divide the number into two lengths.
    cell = re.sub(r"(?<![\d.,])(\d{1,3})[\u00a0\u202f\u2009](?=\d{3}(?!\d))", r"\1", cell)
    unit_mm = 1.0 if cell.lower().endswith("mm") else size_unit_mm(heading) or 1.0
    return tuple(length * unit_mm for length in parse_voxel_size(cell))


def _letters(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())
