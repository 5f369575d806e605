"""Checking compressed DICOM frames against their header. A decoder trusts the header, and may overrun its memory."""

import struct
from pathlib import Path

from segattn.errors import InputError
from segattn.io.voxels import COPY_AGAIN, too_few_voxels, too_many_voxels
from segattn.volumes.geometry import Shape

_ITEM, _END_OF_ITEMS = b"\xfe\xff\x00\xe0", b"\xfe\xff\xdd\xe0\0\0\0\0"
_JPEG, _JPEG_2000, _JP2_BOX = b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  "
# The markers that begin a frame of JPEG or JPEG-LS.
_START_OF_FRAME = {*range(0xC0, 0xD0), 0xF7} - {0xC4, 0xC8, 0xCC}
_RLE_HEADER = struct.Struct("<16I")


def require_frames(file: Path, data: bytes, shape: Shape, bits: int, *, is_rle: bool) -> None:
    """Refuse encapsulated pixels that are not the frames of `shape`, which is (samples, columns, rows, frames)."""
    fragments = _fragments(file, data)
    # A JPEG frame may go on in further fragments.
    frames = [one for one in fragments if is_rle or one.startswith((_JPEG, _JPEG_2000, _JP2_BOX))]
    if len(frames) != shape[3]:
        raise (too_few_voxels if len(frames) < shape[3] else too_many_voxels)(shape[1:], file)
    try:
        if is_rle:
            fits = _rle_fits(frames[0], shape, bits)
        else:
            fits = all(size[:3] == shape[:3] and size[3] <= bits for size in map(_jpeg_size, frames))
    except (struct.error, ValueError):
        fits = False
    if not fits:
        raise InputError("The compressed pixels do not have the size that the header declares.", COPY_AGAIN, file)


def _fragments(file: Path, data: bytes) -> list[bytes]:
    """The items after the first, which is a table of offsets."""
    items, at = [], 0
    while data.startswith(_ITEM, at):
        length = int.from_bytes(data[at + 4 : at + 8], "little")
        items.append(data[at + 8 : at + 8 + length])
        at += 8 + length
    if data[at:] != _END_OF_ITEMS:
        raise InputError("The compressed pixels are damaged or truncated.", COPY_AGAIN, file)
    return items[1:]


def _jpeg_size(frame: bytes) -> tuple[int, int, int, int]:
    """Samples, columns, rows and bits, as a frame of JPEG, JPEG-LS or JPEG 2000 itself gives them."""
    if not frame.startswith(_JPEG):
        right, bottom, left, top, samples, depth = struct.unpack_from(">8x4I16xHB", frame, frame.index(_JPEG_2000))
        return samples, right - left, bottom - top, (depth & 0x7F) + 1
    at = 2
    while (marker := struct.unpack_from(">xBH", frame, at))[0] not in _START_OF_FRAME:
        at += 1 if marker[0] == 0xFF else 2 + marker[1]  # 0xFF is a fill byte.
    bits, rows, columns, samples = struct.unpack_from(">4xBHHB", frame, at)
    return samples, columns, rows, bits


def _rle_fits(frame: bytes, shape: Shape, bits: int) -> bool:
    """Whether a frame has a segment for each byte of a pixel, and the first unpacks to one byte for each pixel."""
    segments, at, following, *_ = _RLE_HEADER.unpack_from(frame)
    end = min(following, len(frame)) if segments > 1 else len(frame)
    unpacked = 0
    while at < end - 1:
        code = frame[at]
        unpacked += code + 1 if code < 128 else 257 - code if code > 128 else 0
        at += code + 2 if code < 128 else 2 if code > 128 else 1
    return segments == shape[0] * bits // 8 and 0 <= unpacked - shape[1] * shape[2] <= 1
