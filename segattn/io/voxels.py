"""Reading the block of voxels that a header declares, and refusing a file that holds fewer or more."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from segattn.errors import InputError, warn
from segattn.io.streams import open_stream, skip
from segattn.runtime.limits import MAX_HEADER_BYTES, require_voxels

COPY_AGAIN = "Copy or export the scan again."
# An offset that puts the voxels last in their file, whatever comes before them.
AT_END = -1
_CHUNK_VOXELS, _MOST_CHUNKS = 1 << 18, 32
_BEST_DEFLATE_RATIO = 1032
_LEAST_PADDING, _MOST_PADDING = 8, 4096
_MOST_CHARACTERS_A_NUMBER = 64


@dataclass(frozen=True)
class Block:
    """Voxels as a header declares them. The first axis runs fastest.

    Attributes:
        path: The file that holds them.
        shape: The length of each axis.
        dtype: Their type and byte order.
        compressed: Whether the file is compressed, from `start` on.
        start: The byte of the file at which the data begins.
        offset: How many bytes of that data, once inflated, come before the voxels; or `AT_END`.
    """

    path: Path
    shape: Sequence[int]
    dtype: np.dtype
    compressed: bool = False
    start: int = 0
    offset: int = 0

    def __post_init__(self) -> None:
        require_shape(self.shape)
        if self.offset < AT_END or (self.compressed and self.offset > MAX_HEADER_BYTES):
            raise InputError(f"The header is damaged: it puts the voxels at byte {self.offset:,}.", COPY_AGAIN)

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.count * self.dtype.itemsize

    def read(self, slope: float | None = 1, intercept: float | None = 0) -> np.ndarray:
        """The voxels in native byte order, as float32 if a slope or an intercept changes them."""
        voxels, rest = self._read(slope or 1, intercept or 0, _MOST_PADDING)
        if not is_padding(len(rest), self.shape, self.nbytes):
            raise too_many_voxels(self.shape, self.path)
        return voxels

    def read_with_trailer(self, is_trailer: Callable[[bytes], bool]) -> tuple[np.ndarray, bytes]:
        """The voxels and the bytes after them, for a format in which more than padding may follow."""
        voxels, rest = self._read(1, 0, MAX_HEADER_BYTES)
        if not (is_padding(len(rest), self.shape, self.nbytes) or is_trailer(rest)):
            raise too_many_voxels(self.shape, self.path)
        return voxels, rest

    def read_text(self, *, hexadecimal: bool = False) -> np.ndarray:
        """The voxels, where they are written out as numbers or as the hexadecimal digits of their bytes."""
        offset = max(self.offset, 0)
        self._require_room(offset + self.count)
        if self.path.stat().st_size - self.start - offset > self.count * _MOST_CHARACTERS_A_NUMBER + _MOST_PADDING:
            raise too_many_voxels(self.shape, self.path)
        with open_stream(self.path, self.start + offset, compressed=False) as stream:
            text = stream.read().decode("ascii").translate(str.maketrans("\r\n,\0", "    "))
        native = self.dtype.newbyteorder("=")
        if hexadecimal:
            voxels = np.frombuffer(bytes.fromhex("".join(text.split())), self.dtype).astype(native)
        else:
            voxels = np.loadtxt([text], native, comments=None, ndmin=1) if text.strip() else np.empty(0)
        if len(voxels) != self.count:
            raise (too_few_voxels if len(voxels) < self.count else too_many_voxels)(self.shape, self.path)
        return voxels.reshape(self.shape, order="F")

    def _read(self, slope: float, intercept: float, most_after: int) -> tuple[np.ndarray, bytes]:
        offset = self._offset_from_end() if self.offset == AT_END else self.offset
        self._require_room(offset + self.nbytes)
        scaled = (slope, intercept) != (1, 0) and self.dtype.kind in "iuf"
        voxels = np.empty(self.count, np.float32 if scaled else self.dtype.newbyteorder("="))
        with open_stream(self.path, self.start, compressed=self.compressed) as stream:
            skip(stream, offset)
            # Chunks keep decompression, byte swapping and scaling from each needing a copy of the whole scan.
            chunk = max(_CHUNK_VOXELS, self.count // _MOST_CHUNKS)
            for first in range(0, self.count, chunk):
                target = voxels[first : first + chunk]
                data = stream.read(len(target) * self.dtype.itemsize)
                if len(data) < len(target) * self.dtype.itemsize:
                    raise too_few_voxels(self.shape, self.path)
                stored = np.frombuffer(data, self.dtype)
                target[:] = stored * np.float64(slope) + intercept if scaled else stored
            rest = stream.read(most_after + 1)
        if len(rest) > most_after:
            raise too_many_voxels(self.shape, self.path)
        return voxels.reshape(self.shape, order="F"), rest

    def _require_room(self, declared: int) -> None:
        """Refuse a header that promises more than its file can hold, before memory is set aside for it."""
        if declared > (self.path.stat().st_size - self.start) * (_BEST_DEFLATE_RATIO if self.compressed else 1):
            raise too_few_voxels(self.shape, self.path)

    def _offset_from_end(self) -> int:
        if not self.compressed:
            return max(self.path.stat().st_size - self.start - self.nbytes, 0)
        with open_stream(self.path, self.start, compressed=True) as stream:
            return max(skip(stream, self.nbytes + MAX_HEADER_BYTES) - self.nbytes, 0)


def require_shape(shape: Sequence[int]) -> None:
    if not shape or min(shape) < 1:
        raise InputError(f"The header declares the shape {tuple(shape)}, with no voxels.", COPY_AGAIN)
    require_voxels(shape, None)


def is_padding(surplus: int, shape: Sequence[int], nbytes: int) -> bool:
    """Whether the bytes past the last voxel are few, and too few to lengthen any axis by one."""
    return surplus <= _LEAST_PADDING or (surplus <= _MOST_PADDING and surplus < nbytes // max(shape))


def too_few_voxels(shape: Sequence[int], file: Path) -> InputError:
    cause = f"The file is truncated, or its header is wrong: it holds fewer than the {_times(shape)} voxels declared."
    return InputError(cause, COPY_AGAIN, file)


def too_many_voxels(shape: Sequence[int], file: Path) -> InputError:
    cause = f"The file is damaged: it holds more than the {_times(shape)} voxels that its header declares."
    return InputError(cause, COPY_AGAIN, file)


def _times(shape: Sequence[int]) -> str:
    return " × ".join(str(size) for size in shape if size > 1) or "1"


def channels_first(array: np.ndarray) -> np.ndarray:
    """An array (i[, j[, k[, ...]]]) as (channels, i, j, k): colours and axes past the third are channels."""
    array = array.reshape(array.shape + (1,) * (3 - array.ndim))
    if array.dtype.names:
        array = np.stack([array[colour] for colour in array.dtype.names], axis=-1)
    if array.dtype.kind not in "biuf":
        raise InputError(f"The voxels are of type {array.dtype.name}, not real numbers.", "Export their magnitude.")
    if sum(size > 1 for size in array.shape[3:]) > 1:
        warn(
            f"The shape is {array.shape}. All axes past the third are read as channels, the fourth fastest.",
            severity="note",
        )
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return np.moveaxis(array.reshape((*array.shape[:3], -1), order="F"), -1, 0)
