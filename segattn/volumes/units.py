"""Lengths, areas and volumes as people read them.

Numbers are kept in mm, mm² and ml. Where a scan's size is unknown its affine counts pixels, and so do the words here.
"""

from dataclasses import dataclass

import numpy as np

from segattn.volumes.geometry import Grid, Shape


@dataclass(frozen=True)
class Unit:
    """A unit's name, and how many of it make one mm, mm² or ml."""

    name: str
    factor: float = 1

    def text(self, value: float) -> str:
        """A value in mm, mm² or ml, in this unit: three significant digits, or all those before the point."""
        number = value * self.factor
        digits = (
            f"{number:,.0f}" if abs(number) >= 100 else np.format_float_positional(float(f"{number:.3g}"), trim="-")
        )
        return f"{digits} {self.name.removesuffix('s') if digits == '1' else self.name}"


def pixel_mm2(grid: Grid) -> float | None:
    """The area of one pixel of a single slice, whatever its thickness. A grid of several slices has None."""
    flat = [axis for axis in range(3) if grid.shape[axis] == 1]
    if not flat:
        return None
    first, second = np.delete(grid.affine[:3, :3], flat[-1], axis=1).T
    return float(np.linalg.norm(np.cross(first, second)))


def voxel_size(shape: Shape, spacing_mm: np.ndarray) -> float:
    """A voxel's volume in mm³ or, in a single slice, a pixel's area in mm²."""
    return float(np.prod(spacing_mm[np.array(shape) > 1]))


def length_unit(typical_mm: float, calibrated: bool = True) -> Unit:
    """The unit for lengths of about this size."""
    if not calibrated:
        return Unit("pixels")
    return Unit("µm", 1e3) if 0 < abs(typical_mm) < 0.1 else Unit("mm")


def area_unit(typical_mm2: float, calibrated: bool = True) -> Unit:
    """The unit for areas of about this size."""
    if not calibrated:
        return Unit("pixels")
    return Unit("µm²", 1e6) if 0 < abs(typical_mm2) < 0.1 else Unit("mm²")


def volume_unit(typical_ml: float, calibrated: bool = True) -> Unit:
    """The unit for volumes of about this size."""
    if not calibrated:
        return Unit("voxels", 1e3)
    if 0 < abs(typical_ml) < 1e-6:
        return Unit("µm³", 1e12)
    return Unit("mm³", 1e3) if 0 < abs(typical_ml) < 1e-3 else Unit("ml")


def length_text(mm: float, calibrated: bool = True) -> str:
    """Such as "1.5 mm", "70 µm" or "12 pixels"."""
    return length_unit(mm, calibrated).text(mm)
