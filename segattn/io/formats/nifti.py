"""NIfTI-1 and NIfTI-2, in one file or as an hdr/img pair. A pair without a NIfTI header is Analyze."""

import io
import logging
import math
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from isal import igzip
from nibabel.analyze import AnalyzeHeader
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header
from nibabel.spm2analyze import Spm2AnalyzeHeader, Spm2AnalyzeImage

from segattn.errors import AnyPath, InputError
from segattn.io.coordinates import warn_unoriented
from segattn.io.formats import Format
from segattn.io.formats._nifti_geometry import NiftiGeometry, new_header
from segattn.io.paths import case_name, companion, suffix_of
from segattn.io.streams import is_gzipped, open_stream, skip
from segattn.io.voxels import COPY_AGAIN, Block, channels_first
from segattn.runtime.limits import MAX_HEADER_BYTES
from segattn.volumes.geometry import Shape, Source, Volume
from segattn.volumes.sizes import as_written, with_spacing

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
        is_pair = header_path != data_path
        with open_stream(header_path, compressed=is_gzipped(header_path)) as stream:
            block = stream.read(Nifti2Header.sizeof_hdr)
            # Only at its end is a header file's checksum verified.
            if is_pair and skip(stream, MAX_HEADER_BYTES) == MAX_HEADER_BYTES:
                cause = f"The header file is larger than the limit of {MAX_HEADER_BYTES >> 20} MiB."
                raise InputError(cause, COPY_AGAIN, header_path)
        header = _parse_header(block)
        if header is None:
            if is_pair:
                return _read_analyze(path, block, data_path)
            raise InputError("The file does not begin with a NIfTI header.", COPY_AGAIN)
        require_volume(header)
        offset = max(header.get_data_offset(), 0 if is_pair else header.single_vox_offset)
        array = _read_voxels(data_path, header, offset, *header.get_slope_inter())
        return volume_of(array, header, path)

    def write(self, path: Path, volume: Volume) -> None:
        header = new_header(volume, len(volume.array), volume.array.dtype, as_frames=True)
        _write(path, header, volume.array, volume.grid.shape)

    def files(self, path: Path) -> list[Path]:
        if suffix_of(path) not in _HEADER_HALF + _DATA_HALF:
            return [path]
        parts = (companion(path, suffixes) for suffixes in (_HEADER_HALF, _DATA_HALF, (".mat",)))
        return [part for part in parts if part] or [path]

    def is_scan(self, path: Path) -> bool:
        return suffix_of(path) not in _DATA_HALF or companion(path, _HEADER_HALF) is None


def require_volume(header: Nifti1Header) -> None:
    if int(header["intent_code"]) in _CIFTI_INTENTS:
        raise InputError(
            "This is a CIFTI file, which holds values on brain surfaces and is not a volume.",
            "Give the NIfTI scan that it was made from.",
        )


def volume_of(array: np.ndarray, header: Nifti1Header, path: Path | None) -> Volume:
    """Voxels (channels, i, j, k), placed as a header says."""
    geometry = NiftiGeometry.of(header)
    if not geometry.oriented:
        warn_unoriented()
    source = Source("nifti", path, geometry.oriented, geometry, geometry.calibrated)
    volume = Volume(array, geometry.grid.affine.copy(), source)
    return with_spacing(volume, geometry.pixdim_mm) if geometry.pixdim_mm else volume


def write_channels(path: AnyPath, channels: Sequence[np.ndarray], like: Volume) -> None:
    """Write float32 maps on a volume's grid as NIfTI: 3D for one channel, else 4D with channels last.

    Args:
        path: The `.nii.gz` file to write.
        channels: Arrays (i, j, k) with any strides. Each is fetched once, and copied a few slices at a time.
        like: The volume whose geometry the file gets.
    """
    header = new_header(as_written(like), len(channels), np.dtype(np.float32), as_frames=False)
    _write(Path(path), header, channels, like.grid.shape)


def _header_and_data(path: Path) -> tuple[Path, Path]:
    """The files that hold the header and the voxels, which may be the same."""
    if suffix_of(path) not in _HEADER_HALF + _DATA_HALF:
        return path, path
    header, data = companion(path, _HEADER_HALF), companion(path, _DATA_HALF)
    if header is None or data is None:
        cause = f"This is half of an hdr/img pair, and {case_name(path)}{'.img' if header else '.hdr'} is missing."
        raise InputError(cause, "Keep both files in one folder, under the same name.")
    return header, data


