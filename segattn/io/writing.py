"""Choosing the format of an output, and finding its writer."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from segattn.errors import InputError, unknown_name
from segattn.io.paths import SUFFIXES, AnyPath, suffix_of
from segattn.volumes.geometry import Volume

_SUFFIX_OF_FORMAT = {"nifti": ".nii.gz", "nrrd": ".nrrd", "mha": ".mha", "png": ".png", "tiff": ".tif"}
_WRITABLE = (".nii.gz", ".nii", ".nrrd", ".mha", ".png", ".tif", ".tiff")
_FORMAT_OF_READER = {"nrrd": "nrrd", "mha": "mha", "picture": "png"}
# No format stores truth values or half precision.
_STORED_AS = {"bool": np.uint8, "float16": np.float32}

FORMATS = tuple(_SUFFIX_OF_FORMAT)


def output_suffix(scan: AnyPath | Volume, format: str | None = None) -> str:
    """The suffix of a scan's mask: that of `format`, or else the one that suits the scan. Reads no voxels."""
    if format is None:
        if isinstance(scan, Volume):
            reader = scan.source.format if scan.source else ""
        else:
            reader = "dicom" if Path(scan).is_dir() else SUFFIXES.get(suffix_of(Path(scan)), "")
        format = _FORMAT_OF_READER.get(reader, "nifti")
    if format not in FORMATS:
        raise unknown_name("format", format, FORMATS)
    return _SUFFIX_OF_FORMAT[format]


def write_volume(path: AnyPath, volume: Volume) -> None:
    """Write a volume in the format that the suffix names, with its geometry and no text from its source.

    Raises:
        InputError: The suffix is unknown, or the format cannot hold the volume. Nothing is written then.
    """
    path = Path(path)
    if not path.name.lower().endswith(_WRITABLE):
        raise InputError("segattn cannot write this format.", f"Use one of: {', '.join(_WRITABLE)}.", path)
    dtype = volume.array.dtype
    array = volume.array.astype(_STORED_AS.get(dtype.name, dtype.newbyteorder("=")), copy=False)
    import_module(f"segattn.io.{SUFFIXES[suffix_of(path)]}").write(path, replace(volume, array=array))
