"""Choosing the format of an output, and finding its writer."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from segattn.errors import AnyPath, InputError, unknown_name
from segattn.io.formats import all_formats
from segattn.io.paths import format_of
from segattn.volumes.geometry import Volume
from segattn.volumes.sizes import as_written

_OUTPUTS = {name: suffix for format in all_formats().values() for name, suffix in format.outputs.items()}
_WRITERS = {suffix: format for format in all_formats().values() for suffix in format.written_suffixes}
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
    suffix = max(filter(path.name.lower().endswith, _WRITERS), key=len, default=None)
    if suffix is None:
        raise InputError("segattn cannot write this format.", f"Use one of: {', '.join(_WRITERS)}.", path)
    dtype = volume.array.dtype
    array = volume.array.astype(_STORED_AS.get(dtype.name, dtype.newbyteorder("=")), copy=False)
    _WRITERS[suffix].write(path, replace(as_written(volume), array=array))
