"""Decoding one page of a TIFF, whose directory tifffile has read.

tifffile needs the large imagecodecs package for LZW, JPEG and odd bit depths, and it pads or trims data of the wrong
length. The strips are therefore put together here, and Pillow's libtiff decodes what Python cannot.
"""

import io
import lzma
import struct
import zlib
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, TiffImagePlugin
from tifffile import COMPRESSION, PHOTOMETRIC, PREDICTOR, TIFF

from segattn.errors import InputError
from segattn.io.formats._pillow import as_array
from segattn.io.formats._raster import ORIENTATION_TAG, require_length, upright
from segattn.io.library_warnings import quietly
from segattn.io.voxels import COPY_AGAIN
from segattn.runtime.limits import require_voxels

_DEFLATE = (COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE)
# These compress plain bytes, whatever the samples are. All but the first two may come with a predictor.
_OF_BYTES = (COMPRESSION.NONE, COMPRESSION.PACKBITS, *_DEFLATE, COMPRESSION.LZW, COMPRESSION.LZMA, COMPRESSION.ZSTD)
_PLAIN_COLOURS = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_FIRST_BYTES = {COMPRESSION.LZW: b"\x80\0", COMPRESSION.JPEG: b"\xff", COMPRESSION.ZSTD: b"\x28"}
_FAX = (COMPRESSION.CCITTRLE, COMPRESSION.CCITTFAX3, COMPRESSION.CCITTFAX4)
_HEADER_BYTES = 8
_SPARE_BYTES = 16
_SAVE_PLAINLY = "Save it as a grey or RGB TIFF, with LZW, Deflate or no compression."


def decode_page(page: Any) -> np.ndarray:
    """The stored samples (rows, columns, samples). Colours in another space than RGB are converted to it."""
    if page.dtype is None or page.dtype.kind == "c" or not isinstance(page.bitspersample, int) or page.imagedepth > 1:
        raise InputError("The TIFF is damaged, or has a kind of pixel that segattn does not read.", _SAVE_PLAINLY)
    ends = [offset + count for offset, count in zip(page.dataoffsets, page.databytecounts, strict=True)]
    if max(ends) > page.parent.filehandle.size:
        raise InputError("The file is truncated: it ends before its last pixel.", COPY_AGAIN)
    _require_pixel_data(page)
    if page.compression in _OF_BYTES and page.photometric in _PLAIN_COLOURS:
        return _from_blocks(page)
    return _by_pillow(page)


def _require_pixel_data(page: Any) -> None:
    """Refuse data that begins inside the header, or cannot be of its compression. libtiff would print about that."""
    file, layout, start = page.parent.filehandle, page.parent.tiff, page.dataoffsets[0]
    taken = [(0, _HEADER_BYTES), (page.offset, len(page.tags) * layout.tagsize)]
    file.seek(start)
    first_byte = file.read(1).translate(_REVERSED_BITS if page.fillorder == 2 else None)
    if (
        any(first <= start < first + length for first, length in taken)
        or first_byte not in _FIRST_BYTES.get(page.compression, first_byte)
        or (page.compression in _FAX and page.bitspersample != 1)
    ):
        raise InputError("The TIFF is damaged: its pixels are not where or what its header says.", COPY_AGAIN)


def _from_blocks(page: Any) -> np.ndarray:
    """Put a page together from its strips or tiles."""
    planes, _, height, width, samples = page.shaped
    rows, columns = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip or height, width)
    require_voxels((columns, rows, samples), None)
    tops, lefts = range(0, height, rows), range(0, width, columns)
    if len(page.tags.valueof(324) or page.tags.valueof(273)) != planes * len(tops) * len(lefts):
        raise InputError("The TIFF has more or fewer strips or tiles than its size calls for.", COPY_AGAIN)
    row_bytes = (columns * samples * page.bitspersample + 7) // 8
    pixels = np.empty((height, width, planes, samples), np.uint8 if page.dtype == bool else page.dtype)
    file = page.parent.filehandle
    places = product(range(planes), tops, lefts)
    for (plane, top, left), offset, count in zip(places, page.dataoffsets, page.databytecounts, strict=True):
        target = pixels[top : top + rows, left : left + columns, plane]
        file.seek(offset)
        data = _decompressed(file.read(count), page, len(target), rows, row_bytes)
        # The last strip may be stored at the full height of the others.
        require_length(len(data), rows if len(data) >= rows * row_bytes else len(target), row_bytes)
        block = np.frombuffer(data, np.uint8, len(target) * row_bytes).reshape(-1, row_bytes)
        target[:] = _samples(block, page, columns, samples)[:, : target.shape[1]]
    return pixels.reshape(height, width, -1)


