"""What a NIfTI header says about the world, and how that is carried into a new header."""

from dataclasses import dataclass

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header

from segattn.errors import InputError, warn
from segattn.io.coordinates import GIVE_SIZE, is_sheared, is_unit, unit_normal
from segattn.io.time_axis import TimeAxis, time_axis
from segattn.io.voxels import COPY_AGAIN
from segattn.volumes.geometry import Grid, Volume

_FIELDS = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z", "toffset"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_TIME_UNIT_BITS = 0b111000
_TIME_CODES = {"s": 8, "ms": 16, "us": 24}
_NIFTI1_MAX_SIZE = 32767
# NIfTI has no field for this, and a pixdim of zero would trouble other programs.
_SIZE_UNKNOWN = b"size unknown"
_QUATERNION = ("quatern_b", "quatern_c", "quatern_d")
# Rounding to two digits leaves a quaternion's squared length below this.
_LONGEST_QUATERNION = 1.02


@dataclass(frozen=True, eq=False)
class NiftiGeometry:
    """The geometry fields of a header as they were stored, and what they describe.

    Attributes:
        grid: Where the affine alone places the voxels.
        calibrated: Whether that affine is in millimetres. If it is not, it counts pixels.
        pixdim_mm: The spacing, if only pixdim gives it.
        frames: The length of the fourth axis, to which the time step in pixdim belongs.
    """

    grid: Grid
    calibrated: bool
    pixdim_mm: list[float] | None
    fields: dict[str, np.ndarray]
    header_class: type[Nifti1Header]
    spatial_dims: int
    frames: int

    @classmethod
    def of(cls, header: Nifti1Header) -> "NiftiGeometry":
        """Read a header's geometry, and report where it contradicts itself."""
        header = _with_unit_quaternion(header)
        stored = header.get_data_shape()
        *shape, frames = (*stored, 1, 1, 1)[:4]
        fields = {name: np.array(header[name]) for name in _FIELDS}
        header_class = Nifti2Header if isinstance(header, Nifti2Header) else Nifti1Header
        return cls(*_placement(header, tuple(shape)), fields, header_class, min(len(stored), 3), frames)

    @property
    def oriented(self) -> bool:
        return bool(self.fields["qform_code"] > 0 or self.fields["sform_code"] > 0)

    @property
    def time(self) -> TimeAxis | None:
        """The fourth axis, if the header says that it runs through time. Otherwise it may well hold channels."""
        step, code = float(self.fields["pixdim"][4]), int(self.fields["xyzt_units"]) & _TIME_UNIT_BITS
        unit = next((unit for unit in _TIME_CODES if _TIME_CODES[unit] == code), "")
        return TimeAxis(self.frames, step, float(self.fields["toffset"]), unit) if unit and step > 0 else None

    def describes(self, grid: Grid) -> bool:
        """Whether this is the header's grid, by its affine alone or with pixdim's spacing."""
        own = (self.grid, _resized(self.grid, self.pixdim_mm))
        return grid.shape == self.grid.shape and any(np.allclose(grid.affine, one.affine, 1e-12, 0) for one in own)


def mm_per_unit(header: Nifti1Header) -> np.ndarray:
    """The 4×4 matrix that turns a header's unit of length into millimetres."""
    return np.diag([_MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)] * 3 + [1.0])


def new_header(like: Volume, channels: int, dtype: np.dtype, *, as_frames: bool) -> Nifti1Header:
    """A header for new voxels on a volume's grid. Starting from a blank one keeps patient text out.

    With `as_frames`, a fourth axis as long as the scan's own is the same axis, and keeps its time step.
    """
    grid = like.grid
    shape = (*grid.shape, channels) if channels > 1 else grid.shape
    kept = like.source.header if like.source else None
    if isinstance(kept, NiftiGeometry) and kept.describes(grid):
        header = kept.header_class()
        header.set_data_shape(shape if channels > 1 else grid.shape[: kept.spatial_dims])
        for name, value in kept.fields.items():
            header[name] = value
    else:
        header = Nifti1Header() if max(shape) <= _NIFTI1_MAX_SIZE else Nifti2Header()
        header.set_data_shape(shape)
        header.set_xyzt_units("mm")
        header.set_sform(grid.affine, "scanner")
        # A qform cannot hold shear, and a viewer that preferred it would misplace the voxels.
        header.set_qform(grid.affine, "unknown" if is_sheared(grid.affine) else "scanner")
    if not like.calibrated:
        header["intent_name"] = _SIZE_UNKNOWN
    if as_frames and isinstance(kept, NiftiGeometry) and channels == kept.frames > 1:
        header["pixdim"][4], header["toffset"] = kept.fields["pixdim"][4], kept.fields["toffset"]
        header["xyzt_units"] |= kept.fields["xyzt_units"] & _TIME_UNIT_BITS
    elif as_frames and (time := time_axis(like)):
        header["pixdim"][4], header["toffset"] = time.step, time.start
        header["xyzt_units"] |= _TIME_CODES.get(time.unit, 0)
    elif channels > 1:
        header["pixdim"][4] = 1
    header.set_data_dtype(dtype)
    header.set_slope_inter(1, 0)
    header.set_data_offset(header.single_vox_offset)
    return header


