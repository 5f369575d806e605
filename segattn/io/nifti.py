"""NIfTI-1 and NIfTI-2, in one file or as an hdr/img pair."""

import gzip
import io
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header

from segattn.errors import InputError, Location
from segattn.io import analyze
from segattn.io.frames import warn_unoriented
from segattn.io.nifti_geometry import NiftiGeometry, new_header
from segattn.io.paths import AnyPath, pair_of
from segattn.io.voxels import COPY_AGAIN, open_stream, read_voxels
from segattn.volumes.geometry import Source, Volume

_CIFTI_INTENTS = range(3000, 3100)
_SLAB_SLICES = 8


def read(path: Path) -> Volume:
    header_path, data_path = pair_of(path)
    with ExitStack() as stack:
        stream = stack.enter_context(open_stream(header_path))
        header = _read_header(stream)
        if header_path != data_path:
            stream.read()
            if header is None:
                return analyze.read(path)
            stream = stack.enter_context(open_stream(data_path))
        if header is None:
            raise InputError("The file does not begin with a NIfTI header.", COPY_AGAIN, path)
        require_volume(header, path)
        offset = max(header.get_data_offset(), header.single_vox_offset if header_path == data_path else 0)
        shape, dtype = header.get_data_shape(), header.get_data_dtype()
        array = read_voxels(stream, data_path, shape, dtype, offset, header.get_slope_inter())
    return volume_of(array, header, path)


def require_volume(header: Nifti1Header, file: Location) -> None:
    if int(header["intent_code"]) in _CIFTI_INTENTS:
        raise InputError(
            "This is a CIFTI file, which holds values on brain surfaces and is not a volume.",
            "Give the NIfTI scan that it was made from.",
            file,
        )


def volume_of(array: np.ndarray, header: Nifti1Header, path: Path | None) -> Volume:
    """Voxels (channels, i, j, k), placed as a header says."""
    geometry = NiftiGeometry.of(header, path)
    if not geometry.oriented:
        warn_unoriented(path)
    return Volume(array, geometry.grid.affine.copy(), Source("nifti", path, geometry.oriented, geometry))


def write(path: Path, volume: Volume) -> None:
    _write(path, volume.array, volume, volume.array.dtype)


def write_channels(path: AnyPath, channels: Sequence[np.ndarray], like: Volume) -> None:
    """Write float32 maps on a volume's grid as NIfTI: 3D for one channel, else 4D with channels last.

    Args:
        path: The `.nii.gz` file to write.
        channels: Arrays (i, j, k) with any strides. Each is fetched once, and copied a few slices at a time.
        like: The volume whose geometry the file gets.
    """
    _write(Path(path), channels, like, np.dtype(np.float32))


def _read_header(stream: io.BufferedIOBase) -> Nifti1Header | None:
    # nibabel's own checks would log to stderr and alter the fields that an output must reproduce.
    block = stream.read(Nifti1Header.sizeof_hdr)
    if block[344:] in (b"n+1\0", b"ni1\0"):
        return Nifti1Header(block, check=False)
    if block[4:8] in (b"n+2\0", b"ni2\0"):
        return Nifti2Header(block + stream.read(Nifti2Header.sizeof_hdr - len(block)), check=False)
    return None


def _write(path: Path, channels: Sequence[np.ndarray] | np.ndarray, like: Volume, dtype: np.dtype) -> None:
    header = new_header(like, len(channels), dtype)
    with ExitStack() as stack:
        file: io.BufferedIOBase = stack.enter_context(path.open("wb"))
        if path.suffix.lower() == ".gz":
            file = stack.enter_context(gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0))
        file.write(header.binaryblock.ljust(header.single_vox_offset, b"\0"))
        for index in range(len(channels)):
            channel = channels[index]
            if channel.shape != like.grid.shape:
                raise ValueError(f"a channel of shape {channel.shape} does not fit {like.grid.shape}")
            # In a transposed view one slice touches every page, so several are gathered in each pass.
            for k in range(0, channel.shape[2], _SLAB_SLICES):
                file.write(np.array(channel[:, :, k : k + _SLAB_SLICES], dtype).tobytes("F"))
