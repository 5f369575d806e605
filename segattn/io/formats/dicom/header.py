"""The few DICOM attributes that place a slice, read with pydicom. SimpleITK decodes the pixels."""

import io
import warnings
from pathlib import Path
from typing import Any

import pydicom
from pydicom.filereader import read_dataset
from pydicom.tag import Tag
from pydicom.values import convert_SQ

from segattn.errors import InputError
from segattn.io.voxels import COPY_AGAIN

Attributes = dict[str, Any]
CONVERT = "Convert the series to NIfTI with dcm2niix."

_SERIES = ("MediaStorageSOPClassUID", "ImageType", "Modality", "SeriesInstanceUID", "SeriesNumber", "NumberOfFrames")
_GEOMETRY = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "ImagerPixelSpacing", "SliceThickness")
_SCALING = ("RescaleIntercept", "RescaleSlope")
_SIZES = ("SamplesPerPixel", "Rows", "Columns")
# An enhanced file nests its attributes in these sequences. All but the one for the frames have a single item.
_GROUPS = ("SharedFunctionalGroups", "PlanePosition", "PlaneOrientation", "PixelMeasures", "PixelValueTransformation")
_SEQUENCES = [f"{name}Sequence" for name in (*_GROUPS, "PerFrameFunctionalGroups")]
_KEYWORDS = {Tag(name): name for name in (*_SERIES, *_GEOMETRY, *_SCALING, *_SIZES, *_SEQUENCES)}

# pydicom mends a misspelt character set or a misstated transfer syntax, and neither changes a scan.
warnings.filterwarnings("ignore", ".*(encoding|Character Set|VR for reading)", UserWarning, "pydicom")


class _StrictFile(io.BufferedReader):
    """A file that refuses to be read past its end, since pydicom takes a truncated value for a whole one."""

    def read(self, size: int | None = -1) -> bytes:
        # pydicom asks for all that is left only in order to inflate it, which it does without a limit.
        if size is None or size < 0:
            raise InputError("The file is deflated DICOM.", CONVERT, self.name)
        data = super().read(size)
        if 0 < len(data) < size:
            raise ValueError("the file ends inside an element")
        return data


def read_header(path: Path) -> Attributes:
    """Attributes by keyword, as text or integers. Empty ones are left out.

    `PixelData` is true if the pixels are there, and `Frames` lists each frame's own attributes, if any.
    """
    with _StrictFile(io.FileIO(path)) as file:
        try:
            return _parse(file, path.stat().st_size)
        except InputError:
            raise
        except Exception as error:  # On damaged bytes pydicom raises errors of many types.
            raise InputError("The file is truncated, or is not DICOM.", COPY_AGAIN, path) from error


def _parse(file: _StrictFile, size: int) -> Attributes:
    dataset: Any = pydicom.dcmread(file, force=True, stop_before_pixels=True, specific_tags=list(_KEYWORDS))
    header = _attributes(dataset.file_meta) | _attributes(dataset)
    if file.tell() < size:
        # This steps over the pixels, and no further, since padding or junk may follow them.
        implicit_vr, little_endian = dataset.original_encoding
        read_dataset(file, implicit_vr, little_endian, bytelength=1, defer_size=0)
        header["PixelData"] = True
    if file.tell() > size:
        raise ValueError("the file ends inside an element")
    return header


def _attributes(dataset: Any) -> Attributes:
    """Text is taken as it is stored, since pydicom would warn of every value that bends the standard."""
    found: Attributes = {}
    for tag, element in dataset.items():
        keyword, value = _KEYWORDS.get(tag), element.value
        if not keyword or not value:
            continue
        if keyword in _SEQUENCES:
            # `dataset[tag]` would leave a long sequence as bytes where an archive has marked its type as unknown.
            items = convert_SQ(value, element.is_implicit_VR, element.is_little_endian) if element.is_raw else value
            groups = [_attributes(item) for item in items]
            found |= {"Frames": groups} if keyword.startswith("PerFrame") else groups[0]
        elif keyword in _SIZES:
            found[keyword] = int.from_bytes(value[:2], "little" if element.is_little_endian else "big")
        elif text := (value.decode("latin-1") if element.is_raw else value).strip("\0 "):
            found[keyword] = text
    return found