def _placement(header: Nifti1Header, shape: tuple[int, ...]) -> tuple[Grid, bool, list[float] | None]:
    """The grid of the affine, whether it is in millimetres, and the spacing if only pixdim gives it."""
    pixdim = np.nan_to_num(np.abs(header["pixdim"][1:4]), posinf=0).astype(float)
    stated = (pixdim > 0) & ~(is_unit(pixdim) & (header["intent_name"] == _SIZE_UNKNOWN))
    extended = np.array(shape) > 1
    header = _copy(header)
    header["pixdim"][:4] = [-1 if header["pixdim"][0] < 0 else 1, *np.where(stated, pixdim, 1)]
    to_mm = mm_per_unit(header)
    qform = Grid(shape, to_mm @ header.get_qform()) if header["qform_code"] > 0 else None
    if header["sform_code"] <= 0:
        calibrated = bool(stated[extended].all())
        if not calibrated:
            warn("The header gives a spacing of zero, so the scan's size is unknown.", GIVE_SIZE)
        return qform or Grid(shape, to_mm @ header.get_base_affine()), calibrated, None

    grid = Grid(shape, to_mm @ header.get_sform())
    if shape[2] == 1 and not grid.affine[:3, 2].any():
        grid.affine[:3, 2] = unit_normal(grid.affine[:3, 0], grid.affine[:3, 1])
    lengths = grid.spacing_mm / to_mm[0, 0]
    unit = is_unit(lengths)
    calibrated, pixdim_mm = True, None
    if (unit & ~stated)[extended].any():
        calibrated = False
    elif unit[extended].all() and not np.allclose(pixdim[extended], 1, atol=1e-3):
        calibrated, pixdim_mm = False, (np.where(stated, pixdim, lengths) * to_mm[0, 0]).tolist()
        warn("The sform gives directions and no spacing, so the spacing is that of pixdim.", severity="note")
    elif (np.abs(pixdim - lengths) > 0.01 * lengths)[extended].any():
        warn(
            f"pixdim gives a spacing of {_times(pixdim * to_mm[0, 0])} mm and the sform {_times(grid.spacing_mm)} mm. "
            "The sform is used.",
            "Some viewers use pixdim: correct the one that is wrong.",
        )
    if qform:
        _compare_forms(_resized(grid, pixdim_mm), qform)
    return grid, calibrated, pixdim_mm


def _with_unit_quaternion(header: Nifti1Header) -> Nifti1Header:
    """The header, with a quaternion that rounding has put over unit length brought back to it."""
    quaternion = np.array([header[name] for name in _QUATERNION], float)
    squared = quaternion @ quaternion
    if header["qform_code"] <= 0 or squared < 1 + abs(float(header.quaternion_threshold)):
        return header
    if not squared < _LONGEST_QUATERNION:
        raise InputError("The header is damaged: its qform is no rotation.", COPY_AGAIN)
    header = _copy(header)
    for name, value in zip(_QUATERNION, quaternion / np.sqrt(squared), strict=True):
        header[name] = value
    return header


def _copy(header: Nifti1Header) -> Nifti1Header:
    """`header.copy` would run nibabel's checks, which log to stderr and alter fields."""
    return type(header)(header.binaryblock, header.endianness, check=False)


def _resized(grid: Grid, spacing_mm: list[float] | None) -> Grid:
    return Grid(grid.shape, grid.affine @ np.diag([*(spacing_mm / grid.spacing_mm), 1])) if spacing_mm else grid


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
