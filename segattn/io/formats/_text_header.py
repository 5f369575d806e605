"""The text headers of NRRD and MetaImage, and the checks on their data that SimpleITK leaves out."""

import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from segattn.errors import InputError
from segattn.io.voxels import COPY_AGAIN

_MAX_HEADER_BYTES = 16 << 20
_CHUNK_BYTES = 1 << 14
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS


class TextHeader(NamedTuple):
    """The fields of a header, and the file and the byte at which its voxels begin."""

    fields: dict[str, str]
    data_path: Path
    data_offset: int

    def inflated_bytes(self) -> int:
        """Decompress the data to its checksum, and return its length."""
        inflater = zlib.decompressobj(_ZLIB_OR_GZIP)
        count = 0
        with self.data_path.open("rb") as file:
            file.seek(self.data_offset)
            while not inflater.eof:
                chunk = file.read(_CHUNK_BYTES)
                if not chunk:
                    raise InputError("The file is truncated.", COPY_AGAIN, self.data_path)
                count += len(inflater.decompress(chunk))
        return count


def header_lines(file: BinaryIO) -> Iterator[str]:
    while file.tell() < _MAX_HEADER_BYTES and (line := file.readline(_MAX_HEADER_BYTES)):
        yield line.decode(errors="surrogateescape").rstrip("\r\n")


def detached_file(header_path: Path, name: str) -> Path:
    if name.split()[:1] == ["LIST"] or ("%" in name and " " in name):
        raise InputError("The voxels are spread over several data files.", "Save the scan as one file.")
    path = header_path.parent / name
    if not path.is_file():
        raise InputError(f"The data file {name} is missing.", "Keep it beside its header.")
    return path


def header_and_data(path: Path, read_header: Callable[[Path], TextHeader]) -> list[Path]:
    """A header's file, and its data file if it has one. A header that cannot be read is for the reader to refuse."""
    try:
        return list(dict.fromkeys([path, read_header(path).data_path]))
    except (InputError, OSError, ValueError):
        return [path]
