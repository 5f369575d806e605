"""The few DICOM attributes that place a slice and describe its pixels, read with pydicom."""

import io
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom
from pydicom.filereader import read_dataset
from pydicom.tag import Tag
from pydicom.values import convert_SQ

from segattn.errors import InputError
from segattn.io.library_warnings import quietly
from segattn.io.voxels import COPY_AGAIN

Attributes = dict[str, Any]
CONVERT = "Convert the series to NIfTI with dcm2niix."
PALETTE = "PALETTE COLOR"
COLOURS = ("Red", "Green", "Blue")

_SERIES = ("MediaStorageSOPClassUID", "ImageType", "Modality", "SeriesInstanceUID", "SeriesNumber", "NumberOfFrames")
_IDENTIFIERS = ("PatientID", "SOPInstanceUID", "FrameOfReferenceUID")
_GEOMETRY = ("ImagePositionPatient", "ImageOrientationPatient", "SliceThickness", "SpacingBetweenSlices")
_SPACINGS = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing", "ImagePlanePixelSpacing")
_VALUES = ("TransferSyntaxUID", "PhotometricInterpretation", "RescaleIntercept", "RescaleSlope")
_UPTAKE = (
    *("Units", "SUVType", "CorrectedImage", "DecayCorrection", "PatientWeight", "ActualFrameDuration"),
    *("StudyDate", "SeriesDate", "SeriesTime", "AcquisitionDate", "AcquisitionTime", "TimezoneOffsetFromUTC"),
    *("RadionuclideTotalDose", "RadionuclideHalfLife"),
    *("RadiopharmaceuticalStartTime", "RadiopharmaceuticalStartDateTime"),
)
_INTEGERS = (
    *("SamplesPerPixel", "Rows", "Columns", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation"),
    *("PlanarConfiguration", "RegionSpatialFormat", "PhysicalUnitsXDirection", "PhysicalUnitsYDirection"),
    "ReferencedSegmentNumber",
)
_FLOATS = ("PhysicalDeltaX", "PhysicalDeltaY")
_TABLES = (
    "RedPaletteColorLookupTableDescriptor",
    *(f"{form}{colour}PaletteColorLookupTableData" for form in ("", "Segmented") for colour in COLOURS),
)
_LISTS = {"PerFrameFunctionalGroupsSequence": "Frames", "SequenceOfUltrasoundRegions": "Regions"}
# An enhanced file nests its attributes in these sequences, which have a single item.
_GROUPS = (
    *("SharedFunctionalGroups", "PlanePosition", "PlaneOrientation", "PixelMeasures", "PixelValueTransformation"),
    *("SegmentIdentification", "RadiopharmaceuticalInformation"),
)
_SEQUENCES = (*(f"{name}Sequence" for name in _GROUPS), *_LISTS)
_TEXTS = (*_SERIES, *_IDENTIFIERS, *_GEOMETRY, *_SPACINGS, *_VALUES, *_UPTAKE)
_KEYWORDS = {Tag(name): name for name in (*_TEXTS, *_INTEGERS, *_FLOATS, *_TABLES, *_SEQUENCES)}
_UNDEFINED_LENGTH = 0xFFFFFFFF


class StoredPixels(NamedTuple):
    """Where in its file the pixel data lies, and how it is stored."""

    start: int
    length: int
    encapsulated: bool
    little_endian: bool
    in_words: bool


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
    """Attributes by keyword, as text or numbers. Empty ones are left out.

    `PixelData` is the `StoredPixels`, if there are any. `Frames` lists each frame's own attributes, and `Regions` those
    of each ultrasound region.
    """
    with _StrictFile(io.FileIO(path)) as file, quietly("pydicom"):
        # What pydicom mends, such as a misspelt character set, changes no scan. Giving up on a sequence might.
        warnings.filterwarnings("error", "End of file reached", module="pydicom")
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
        [element] = read_dataset(file, implicit_vr, little_endian, bytelength=1, defer_size=0).values()
        header["PixelData"] = _stored_pixels(element, file.tell(), little_endian)
    if file.tell() > size:
        raise ValueError("the file ends inside an element")
    return header


def _stored_pixels(element: Any, end: int, little_endian: bool) -> StoredPixels:
    if element.tag != Tag("PixelData"):
        raise InputError("The pixels are floating-point numbers, as in a parametric map.", CONVERT)
    start = element.value_tell
    return StoredPixels(start, end - start, element.length == _UNDEFINED_LENGTH, little_endian, element.VR == "OW")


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
            found |= {_LISTS[keyword]: groups} if keyword in _LISTS else next(iter(groups), {})
        elif keyword in (*_INTEGERS, *_FLOATS, *_TABLES):
            dtype = np.dtype("f8" if keyword in _FLOATS else "u2").newbyteorder(
                "<" if element.is_little_endian else ">"
            )
            numbers = np.frombuffer(value, dtype)
            if keyword not in _TABLES and len(numbers) > 2:
                raise ValueError("a number has swallowed the elements after it")
            found[keyword] = numbers if keyword in _TABLES else numbers[0].item()
        elif text := (value.decode("latin-1") if element.is_raw else value).rstrip("\0 ").lstrip():
            found[keyword] = text
    return found
