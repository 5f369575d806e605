"""The few DICOM attributes that place a slice.

SimpleITK shows nothing inside sequences, where a multi-frame file keeps its positions, and it cannot open
objects without pixels. So the elements are walked here, and SimpleITK only decodes.
"""

import struct
from pathlib import Path
from typing import Any, BinaryIO

from segattn.errors import InputError
from segattn.io.voxels import COPY_AGAIN

Attributes = dict[str, Any]

_TEXTS = {
    0x0002_0002: "MediaStorageSOPClassUID",
    0x0002_0010: "TransferSyntaxUID",
    0x0008_0008: "ImageType",
    0x0008_0060: "Modality",
    0x0018_0050: "SliceThickness",
    0x0018_1164: "ImagerPixelSpacing",
    0x0020_000E: "SeriesInstanceUID",
    0x0020_0011: "SeriesNumber",
    0x0020_0032: "ImagePositionPatient",
    0x0020_0037: "ImageOrientationPatient",
    0x0028_0008: "NumberOfFrames",
    0x0028_0030: "PixelSpacing",
    0x0028_1052: "RescaleIntercept",
    0x0028_1053: "RescaleSlope",
}
_SHORTS = {0x0028_0002: "SamplesPerPixel", 0x0028_0010: "Rows", 0x0028_0011: "Columns"}
_SHARED_GROUPS, _PER_FRAME_GROUPS = 0x5200_9229, 0x5200_9230
# The groups for position, orientation, pixel measures and rescaling, whose attributes join their parent's.
_MERGED = {_SHARED_GROUPS, 0x0020_9113, 0x0020_9116, 0x0028_9110, 0x0028_9145}
_PIXEL_DATA = {0x7FE0_0008, 0x7FE0_0009, 0x7FE0_0010}
_ITEM_END, _SEQUENCE_END = 0xFFFE_E00D, 0xFFFE_E0DD
_UNDEFINED = 0xFFFF_FFFF
_LONG_VRS = {b"OB", b"OD", b"OF", b"OL", b"OV", b"OW", b"SQ", b"SV", b"UC", b"UN", b"UR", b"UT", b"UV"}
_BIG_ENDIAN, _DEFLATED = "1.2.840.10008.1.2.2", "1.2.840.10008.1.2.1.99"


def read_header(path: Path) -> Attributes:
    """Attributes by keyword, as text or integers.

    `PixelData` is true if the pixels are there, and `Frames` lists each frame's own attributes, if any.
    """
    with path.open("rb") as file:
        walker = _Walker(file, path)
        if file.read(132)[128:] != b"DICM":
            file.seek(0)
        meta = walker.attributes(walker.size, explicit=True, group=2)
        if meta.get("TransferSyntaxUID") == _DEFLATED:
            raise InputError("The file is deflated DICOM.", "Convert the series to NIfTI with dcm2niix.", path)
        walker.order = ">" if meta.get("TransferSyntaxUID") == _BIG_ENDIAN else "<"
        # The first element says whether value representations are spelled out; a file may have no meta group.
        start = walker.take(6)
        file.seek(-6, 1)
        return meta | walker.attributes(walker.size, explicit=start[4:].isalpha(), top=True)


class _Walker:
    def __init__(self, file: BinaryIO, path: Path) -> None:
        self.file, self.path, self.size, self.order = file, path, path.stat().st_size, "<"

    def attributes(self, end: int, *, explicit: bool, top: bool = False, group: int | None = None) -> Attributes:
        """The attributes from here to the byte `end`, to an item's delimiter, or to the end of `group`."""
        found: Attributes = {}
        while self.file.tell() < end:
            tag = self._tag()
            if group is not None and tag >> 16 != group:
                self.file.seek(-4, 1)
                break
            vr = self.take(2) if explicit and tag != _ITEM_END else None
            if vr in _LONG_VRS:
                self.take(2)
            (length,) = self._unpack("I" if vr is None or vr in _LONG_VRS else "H")
            if tag == _ITEM_END:
                break
            if tag in _PIXEL_DATA:
                self._skip_pixels(length)
                found["PixelData"] = True
                # Padding or junk may follow a file's pixels. An icon's pixels, in an item, come before them.
                if top:
                    break
            elif length == _UNDEFINED or tag in _MERGED or tag == _PER_FRAME_GROUPS:
                items = self._items(length, explicit=explicit and vr != b"UN")
                if tag == _PER_FRAME_GROUPS:
                    found["Frames"] = items
                elif tag in _MERGED and items:
                    found |= items[0]
            elif tag in _TEXTS:
                if text := self.take(length).decode("latin-1").strip("\0 "):
                    found[_TEXTS[tag]] = text
            elif tag in _SHORTS and length == 2:
                (found[_SHORTS[tag]],) = self._unpack("H")
            else:
                self.file.seek(self._end_of(length))
        return found

    def take(self, count: int) -> bytes:
        self._end_of(count)
        return self.file.read(count)

    def _items(self, length: int, *, explicit: bool) -> list[Attributes]:
        items, end = [], self._end_of(length)
        while self.file.tell() < end:
            tag, (length,) = self._tag(), self._unpack("I")
            if tag == _SEQUENCE_END:
                break
            items.append(self.attributes(self._end_of(length), explicit=explicit))
        return items

    def _skip_pixels(self, length: int) -> None:
        if length != _UNDEFINED:
            self.file.seek(self._end_of(length))
            return
        while self._tag() != _SEQUENCE_END:
            self.file.seek(self._end_of(*self._unpack("I")))
        self.take(4)

    def _end_of(self, length: int) -> int:
        """Where a value that begins here ends. One of undefined length ends at its delimiter."""
        if length == _UNDEFINED:
            return self.size + 1
        if self.file.tell() + length > self.size:
            raise InputError("The file is truncated, or is not DICOM.", COPY_AGAIN, self.path)
        return self.file.tell() + length

    def _tag(self) -> int:
        group, element = self._unpack("HH")
        return group << 16 | element

    def _unpack(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(self.order + layout, self.take(struct.calcsize(self.order + layout)))
