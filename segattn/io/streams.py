"""The bytes of a plain or compressed file, never inflated further than a reader asks."""

import io
from pathlib import Path
from typing import Any

from isal import isal_zlib

_GZIP_MAGIC = b"\x1f\x8b\x08"
_ZLIB_OR_GZIP = 32 + isal_zlib.MAX_WBITS
_CHUNK_BYTES = 1 << 16
# Other threads run while a piece is inflated, and getting the turn back from them is slow. So the pieces are large.
_PACKED_BYTES = 1 << 20


def is_gzipped(path: Path) -> bool:
    """Whether a file begins as gzip does. Its name does not tell, since browsers and users rename files."""
    with path.open("rb") as file:
        return file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC


def open_stream(path: Path, start: int = 0, *, compressed: bool) -> io.BufferedReader:
    """A file from the byte `start` on. A checksum is verified when the stream is read to its end."""
    file = path.open("rb")
    file.seek(start)
    return io.BufferedReader(_Inflated(file)) if compressed else file


def skip(stream: io.BufferedReader, count: int) -> int:
    """Pass over up to `count` bytes without holding them, and return how many there were."""
    left = count
    while left and (chunk := stream.read(min(left, _CHUNK_BYTES))):
        left -= len(chunk)
    return count - left


class _Inflated(io.RawIOBase):
    """A zlib stream or a row of gzip members. Unlike `gzip.open`, it lets padding such as a line end follow."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file = file
        self._inflater = isal_zlib.decompressobj(_ZLIB_OR_GZIP)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data and (not self._inflater.eof or self._begin_next_member()):
            packed = self._inflater.unconsumed_tail or self._file.read(_PACKED_BYTES)
            data = self._inflater.decompress(packed, len(buffer))
            if not (packed or data or self._inflater.eof):
                raise EOFError("it ends inside its compressed data")
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()

    def _begin_next_member(self) -> bool:
        here = self._file.tell()
        end = self._file.seek(here - len(self._inflater.unused_data))
        following = self._file.read(_CHUNK_BYTES)
        if following.startswith(_GZIP_MAGIC):
            self._file.seek(end)
            self._inflater = isal_zlib.decompressobj(_ZLIB_OR_GZIP)
            return True
        if len(following) == _CHUNK_BYTES:
            raise ValueError("other data follows its compressed data")
        self._file.seek(here)
        return False
