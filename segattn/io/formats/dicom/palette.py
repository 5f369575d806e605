"""DICOM's PALETTE COLOR, in which each pixel is an index into three tables."""

from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.pixels import apply_color_lut
from pydicom.uid import ExplicitVRLittleEndian

from segattn.errors import InputError
from segattn.io.formats.dicom.header import COLOURS, Attributes
from segattn.io.voxels import COPY_AGAIN


def coloured(file: Path, indices: np.ndarray, header: Attributes) -> np.ndarray:
    """The colours (3, ...) of the indices, at 8 bits like those of an RGB picture."""
    try:
        entries, first, bits = (int(word) for word in header["RedPaletteColorLookupTableDescriptor"])
        if bits not in (8, 16):
            raise ValueError("an entry has neither 8 nor 16 bits")
        tables = _tables(header, entries or 1 << 16)
    except Exception as error:  # On a damaged table pydicom raises errors of many types.
        raise InputError(
            "The pixels are indices into a palette that is missing or damaged.", COPY_AGAIN, file
        ) from error
    if indices.dtype.kind == "i":
        first = int(np.uint16(first).astype(np.int16))
    # Some writers put colours of 8 bits into entries of 16.
    tables = (tables >> 8 if tables.max() > 255 else tables).astype(np.uint8)
    return tables.take(indices.astype(np.int32) - first, axis=1, mode="clip")


def _tables(header: Attributes, entries: int) -> np.ndarray:
    """The tables (3, entries)."""
    if "RedPaletteColorLookupTableData" not in header:
        return _unpack_segments(header, entries)
    tables = np.array([header[f"{colour}PaletteColorLookupTableData"] for colour in COLOURS], "<u2")
    if tables.shape[1] == entries:
        return tables
    if tables.shape[1] == (entries + 1) // 2:
        return tables.view(np.uint8)[:, :entries]
    raise ValueError("a table has another length than its descriptor gives")


def _unpack_segments(header: Attributes, entries: int) -> np.ndarray:
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    bits = int(header["RedPaletteColorLookupTableDescriptor"][2])
    dataset.add_new("RedPaletteColorLookupTableDescriptor", "US", [entries % (1 << 16), 0, bits])
    for colour in COLOURS:
        keyword = f"Segmented{colour}PaletteColorLookupTableData"
        dataset.add_new(keyword, "OW", header[keyword].astype("<u2").tobytes())
    return apply_color_lut(np.arange(entries), dataset).T
