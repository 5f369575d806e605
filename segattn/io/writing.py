"""Choosing the format of an output, and finding its writer."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from segattn.errors import AnyPath, InputError, unknown_name
from segattn.io.formats import Format, all_formats
from segattn.io.paths import format_of
from segattn.volumes.colours import with_default_colours
from segattn.volumes.geometry import Volume
from segattn.volumes.sizes import as_stored, as_written
from segattn.volumes.structures import Structure

_OUTPUTS = {name: suffix for format in all_formats().values() for name, suffix in format.outputs.items()}
_WRITERS = {suffix: format for format in all_formats().values() for suffix in format.written_suffixes}
_STRUCTURE_WRITERS = {suffix: format for format in all_formats().values() for suffix in format.structure_suffixes}
# No format stores truth values or half precision.
_STORED_AS = {"bool": np.uint8, "float16": np.float32}

FORMATS = tuple(_OUTPUTS)


def output_suffix(scan: AnyPath | Volume, format: str | None = None) -> str:
    """The suffix of a scan's mask: that of `format`, or else the one that suits the scan. Reads no voxels."""
    if format is None:
        scan = scan if isinstance(scan, Volume) else Path(scan)
        if isinstance(scan, Volume):
            own = all_formats().get(scan.source.format) if scan.source else None
        else:
            own = format_of(scan)
        format = own.mask_format(scan) if own else "nifti"
    if format not in FORMATS:
        raise unknown_name("format", format, FORMATS)
    return _OUTPUTS[format]


def write_volume(path: AnyPath, volume: Volume) -> None:
    """Write a volume in the format that the suffix names, with its geometry and no text from its source.

    Raises:
        InputError: The suffix is unknown, or the format cannot hold the volume. Nothing is written then.
    """
    path = Path(path)
    format = _writer(path, _WRITERS)
    dtype = volume.array.dtype
    array = volume.array.astype(_STORED_AS.get(dtype.name, dtype.newbyteorder("=")), copy=False)
    format.write(path, replace(as_written(volume), array=array))


def holds_structures(name: str) -> bool:
    """Whether a file of this name holds named structures, which may overlap, and not just a label map."""
    return name.lower().endswith(tuple(_STRUCTURE_WRITERS))


def require_writable(path: Path, scan: Path | Volume | None) -> None:
    """Refuse now if a file of this name could not hold the mask of this scan. Reads no voxels."""
    _writer(path, _WRITERS | _STRUCTURE_WRITERS).require_scan(scan)


def write_structures(path: AnyPath, structures: Sequence[Structure], scan: Volume) -> dict[int, str]:
    """Write structures that lie on the grid of a scan, in the format that the suffix names.

    Returns:
        Their names by their numbers in the file. These are their own values if the format has room for those, and
        otherwise 1 to n.

    Raises:
        InputError: The suffix is unknown, the format cannot refer to this scan, or a mask is on another grid.
    """
    path = Path(path)
    format = _writer(path, _STRUCTURE_WRITERS)
    # None of the formats allows a file without a structure.
    structures = structures or [Structure("empty", partial(scan.with_array, np.zeros(scan.grid.shape, bool)))]
    values = [structure.value or 0 for structure in structures]
    if format.is_structure_set or min(values) < 1 or len(set(values)) < len(values):
        values = list(range(1, len(structures) + 1))
    colours = with_default_colours([structure.colour for structure in structures], values)
    complete = [
        replace(structure, mask=partial(_on_grid, structure.mask, scan), value=value, colour=colour)
        for structure, value, colour in zip(structures, values, colours, strict=True)
    ]
    format.write_structures(path, complete, as_written(scan))
    return {value: structure.name for value, structure in zip(values, structures, strict=True)}


def _writer(path: Path, writers: dict[str, Format]) -> Format:
    suffix = max(filter(path.name.lower().endswith, writers), key=len, default=None)
    if suffix is None:
        raise InputError("segattn cannot write this format.", f"Use one of: {', '.join(writers)}.", path)
    return writers[suffix]


def _on_grid(mask: Callable[[], Volume], scan: Volume) -> Volume:
    array = as_stored(mask()).reordered_like(as_stored(scan))
    if array is None:
        raise InputError("A structure does not lie on the grid of its scan.", "Resample it onto that grid.", scan.path)
    return scan.with_array(array)
