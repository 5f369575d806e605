"""Finding the reader for a source, and turning what goes wrong into a refusal."""

import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from nibabel.spatialimages import HeaderDataError, SpatialImage
from nibabel.wrapstruct import WrapStructError

from segattn.errors import InputError, Location
from segattn.io import nibabel_image, slicer
from segattn.io.paths import SUFFIXES, format_of
from segattn.io.voxels import COPY_AGAIN
from segattn.volumes.geometry import Volume

# What the libraries raise for damaged bytes. SimpleITK has only RuntimeError, and Pillow uses SyntaxError.
_DAMAGE = (
    *(OSError, EOFError, zlib.error, HeaderDataError, WrapStructError),
    *(ValueError, KeyError, OverflowError, RuntimeError, SyntaxError),
)


def read_volume(source: Any) -> Volume:
    """Read a scan with its geometry.

    Args:
        source: A file (NIfTI, Analyze, MGZ, NRRD, MetaImage, DICOM, PNG, JPEG, TIFF), a DICOM series folder,
            a nibabel image, a SimpleITK image, or a `Volume`, which is returned as it is.

    Returns:
        Voxels (channels, i, j, k) in the file's own order, with an affine to RAS+ millimetres. 2D data has
        one slice. The voxels keep their stored type, or are float32 where the header scales them.

    Raises:
        InputError: The source is missing, damaged, past the voxel limit, or not one volume.
    """
    return read_source(source, labels=False)


def read_source(source: Any, *, labels: bool) -> Volume:
    """`read_volume`; with `labels`, what a format has only for label maps is unpacked too."""
    if isinstance(source, Volume):
        return source
    if isinstance(source, SpatialImage):
        with _refusing_damage(source.get_filename()):
            return nibabel_image.convert(source)
    # Nobody can hold a SimpleITK image without having imported it.
    if isinstance(source, getattr(sys.modules.get("SimpleITK"), "Image", ())):
        return _module("itk").convert(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"Cannot read a scan from an object of type {type(source).__name__}.",
            "Give a path, a nibabel or SimpleITK image, or segattn.Volume(array, affine).",
        )
    path = Path(source)
    with _refusing_damage(path):
        reader = _reader_of(path)
        if labels and reader == "picture":
            return _module(reader).read(path, labels=True)
        volume = _module(reader).read(path)
        return slicer.unpack(volume, path) if labels and reader == "nrrd" else volume


def _module(name: str) -> ModuleType:
    """A format's module. Its library is imported only when such a file is met."""
    return import_module(f"segattn.io.{name}")


def _reader_of(path: Path) -> str:
    if path.is_dir():
        return "dicom"
    if not path.is_file():
        raise InputError("There is no such file.", "Check the path.", path)
    if not path.stat().st_size:
        raise InputError("The file is empty.", COPY_AGAIN, path)
    reader = format_of(path)
    if reader is None:
        raise InputError(
            "The file is in no format that segattn reads.",
            f"Give a DICOM series folder, or one of: {', '.join(SUFFIXES)}.",
            path,
        )
    return reader


@contextmanager
def _refusing_damage(file: Location) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise InputError("The file may not be read.", "Check its permissions.", file) from None
    except _DAMAGE as error:
        detail = (str(error).strip() or type(error).__name__).splitlines()[-1].rstrip(".")
        raise InputError(f"The file is damaged or truncated ({detail}).", COPY_AGAIN, file) from error
