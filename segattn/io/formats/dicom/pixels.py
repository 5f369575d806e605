"""The pixels of one DICOM file, checked against the size that its header declares.

Plain grey pixels are read here. SimpleITK decodes the others, from a copy that holds only the pixels and their
checked description: other attributes, such as a slice spacing of zero, make it refuse a file or end the process.
"""

import math
import struct
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pydicom
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRBigEndian, ExplicitVRLittleEndian, RLELossless, SecondaryCaptureImageStorage

from segattn.errors import InputError
from segattn.io import itk
from segattn.io.formats.dicom.compressed import require_frames
from segattn.io.formats.dicom.header import CONVERT, PALETTE, Attributes, StoredPixels
from segattn.io.formats.dicom.palette import coloured
from segattn.io.voxels import COPY_AGAIN, is_padding, too_few_voxels, too_many_voxels
from segattn.volumes.geometry import Shape

_COLOURS = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_PARTIAL_422", "YBR_PARTIAL_420", "YBR_ICT", "YBR_RCT")
_SAMPLES = dict.fromkeys(("MONOCHROME1", "MONOCHROME2", PALETTE), 1) | dict.fromkeys(_COLOURS, 3)
# GE's own transfer syntax has little-endian attributes and big-endian pixels.
_GE_SYNTAX = "1.2.840.113619.5.2"


def read_pixels(file: Path, header: Attributes, frames: int) -> np.ndarray:
    """The values (channels, columns, rows, frames) before any rescaling. A palette's indices become colours."""
    description = _description(file, header, frames)
    shape = (description["SamplesPerPixel"], header["Columns"], header["Rows"], frames)
    stored: StoredPixels = header["PixelData"]
    with file.open("rb") as stream:
        stream.seek(stored.start)
        data = stream.read(stored.length)
    syntax = header.get("TransferSyntaxUID", "")
    if stored.encapsulated:
        require_frames(file, data, shape, description["BitsAllocated"], is_rle=syntax == RLELossless)
    else:
        _require_length(file, len(data), shape, description)
        syntax = ExplicitVRLittleEndian if stored.little_endian and syntax != _GE_SYNTAX else ExplicitVRBigEndian
    kind, bits = description["PhotometricInterpretation"], description["BitsAllocated"]
    # GDCM cannot invert 12 signed bits, and gives leftover memory for 32. It knows the precision of compressed data.
    invert = kind == "MONOCHROME1" and bits in ((32,) if stored.encapsulated else (8, 16, 32))
    if invert:
        kind = description["PhotometricInterpretation"] = "MONOCHROME2"
    if kind == "MONOCHROME2" and bits % 8 == 0 and syntax == ExplicitVRLittleEndian and not stored.encapsulated:
        pixels = _grey(data, shape, description)
    else:
        pixels = _decode(file, data, stored, syntax, description)
    if pixels.shape != shape:
        raise InputError("The pixels do not have the size that the header declares.", CONVERT, file)
    if invert:
        return ~pixels if description["PixelRepresentation"] else (2 ** description["BitsStored"] - 1) - pixels
    return coloured(file, pixels[0], header) if header.get("PhotometricInterpretation") == PALETTE else pixels


def _description(file: Path, header: Attributes, frames: int) -> Attributes:
    """The attributes that say how the pixels are stored. A palette's indices count as grey."""
    samples, bits = header.get("SamplesPerPixel", 1), header.get("BitsAllocated", 0)
    usual = "" if "RedPaletteColorLookupTableDescriptor" in header else "MONOCHROME2" if samples == 1 else "RGB"
    kind = header.get("PhotometricInterpretation", usual)
    used, signed = header.get("BitsStored") or bits, header.get("PixelRepresentation", 0)
    planar = header.get("PlanarConfiguration", 0) if samples > 1 else 0
    if _SAMPLES.get(kind) != samples or bits not in (1, 8, 12, 16, 32) or used > bits or max(signed, planar) > 1:
        cause = f"The header is damaged, or its pixels are of a rare kind: {samples} × {used} of {bits} bits, {kind!r}."
        raise InputError(cause, COPY_AGAIN, file)
    return {
        "SamplesPerPixel": samples,
        "PhotometricInterpretation": "MONOCHROME2" if kind == PALETTE else kind,
        "PlanarConfiguration": planar,
        "NumberOfFrames": frames,
        "Rows": header["Rows"],
        "Columns": header["Columns"],
        "BitsAllocated": bits,
        "BitsStored": used,
        "HighBit": high if used <= (high := header.get("HighBit", 0)) < bits else used - 1,
        "PixelRepresentation": signed,
    }


def _require_length(file: Path, held: int, shape: Shape, description: Attributes) -> None:
    """Refuse uncompressed pixels that are too few, or are followed by more than padding."""
    samples = 2 if description["PhotometricInterpretation"].endswith("_422") else shape[0]
    declared = -(-samples * shape[1] * shape[2] * shape[3] * description["BitsAllocated"] // 8)
    if held < declared:
        raise too_few_voxels(shape[1:], file)
    if not is_padding(held - declared, shape, declared):
        raise too_many_voxels(shape[1:], file)


def _grey(data: bytes, shape: Shape, description: Attributes) -> np.ndarray:
    bits, used = description["BitsAllocated"], description["BitsStored"]
    dtype = f"<{'i' if description['PixelRepresentation'] else 'u'}{bits // 8}"
    words = np.frombuffer(data, dtype, math.prod(shape)).reshape(shape, order="F")
    # The bits on either side of those in use may hold an overlay. Shifting them out also extends the sign.
    return (words << (bits - 1 - description["HighBit"])) >> (bits - used)


def _decode(file: Path, data: bytes, stored: StoredPixels, syntax: str, description: Attributes) -> np.ndarray:
    if stored.encapsulated and not (
        syntax in pydicom.uid.AllTransferSyntaxes and pydicom.uid.UID(syntax).is_compressed
    ):
        raise InputError(f"The pixels are compressed in an unknown way ({syntax[:64]!r}).", CONVERT, file)
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = SecondaryCaptureImageStorage, "2.25.1"
    for keyword, value in description.items():
        setattr(dataset, keyword, value)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.UID(syntax)
    data += bytes(len(data) % 2)
    in_words = not stored.encapsulated and (stored.in_words or description["BitsAllocated"] > 8)
    layout = ">HH2s2xI" if syntax == ExplicitVRBigEndian else "<HH2s2xI"
    head = struct.pack(
        layout, 0x7FE0, 0x10, b"OW" if in_words else b"OB", 0xFFFFFFFF if stored.encapsulated else len(data)
    )
    try:
        with TemporaryDirectory() as folder:
            copy = Path(folder, "pixels.dcm")
            with copy.open("wb") as stream:
                dataset.save_as(stream, enforce_file_format=True)
                stream.writelines([head, data])
            return itk.voxels_of(itk.load(copy, "GDCMImageIO", file))
    except OSError as error:
        cause = f"Decoding the pixels needs a temporary file, which cannot be written: {error.strerror}."
        raise InputError(cause, "Free some disk space, or set TMPDIR to another folder.", file) from error
