"""Analyze 7.5 with SPM's additions: a scale factor, an origin, and a matrix in a .mat file."""

from pathlib import Path

from nibabel.nifti1 import Nifti1Header
from nibabel.spm2analyze import Spm2AnalyzeImage

from segattn.geometry import Source, Volume
from segattn.io.nifti_geometry import NiftiGeometry, warn_unoriented
from segattn.io.paths import case_name, pair_of, sibling
from segattn.io.voxels import open_stream, read_voxels


def read(path: Path) -> Volume:
    header_path, data_path = pair_of(path)
    matrix_path = sibling(path, (".mat",)) or path.with_name(f"{case_name(path)}.mat")
    files = {"header": str(header_path), "image": str(data_path), "mat": str(matrix_path)}
    image = Spm2AnalyzeImage.from_file_map(Spm2AnalyzeImage.make_file_map(files))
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
