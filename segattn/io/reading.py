"""Finding the reader for a source, and turning what goes wrong into a refusal."""

import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib
from nibabel.spatialimages import HeaderDataError, SpatialImage
from nibabel.wrapstruct import WrapStructError

from segattn.errors import InputError, Location, Problem, warn, without_warnings
from segattn.io import itk, nibabel_image
from segattn.io.formats import Format, all_formats, formats_by_suffix
from segattn.io.paths import format_of
from segattn.io.voxels import COPY_AGAIN
from segattn.runtime.memory import refusing_lack_of_memory
from segattn.volumes.geometry import Volume

# What the libraries raise for damaged bytes. SimpleITK has only RuntimeError, and Pillow uses SyntaxError.
_DAMAGE: tuple[Any, ...] = (
    *(OSError, EOFError, zlib.error, isal_zlib.error, HeaderDataError, WrapStructError),
    *(ValueError, KeyError, OverflowError, RuntimeError, SyntaxError),
)


def read_volume(source: Any, *, suv: bool = False) -> Volume:
    """Read a scan with its geometry.

    Args:
        source: A scan file such as NIfTI, NRRD or PNG, a DICOM series folder, a nibabel image, a SimpleITK
            image, or a `Volume`, which is returned as it is.
        suv: Give a DICOM PET series in body-weight SUV, corrected for decay.

    Returns:
        Voxels (channels, i, j, k) in the file's own order, with an affine to RAS+ millimetres. 2D data has
        one slice. The voxels keep their stored type, or are float32 where the header scales them.

    Raises:
        InputError: The source is missing, damaged, past the voxel limit, or not one volume. With `suv`, it is no
            DICOM PET series, or lacks what SUV needs, such as the weight or the dose.

    Example:
        >>> volume = segattn.read_volume("scan.nii.gz")
        >>> channels, *shape = volume.array.shape
        >>> channels, len(shape)
        (1, 3)
        >>> x, y, z, _ = volume.affine @ [10, 20, 5, 1]  # Where volume.array[:, 10, 20, 5] lies, in millimetres.
    """
    volume = read_source(source, labels=False, suv=suv)
    if suv and not is_pet_series(source):
        cause = "Only a DICOM PET series gives the weight, the dose and the times that SUV needs, and this is none."
        raise InputError(cause, "Give the folder of the PET series, or leave out `suv`.", volume.path)
    return volume


def read_source(source: Any, *, labels: bool, channels: int | None = None, suv: bool = False) -> Volume:
    """Like `read_volume`, but `suv` leaves any other scan than a PET series as it is.

    With `labels` it unpacks what only masks have, and `channels` says how many are expected.
    """
    if isinstance(source, Volume):
        return source
    if isinstance(source, SpatialImage):
        with _refusing_damage(source.get_filename()):
            return nibabel_image.convert(source)
    # Nobody can hold a SimpleITK image without having imported it.
    if isinstance(source, getattr(sys.modules.get("SimpleITK"), "Image", ())):
        return itk.convert(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"Cannot read a scan from an object of type {type(source).__name__}.",
            "Give a path, a nibabel or SimpleITK image, or segattn.Volume(array, affine).",
        )
    path = Path(source)
    with reading(path) as format:
        if labels:
            return format.read_labels(path)
        if suv and format.is_pet(path):
            return format.read_suv(path)
        return format.read_channels(path, channels) if channels else format.read(path)


@contextmanager
def reading(path: Path) -> Iterator[Format]:
    """Yield the format of a file. What goes wrong in the block becomes a refusal that names the file."""
    problems: list[Problem] = []
    try:
        with refusing_lack_of_memory("read this file", path), _refusing_damage(path), without_warnings() as problems:
            yield _require_format(path)
    except InputError as error:
        problems.append(error.problem)
    report(problems, path)


def is_pet_series(source: Any) -> bool:
    format = format_of(Path(source)) if isinstance(source, str | os.PathLike) else None
    return format is not None and format.is_pet(Path(source))


def from_picture(volume: Volume) -> bool:
    """Whether a volume was read from a file in one of the picture formats."""
    format = all_formats().get(volume.source.format) if volume.source else None
    return format is not None and format.is_picture


def report(problems: list[Problem], file: Location) -> None:
    """Issue collected warnings, and raise a collected refusal. Those that name no file are about `file`."""
    for problem in problems:
        if problem.severity == "error":
            raise InputError(problem.cause, problem.remedy, problem.file or file)
        warn(problem.cause, problem.remedy, problem.file or file, severity=problem.severity)


def _require_format(path: Path) -> Format:
    if not path.is_file() and not path.is_dir():
        raise InputError("There is no such file.", "Check the path.")
    if path.is_file() and not path.stat().st_size:
        raise InputError("The file is empty.", COPY_AGAIN)
    format = format_of(path)
    if format is None:
        remedy = f"Give a DICOM series folder, or one of: {', '.join(formats_by_suffix())}."
        raise InputError("The file is in no format that segattn reads.", remedy)
    return format


@contextmanager
def _refusing_damage(file: Location) -> Iterator[None]:
    try:
        # Damaged numbers overflow on their way to the check that refuses them.
        with np.errstate(all="ignore"):
            yield
    except PermissionError:
        raise InputError("The file may not be read.", "Check its permissions.", file) from None
    except _DAMAGE as error:
        detail = (str(error).strip() or type(error).__name__).splitlines()[-1].rstrip(".")
        raise InputError(f"The file is damaged or truncated ({detail}).", COPY_AGAIN, file) from error
