"""What a NIfTI header says about the world, and how that is carried into a new header."""

from dataclasses import dataclass

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header

from segattn.errors import InputError, warn
from segattn.io.coordinates import is_sheared
from segattn.volumes.geometry import Grid, Volume

_FIELDS = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_NIFTI1_MAX_SIZE = 32767


@dataclass(frozen=True, eq=False)
class NiftiGeometry:
    """The geometry fields of a header as they were stored, and the grid that they describe."""

    grid: Grid
    fields: dict[str, np.ndarray]
    header_class: type[Nifti1Header]
    spatial_dims: int

    @classmethod
    def of(cls, header: Nifti1Header) -> "NiftiGeometry":
        """Read a header's geometry, and report where it contradicts itself."""
        stored = header.get_data_shape()
        shape = (*stored, 1, 1)[:3]
        fields = {name: np.array(header[name]) for name in _FIELDS}
        header_class = Nifti2Header if isinstance(header, Nifti2Header) else Nifti1Header
        return cls(Grid(shape, _affine_mm(header, shape)), fields, header_class, min(len(stored), 3))

    @property
    def oriented(self) -> bool:
        return bool(self.fields["qform_code"] > 0 or self.fields["sform_code"] > 0)


def mm_per_unit(header: Nifti1Header) -> np.ndarray:
    """The 4×4 matrix that turns a header's unit of length into millimetres."""
    return np.diag([_MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)] * 3 + [1.0])


def new_header(like: Volume, channels: int, dtype: np.dtype) -> Nifti1Header:
    """A header for new voxels on a volume's grid. Starting from a blank one keeps patient text out."""
    grid = like.grid
    shape = (*grid.shape, channels) if channels > 1 else grid.shape
    kept = like.source.header if like.source else None
    if (
        isinstance(kept, NiftiGeometry)
        and kept.grid.shape == grid.shape
        and np.array_equal(kept.grid.affine, grid.affine)
    ):
        header = kept.header_class()
        header.set_data_shape(shape if channels > 1 else grid.shape[: kept.spatial_dims])
        for name, value in kept.fields.items():
            header[name] = value
        if channels > 1:
            header["pixdim"][4] = 1
    else:
        header = Nifti1Header() if max(grid.shape) <= _NIFTI1_MAX_SIZE else Nifti2Header()
        header.set_data_shape(shape)
        header.set_xyzt_units("mm")
        header.set_sform(grid.affine, "scanner")
        # A qform cannot hold shear, and a viewer that preferred it would misplace the voxels.
        header.set_qform(grid.affine, "unknown" if is_sheared(grid.affine) else "scanner")
    header.set_data_dtype(dtype)
    header.set_slope_inter(1, 0)
    header.set_data_offset(header.single_vox_offset)
    return header


def _affine_mm(header: Nifti1Header, shape: tuple[int, ...]) -> np.ndarray:
    spacing = np.abs(header["pixdim"][1:4])
    has_qform, has_sform = header["qform_code"] > 0, header["sform_code"] > 0
    extended = np.array(shape) > 1
    if not has_sform and not spacing[extended].all():
        warn("The header gives a spacing of zero, which is read as 1.", "Correct its pixdim.")
    if header["pixdim"][0] not in (-1, 1) or not (header["pixdim"][1:4] > 0).all():
        header = type(header)(header.binaryblock, header.endianness, check=False)
        header["pixdim"][:4] = [-1 if header["pixdim"][0] < 0 else 1, *np.where(spacing > 0, spacing, 1)]
    to_mm = mm_per_unit(header)
    if not has_sform:
        return to_mm @ (header.get_qform() if has_qform else header.get_base_affine())
    affine = to_mm @ header.get_sform()
    if shape[2] == 1 and not affine[:3, 2].any():
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        affine[:3, 2] = normal / (np.linalg.norm(normal) or 1)
    grid = Grid(shape, affine)
    stated_mm = spacing * to_mm[0, 0]
    if (np.abs(stated_mm - grid.spacing_mm) > 0.01 * grid.spacing_mm)[extended].any():
        warn(
            f"pixdim gives a spacing of {_times(stated_mm)} mm and the sform {_times(grid.spacing_mm)} mm. "
            "The sform is used.",
            "Some viewers use pixdim: correct the one that is wrong.",
        )
    if has_qform:
        _compare_forms(grid, Grid(shape, to_mm @ header.get_qform()))
    return affine


def _compare_forms(sform: Grid, qform: Grid) -> None:
    if np.abs(sform.affine - qform.affine).max() < 1e-5:
        return
    apart_mm = np.linalg.norm(sform.corners_mm() - qform.corners_mm(), axis=1).max()
    # Near a half turn, a single-precision quaternion is only good to a thousandth or two of a radian.
    if not apart_mm > 2e-3 * np.linalg.norm(sform.spacing_mm * sform.shape):
        return
    if np.linalg.det(sform.affine) * np.linalg.det(qform.affine) < 0:
        raise InputError(
            "The qform and the sform have opposite handedness, so they disagree on left and right.",
            "Find out which is right and set the other's code to 0, or export the scan again.",
        )
    warn(
        f"The qform and the sform place the voxels up to {apart_mm:.3g} mm apart. The sform is used.",
        "Some viewers use the qform: correct the one that is wrong.",
    )


def _times(values: np.ndarray) -> str:
    return " × ".join(f"{value:.4g}" for value in values)
