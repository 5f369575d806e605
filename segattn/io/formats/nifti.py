"""NIfTI-1 and NIfTI-2, in one file or as an hdr/img pair. A pair without a NIfTI header is Analyze."""

import gzip
import io
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header

from segattn.errors import InputError, Location
from segattn.io.coordinates import warn_unoriented
from segattn.io.formats import Format
from segattn.io.formats._analyze import read_analyze
from segattn.io.formats._nifti_geometry import NiftiGeometry, new_header
from segattn.io.paths import AnyPath, case_name, companion, suffix_of
from segattn.io.voxels import COPY_AGAIN, open_stream, read_voxels
from segattn.volumes.geometry import Source, Volume

_HEADER_HALF = (".hdr", ".hdr.gz")
_DATA_HALF = (".img", ".img.gz")
_CIFTI_INTENTS = range(3000, 3100)
_SLAB_SLICES = 8


class Nifti(Format):
    suffixes = (".nii.gz", ".nii", ".hdr.gz", ".hdr", ".img.gz", ".img")
    written_suffixes = (".nii.gz", ".nii")
    outputs = {"nifti": ".nii.gz"}
    rank = 10

    def read(self, path: Path) -> Volume:
        header_path, data_path = _header_and_data(path)
        with ExitStack() as stack:
            stream = stack.enter_context(open_stream(header_path))
            header = _read_header(stream)
            if header_path != data_path:
                # gzip verifies its checksum only at the end of the stream.
                stream.read()
                if header is None:
                    return read_analyze(path, header_path, data_path)
                stream = stack.enter_context(open_stream(data_path))
            if header is None:
                raise InputError("The file does not begin with a NIfTI header.", COPY_AGAIN, path)
            require_volume(header, path)
            offset = max(header.get_data_offset(), header.single_vox_offset if header_path == data_path else 0)
            shape, dtype = header.get_data_shape(), header.get_data_dtype()
            array = read_voxels(stream, data_path, shape, dtype, offset, header.get_slope_inter())
        return volume_of(array, header, path)

    def write(self, path: Path, volume: Volume) -> None:
        _write(path, volume.array, volume, volume.array.dtype)

    def files(self, path: Path) -> list[Path]:
        if suffix_of(path) not in _HEADER_HALF + _DATA_HALF:
            return [path]
        parts = (companion(path, suffixes) for suffixes in (_HEADER_HALF, _DATA_HALF, (".mat",)))
        return [part for part in parts if part] or [path]

    def is_scan(self, path: Path) -> bool:
        return suffix_of(path) not in _DATA_HALF or companion(path, _HEADER_HALF) is None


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


def write_channels(path: AnyPath, channels: Sequence[np.ndarray], like: Volume) -> None:
    """Write float32 maps on a volume's grid as NIfTI: 3D for one channel, else 4D with channels last.

    Args:
        path: The `.nii.gz` file to write.
        channels: Arrays (i, j, k) with any strides. Each is fetched once, and copied a few slices at a time.
        like: The volume whose geometry the file gets.
    """
    _write(Path(path), channels, like, np.dtype(np.float32))


def _header_and_data(path: Path) -> tuple[Path, Path]:
    """The files that hold the header and the voxels, which may be the same."""
    if suffix_of(path) not in _HEADER_HALF + _DATA_HALF:
        return path, path
    header, data = companion(path, _HEADER_HALF), companion(path, _DATA_HALF)
    if header is None or data is None:
        cause = f"This is half of an hdr/img pair, and {case_name(path)}{'.img' if header else '.hdr'} is missing."
        raise InputError(cause, "Keep both files in one folder, under the same name.", path)
    return header, data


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