def _parse_header(block: bytes) -> Nifti1Header | None:
    # nibabel's own checks would log to stderr and alter the fields that an output must reproduce.
    if block[344:348] in (b"n+1\0", b"ni1\0"):
        return Nifti1Header(block[: Nifti1Header.sizeof_hdr], check=False)
    if block[4:8] in (b"n+2\0", b"ni2\0"):
        return Nifti2Header(block, check=False)
    return None


def _read_voxels(
    path: Path, header: AnalyzeHeader, offset: int, slope: float | None, intercept: float | None
) -> np.ndarray:
    if not 1 <= header["dim"][0] <= 7:
        raise InputError(f"The header is damaged: it declares {header['dim'][0]} axes.", COPY_AGAIN)
    shape, dtype = header.get_data_shape(), header.get_data_dtype()
    if not dtype.itemsize:
        raise InputError(f"The voxels are of an unknown type, with the code {header['datatype']}.", COPY_AGAIN)
    # An .img file begins with voxels, which may happen to spell what gzip begins with.
    is_plain = path.suffix.lower() == ".img" and path.stat().st_size == offset + math.prod(shape) * dtype.itemsize
    block = Block(path, shape, dtype, compressed=is_gzipped(path) and not is_plain, offset=offset)
    return channels_first(block.read(slope, intercept))


def _write(path: Path, header: Nifti1Header, channels: Sequence[np.ndarray] | np.ndarray, shape: Shape) -> None:
    dtype = header.get_data_dtype()
    with ExitStack() as stack:
        file: io.BufferedIOBase = stack.enter_context(path.open("wb"))
        if path.suffix.lower() == ".gz":
            file = stack.enter_context(igzip.IGzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0))
        file.write(header.binaryblock.ljust(header.single_vox_offset, b"\0"))
        for index in range(len(channels)):
            channel = channels[index]
            if channel.shape != shape:
                raise ValueError(f"a channel of shape {channel.shape} does not fit {shape}")
            # In a transposed view one slice touches every page, so several are gathered in each pass.
            for k in range(0, channel.shape[2], _SLAB_SLICES):
                file.write(np.array(channel[:, :, k : k + _SLAB_SLICES], dtype).tobytes("F"))


class _AnalyzeHeader(Spm2AnalyzeHeader):
    def check_fix(self, logger: logging.Logger | None = None, error_level: int | None = None) -> None:
        """Mend the header without printing: a negative spacing is ordinary in this format."""
        super().check_fix(logging.Logger(__name__, logging.CRITICAL), error_level)


class _AnalyzeImage(Spm2AnalyzeImage):
    header_class = _AnalyzeHeader


def _read_analyze(path: Path, block: bytes, data_path: Path) -> Volume:
    """Analyze 7.5 with SPM's additions: a scale factor, an origin, and a matrix in a .mat file."""
    block = block[: AnalyzeHeader.sizeof_hdr]
    matrix_path = companion(path, (".mat",)) or path.with_name(f"{case_name(path)}.mat")
    files: dict[str, str | io.IOBase] = {"header": io.BytesIO(block), "image": str(data_path), "mat": str(matrix_path)}
    image = _AnalyzeImage.from_file_map(_AnalyzeImage.make_file_map(files))
    stored = image.dataobj
    array = _read_voxels(data_path, image.header, stored.offset, stored.slope, stored.inter)
    warn_unoriented()
    # Where spacing alone gives the same grid, a NIfTI output can admit that it has no orientation either.
    plain = Nifti1Header()
    plain.set_data_shape(image.shape[:4])
    plain.set_zooms(image.header.get_zooms()[:4])
    if not matrix_path.is_file():
        # nibabel has mended a spacing of zero, which states no size.
        plain["pixdim"][1:4][AnalyzeHeader(block, check=False)["pixdim"][1:4] == 0] = 0
    geometry = NiftiGeometry.of(plain)
    return Volume(array, image.affine, Source("analyze", path, False, geometry, geometry.calibrated))
