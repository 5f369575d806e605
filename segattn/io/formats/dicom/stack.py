"""From the stated positions of DICOM slices to one affine, against which every slice is then checked."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from segattn.errors import InputError, warn
from segattn.io.coordinates import FLIP_LPS, is_sheared, unit_normal
from segattn.io.formats.dicom.header import PALETTE, Attributes
from segattn.io.formats.dicom.spacing import affine_spacing

_EXACT_MM = 0.01
# Some scanners round positions to a tenth of a millimetre. A missing slice displaces others by far more.
_MAX_OFF_STEPS = 0.1
_ONE_STACK = "Keep one stack of slices in a folder, or convert the series to NIfTI with dcm2niix."


@dataclass(frozen=True, eq=False)
class Slice:
    """One frame of one file, with its own attributes and those of its file."""

    path: Path
    frame: int
    attributes: Attributes

    def __str__(self) -> str:
        return f"{self.path.name} frame {self.frame + 1}" if "Frames" in self.attributes else self.path.name

    @property
    def has_position(self) -> bool:
        return {"ImagePositionPatient", "ImageOrientationPatient"} <= self.attributes.keys()

    @property
    def shape(self) -> tuple[int, int, int]:
        """Channels, columns and rows."""
        has_palette = self.attributes.get("PhotometricInterpretation") == PALETTE
        channels = 3 if has_palette else self.attributes.get("SamplesPerPixel", 1)
        return channels, self.attributes["Columns"], self.attributes["Rows"]

    @property
    def rescale(self) -> tuple[float, float]:
        return self.numbers("RescaleSlope", "1")[0] or np.float64(1), self.numbers("RescaleIntercept", "0")[0]

    def numbers(self, keyword: str, default: str = "") -> np.ndarray:
        return np.array(self.attributes.get(keyword, default).split("\\"), float)

    def plane(self) -> np.ndarray:
        """Three rows in LPS millimetres: the steps to the next column and the next row, and the origin."""
        spacing = np.array(affine_spacing(self.attributes) or (1, 1))
        directions = self.numbers("ImageOrientationPatient", "1\\0\\0\\0\\1\\0").reshape(2, 3)
        return np.vstack([directions * spacing[:, None], self.numbers("ImagePositionPatient", "0\\0\\0")])


def stack(slices: list[Slice]) -> tuple[list[Slice], np.ndarray]:
    """The slices in order along their normal, and the RAS+ affine that holds them all."""
    planes = np.array([one.plane() for one in slices])
    in_plane = _common_plane(slices, planes[:, :2])
    normal = unit_normal(*in_plane)
    order = np.argsort(planes[:, 2] @ normal, kind="stable")
    slices = [slices[n] for n in order]
    origins = planes[order, 2]
    if len(slices) == 1:
        step = normal * (abs(slices[0].numbers("SliceThickness", "1")[0]) or 1)
    else:
        step = _even_step(slices, origins, normal)
    affine = FLIP_LPS @ np.vstack([np.column_stack([*in_plane, step, origins[0]]), [0, 0, 0, 1]])
    if normal.any() and is_sheared(affine):
        warn(
            "The slices are tilted against their stack, as by gantry tilt, so the affine is sheared.",
            "ITK-based viewers, such as ITK-SNAP, refuse a NIfTI file with shear.",
            severity="note",
        )
    return slices, affine


def _common_plane(slices: list[Slice], steps: np.ndarray) -> np.ndarray:
    usual = int(np.abs(steps - np.median(steps, axis=0)).sum(axis=(1, 2)).argmin())
    for one, own in zip(slices, steps, strict=True):
        corner_off_mm = np.linalg.norm(own - steps[usual], axis=1) @ one.shape[1:]
        if one.shape != slices[usual].shape or not corner_off_mm < 5 * _EXACT_MM:
            raise InputError(
                f"Slice {one} has another orientation, size or pixel spacing than {slices[usual]}.", _ONE_STACK
            )
    return steps[usual]


def _even_step(slices: list[Slice], origins: np.ndarray, normal: np.ndarray) -> np.ndarray:
    gaps = np.diff(origins @ normal)
    if gaps.min() < _EXACT_MM / 10:
        n = gaps.argmin()
        raise InputError(
            f"Slices {slices[n]} and {slices[n + 1]} lie at the same position: one is a duplicate, or the "
            "series holds several echoes or time points.",
            _ONE_STACK,
        )
    span = origins[-1] - origins[0]
    # Rounding in the positions must not pass for a tilt.
    if np.linalg.norm(np.cross(span, normal)) < _EXACT_MM:
        span = normal * gaps.sum()
    step = span / len(gaps)
    off_mm = np.linalg.norm(origins - origins[0] - np.outer(range(len(slices)), step), axis=1)
    worst = f"Slice {slices[off_mm.argmax()]} lies {off_mm.max():.2g} mm from its place in an even stack."
    if off_mm.max() > _MAX_OFF_STEPS * gaps.mean():
        usual = np.quantile(gaps, 0.5, method="lower")
        n = np.abs(gaps - usual).argmax()
        if abs(gaps[n] - usual) > _MAX_OFF_STEPS * usual:
            worst = (
                f"Slices {slices[n]} and {slices[n + 1]} are {gaps[n]:.4g} mm apart, and others "
                f"{usual:.4g} mm: a slice is missing, or the gaps are uneven."
            )
        raise InputError(worst, "Export the whole series again, with evenly spaced slices.")
    if round(off_mm.max(), 4) > _EXACT_MM:
        warn(worst, "It is read as if it lay there.")
    return step
