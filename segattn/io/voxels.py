"""Reading a block of raw voxels from a plain or gzipped file, as NIfTI, Analyze and MGH store them."""

import gzip
import io
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from segattn.errors import InputError, warn
from segattn.runtime.limits import require_voxels

COPY_AGAIN = "Copy or export the scan again."
_GZIPPED = (".gz", ".mgz")
_CHUNK_VOXELS = 1 << 18
_BEST_DEFLATE_RATIO = 1032


def open_stream(path: Path) -> io.BufferedIOBase:
    return gzip.open(path) if path.suffix.lower() in _GZIPPED else path.open("rb")


def require_room(path: Path, declared_bytes: int, *, compressed: bool) -> None:
    """Refuse a header that promises more than its file can hold, before memory is set aside for it."""
    size = path.stat().st_size
    if declared_bytes > size * (_BEST_DEFLATE_RATIO if compressed else 1):
        raise InputError(
            f"The file is truncated: its header declares {declared_bytes:,} bytes, and it has {size:,}.",
            COPY_AGAIN,
            path,
        )


def require_shape(shape: Sequence[int]) -> None:
    if not shape or min(shape) < 1:
        raise InputError(f"The header declares the shape {tuple(shape)}, with no voxels.", COPY_AGAIN)
    require_voxels(shape, None)


def read_voxels(
    path: Path, shape: Sequence[int], dtype: np.dtype, offset: int, slope: float | None = 1, intercept: float | None = 0
) -> np.ndarray:
    """Voxels (channels, i, j, k) in native byte order, as float32 if a slope or an intercept changes them."""
    require_shape(shape)
    count = math.prod(shape)
    require_room(path, offset + count * dtype.itemsize, compressed=path.suffix.lower() in _GZIPPED)
    slope, intercept = slope or 1, intercept or 0
    scaled = (slope, intercept) != (1, 0) and dtype.kind in "iuf"
    voxels = np.empty(count, np.float32 if scaled else dtype.newbyteorder("="))
    with open_stream(path) as stream:
        stream.seek(offset)
        # Chunks keep decompression, byte swapping and scaling from each needing a copy of the whole scan.
        for start in range(0, count, _CHUNK_VOXELS):
            target = voxels[start : start + _CHUNK_VOXELS]
            data = stream.read(len(target) * dtype.itemsize)
            if len(data) < len(target) * dtype.itemsize:
                raise InputError("The file is truncated: it ends before its last voxel.", COPY_AGAIN, path)
            stored = np.frombuffer(data, dtype)
            target[:] = stored * np.float64(slope) + intercept if scaled else stored
        # gzip verifies its checksum only at the end of the stream.
        while stream.read(_CHUNK_VOXELS):
            pass
    return channels_first(voxels.reshape(shape, order="F"))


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
