"""Finding the damage that Pillow passes over: pixel data that is shorter or longer than its header declares."""

import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import Image

from segattn.errors import InputError
from segattn.io.formats._raster import require_length
from segattn.io.voxels import COPY_AGAIN

_PIECE_BYTES = 1 << 14
_PNG_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
# The first column and row of each pass of an interlaced PNG, and its steps along both.
_ADAM7 = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
_JPEG_END, _JPEG_ARITHMETIC = b"\xff\xd9", b"\xff\xcc"
_JPEG_PADDING_BYTES = 64
_JPEG_FILLER = bytes(range(37, 255, 7)) * 8


def require_whole_png(path: Path) -> None:
    """Verify the checksums, and count the bytes that the pixels inflate to."""
    pieces = _png_pieces(path)
    width, height, bits, colour_type, _, _, interlaced = struct.unpack(">IIBBBBB", next(pieces)[1][:13])
    bits *= _PNG_SAMPLES[colour_type]
    declared = 0
    for left, top, across, down in _ADAM7 if interlaced else [(0, 0, 1, 1)]:
        if columns := len(range(left, width, across)):
            declared += len(range(top, height, down)) * _png_row_bytes(columns, bits)
    inflater, found = zlib.decompressobj(), 0
    for kind, data in pieces:
        if kind == b"IDAT" and not inflater.eof:
            found += len(inflater.decompress(data))
        if found > declared + _PIECE_BYTES:
            break
    require_length(found, height, _png_row_bytes(width, bits), declared)


def _png_row_bytes(columns: int, bits: int) -> int:
    """A row begins with one byte that names its filter."""
    return 1 + (columns * bits + 7) // 8


def _png_pieces(path: Path) -> Iterator[tuple[bytes, bytes]]:
    """The content of each chunk in small pieces, each with the chunk's kind."""
    with path.open("rb") as file:

        def read(count: int) -> bytes:
            if len(data := file.read(count)) < count:
                raise InputError("The picture is truncated: it ends before its last chunk.", COPY_AGAIN)
            return data

        file.seek(8)
        while True:
            length, kind = struct.unpack(">I4s", read(8))
            if kind == b"IEND":
                return
            checksum = zlib.crc32(kind)
            for start in range(0, length, _PIECE_BYTES):
                piece = read(min(_PIECE_BYTES, length - start))
                checksum = zlib.crc32(piece, checksum)
                yield kind, piece
            if checksum != int.from_bytes(read(4)):
                raise InputError("The picture is damaged: it fails its checksum.", COPY_AGAIN)


def require_whole_jpeg(path: Path, header_end: int, decodes_the_same: Callable[[bytes], bool]) -> None:
    """Refuse a JPEG whose data ends before its last row, which the decoder would fill with grey.

    The decoder of a whole JPEG never looks past the data, so bytes that are added there change no pixel.
    """
    data = path.read_bytes()
    end = data.find(_JPEG_END, header_end)
    # Arithmetic coding leaves out its last zeros, so its decoder does look there.
    if end > 0 and _JPEG_ARITHMETIC in data[:header_end]:
        return
    if not decodes_the_same(data[: end if end > 0 else None].rstrip(b"\xff") + _JPEG_FILLER + _JPEG_END):
        raise InputError("The picture is truncated: its data ends before its last row.", COPY_AGAIN)


def require_no_spare_jpeg(path: Path, header_end: int, image: Any, decodes_the_same: Callable[[bytes], bool]) -> None:
    """Refuse a JPEG with about a row of blocks to spare, whose last bytes can be replaced without changing a pixel."""
    data = path.read_bytes()
    end = data.find(_JPEG_END, header_end)
    # The last bytes of a progressive JPEG only refine its pixels, and may well leave them as they are.
    if end < 0 or image.info.get("progressive") or _JPEG_ARITHMETIC in data[:header_end]:
        return
    end = len(data[:end].rstrip(b"\0\xff"))
    spare = max((end - header_end) // (max(image.size) // 8 + 2), _JPEG_PADDING_BYTES)
    if end - spare > header_end and decodes_the_same(data[: end - spare].rstrip(b"\xff") + _JPEG_FILLER + _JPEG_END):
        raise InputError("The picture holds more pixels than its header declares.", COPY_AGAIN)


def require_whole_gif(path: Path, image: Any) -> None:
    """Refuse a frame whose data would fill another row or column."""
    _, (left, top, right, bottom), offset, (bits, *_) = image.tile[0]
    width, height = right - left, bottom - top
    longer = (width * height + min(width, height), 1)
    with suppress(ValueError):
        Image.frombytes("L", longer, path.read_bytes()[offset:], "gif", bits, False, -1)
        raise InputError("The picture holds more pixels than its header declares.", COPY_AGAIN)


def require_whole_bmp(path: Path, image: Any) -> None:
    """Compare the rows of an uncompressed BMP with the length of its data."""
    decoder, _, offset, arguments = image.tile[0]
    if decoder != "raw":
        return
    row_bytes = arguments[1]
    declared = image.height * row_bytes
    with path.open("rb") as file:
        header_bytes, stated = struct.unpack("<14xI16xI", file.read(38).ljust(38))
    # A colour profile may follow the pixels. The oldest headers state no length, and others may state 0.
    stated = stated if header_bytes >= 40 else 0
    require_length(min(path.stat().st_size - offset, max(stated, declared)), image.height, row_bytes)
