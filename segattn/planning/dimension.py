"""Whether the network sees slices or volumes, and which way the slices lie."""

from collections.abc import Sized

import numpy as np

from segattn.config import Settings
from segattn.errors import warn
from segattn.planning.fingerprint import Fingerprint
from segattn.planning.spacing import THICK_RATIO, typical_spacing
from segattn.volumes.geometry import AXIS_NAMES

# Across fewer thick slices than this, a structure changes too much from one to the next for 3D kernels to pay.
_FEW_SLICES = 10


def network_dim(fingerprint: Fingerprint, settings: Settings) -> int:
    """The dimension that is set, or else the one that `choose_dim` chooses."""
    return settings.dim or choose_dim(fingerprint, settings)[0]


def scan_dim(fingerprint: Fingerprint, settings: Settings) -> int:
    """The dimension that is set, or else the scans' own. It serves where the user's inputs assume one."""
    return settings.dim or (2 if fingerprint.single_slices else 3)


def choose_dim(fingerprint: Fingerprint, settings: Settings) -> tuple[int, str]:
    """2 for single slices and for structures that cross only a few thick ones, and else 3. Also the reason."""
    if fingerprint.single_slices:
        return 2, "the scans are single slices"
    if _has_three_axes(settings):
        return 3, "the settings give three axes"
    spacing = np.median(fingerprint.spacings_mm, axis=0)
    ratio = spacing.max() / np.median(spacing)
    if ratio <= THICK_RATIO:
        return 3, "the scans are volumes"
    across = np.argmax(spacing)
    if (given := settings.plan.spacing_mm) and not np.isclose(given[across], spacing[across], rtol=0.05):
        return 3, "plan.spacing_mm resamples across the slices"
    slices = max(size.extent_mm[across] for size in fingerprint.label_sizes) / spacing[across]
    thick = f"the slices are {ratio:.1f} times as thick as their pixels are wide"
    if slices < _FEW_SLICES:
        return 2, f"{thick}, and the longest label crosses only about {slices:.0f} of them"
    return 3, f"{thick}, but the longest label crosses about {slices:.0f} of them"


def choose_slice_axis(fingerprint: Fingerprint) -> tuple[int, str]:
    """The axis across the slices that a 2D network sees, and the reason."""
    single = np.flatnonzero(np.median(fingerprint.shapes, axis=0) == 1)
    if single.size:
        return int(single[-1]), "the scans are one voxel deep along it"
    spacing = np.median(fingerprint.spacings_mm, axis=0)
    if spacing.max() > 1.1 * spacing[2]:
        return int(np.argmax(spacing)), "the slices are thickest along it"
    return 2, "axial slices, since no other axis is coarser"


def warn_of_other_planes(fingerprint: Fingerprint, slice_axis: int | None) -> None:
    """One plan serves all scans, so those sliced along another axis than most lose detail in their own plane."""
    spacing = typical_spacing(fingerprint)
    if slice_axis is None:
        if spacing.max() <= THICK_RATIO * spacing.min():
            return
        slice_axis = int(np.argmax(spacing))
    shapes, spacings = fingerprint.shapes, fingerprint.spacings_mm
    flat_elsewhere = (shapes == 1).any(axis=1) & (shapes[:, slice_axis] > 1)
    thick_elsewhere = (shapes > 1).all(axis=1) & (spacings.max(axis=1) > THICK_RATIO * spacings[:, slice_axis])
    if count := np.count_nonzero(flat_elsewhere | thick_elsewhere):
        warn(
            f"{count} of the {len(spacings)} scans are sliced along another axis than {AXIS_NAMES[slice_axis]}, as the "
            "plan is, so the network sees them across their slices. Stacks tilted near 45° fall on either side.",
            "Train one model for each plane, or train in 3D with the same plan.spacing_mm on every axis.",
        )


def _has_three_axes(settings: Settings) -> bool:
    """Whether the settings hold something that only a 3D network can use."""
    plan = settings.plan
    per_axis: list[Sized] = [plan.patch_voxels or [], *(plan.kernels or []), *(plan.strides or [])]
    for options in settings.network.gate_options.values():
        rows = [row for value in options.values() if isinstance(value, list) for row in (value, *value)]
        per_axis += [row for row in rows if isinstance(row, list)]
    even_spacing = plan.spacing_mm and max(plan.spacing_mm) <= THICK_RATIO * min(plan.spacing_mm)
    return bool(even_spacing) or any(len(row) == 3 for row in per_axis)
