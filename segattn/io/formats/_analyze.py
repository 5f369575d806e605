"""Analyze 7.5 with SPM's additions: a scale factor, an origin, and a matrix in a .mat file."""

import logging
from pathlib import Path

from nibabel.nifti1 import Nifti1Header
from nibabel.spm2analyze import Spm2AnalyzeHeader, Spm2AnalyzeImage

from segattn.io.coordinates import warn_unoriented
from segattn.io.formats._nifti_geometry import NiftiGeometry
from segattn.io.paths import case_name, companion
from segattn.io.voxels import open_stream, read_voxels
from segattn.volumes.geometry import Source, Volume


class _Header(Spm2AnalyzeHeader):
    def check_fix(self, logger: logging.Logger | None = None, error_level: int | None = None) -> None:
        """Mend the header without printing: a negative spacing is ordinary in this format."""
        super().check_fix(logging.Logger(__name__, logging.CRITICAL), error_level)


class _Image(Spm2AnalyzeImage):
    header_class = _Header


def read_analyze(path: Path, header_path: Path, data_path: Path) -> Volume:
    """Read the pair that `path` is one half of."""
    matrix_path = companion(path, (".mat",)) or path.with_name(f"{case_name(path)}.mat")
    files = {"header": str(header_path), "image": str(data_path), "mat": str(matrix_path)}
    image = _Image.from_file_map(_Image.make_file_map(files))
    stored = image.dataobj
    with open_stream(data_path) as stream:
        scaling = (stored.slope, stored.inter)
        array = read_voxels(stream, data_path, stored.shape, stored.dtype, stored.offset, scaling)
    warn_unoriented(path)
    # Where spacing alone gives the same grid, a NIfTI output can admit that it has no orientation either.
    plain = Nifti1Header()
    plain.set_data_shape(image.shape[:3])
    plain.set_zooms(image.header.get_zooms()[:3])
    return Volume(array, image.affine, Source("analyze", path, False, NiftiGeometry.of(plain, path)))