def _decompressed(data: bytes, page: Any, rows: int, most_rows: int, row_bytes: int) -> bytes:
    if page.fillorder == 2:
        data = data.translate(_REVERSED_BITS)
    most = most_rows * row_bytes + _SPARE_BYTES
    if page.compression == COMPRESSION.NONE:
        return data
    if page.compression in _DEFLATE:
        return zlib.decompressobj().decompress(data, most)
    if page.compression == COMPRESSION.LZMA:
        return lzma.LZMADecompressor().decompress(data, most)
    if page.compression == COMPRESSION.PACKBITS:
        return bytes(TIFF.DECOMPRESSORS[page.compression](data))
    # As the only strip of a grey TIFF, the bytes come back as they are, even from samples that Pillow does not know.
    tags = {256: row_bytes, 257: rows, 258: 8, 259: page.compression, 262: 1, 273: 8, 278: rows, 279: len(data)}
    entries = b"".join(struct.pack("<HHII", code, 4, 1, value) for code, value in tags.items())
    strip = struct.pack("<4sI", b"II*\0", 8 + len(data)) + data + struct.pack("<H", len(tags)) + entries + bytes(4)
    return _loaded(TiffImagePlugin.TiffImageFile(io.BytesIO(strip)), (row_bytes, rows)).tobytes()


def _samples(block: np.ndarray, page: Any, columns: int, samples: int) -> np.ndarray:
    """The samples (rows, columns, samples) in rows of bytes."""
    rows, bits, size = len(block), page.bitspersample, page.dtype.itemsize
    if bits != 8 * size:
        if page.dtype.kind not in "bu":
            raise InputError(f"The TIFF has signed or floating-point samples of {bits} bits.", _SAVE_PLAINLY)
        digits = np.unpackbits(block, axis=1, count=columns * samples * bits).reshape(rows, columns, samples, bits)
        return digits @ (2 ** np.arange(bits)[::-1]).astype(f"u{size}")
    predictor = page.predictor if page.compression in _OF_BYTES[2:] else PREDICTOR.NONE
    if predictor == PREDICTOR.FLOATINGPOINT:
        # A row holds the differences of all its highest bytes, then those of the next highest, and so on.
        planes = block.reshape(rows, -1, samples).cumsum(axis=1, dtype=np.uint8).reshape(rows, size, -1)
        return planes.swapaxes(1, 2).copy().view(page.dtype.newbyteorder(">")).reshape(rows, columns, samples)
    words = block.view(f"{page.parent.byteorder}u{size}").reshape(rows, columns, samples)
    if predictor == PREDICTOR.HORIZONTAL:
        words = words.cumsum(axis=1, dtype=f"u{size}")
    elif predictor != PREDICTOR.NONE:
        raise InputError(f"The TIFF has the unknown predictor {int(predictor)}.", _SAVE_PLAINLY)
    return words.astype(f"u{size}", copy=False).view(page.dtype)


def _by_pillow(page: Any) -> np.ndarray:
    if page.compression not in TiffImagePlugin.COMPRESSION_INFO:
        name = getattr(page.compression, "name", page.compression)
        raise InputError(f"The TIFF has the compression {name}, which segattn does not read.", _SAVE_PLAINLY)
    with Path(page.parent.filehandle.path).open("rb") as file, quietly("PIL"):
        image = TiffImagePlugin.TiffImageFile(file)
        image.seek(page.index)
        image = _loaded(image, (page.imagewidth, page.imagelength))
        pixels = as_array(image.convert("RGB") if image.mode in ("CMYK", "YCbCr") else image)
    # Pillow has inverted and turned the page. That is undone here, so that all pages go the same way afterwards.
    if page.photometric == PHOTOMETRIC.MINISWHITE and image.mode in ("1", "L"):
        pixels = (1 if image.mode == "1" else 255) - pixels
    orientation = page.tags.valueof(ORIENTATION_TAG, 1)
    return upright(pixels, {6: 8, 8: 6}.get(orientation, orientation))


def _loaded(image: Any, size: tuple[int, int]) -> Any:
    # Pillow applies its own limit on pixels only where it sets the memory aside itself.
    image.im = Image.new(image.mode, size).im
    image.load()
    return image
