"""The grid that the network works on: 2D or 3D, the slice axis, and the spacing."""

import numpy as np

from segattn.config import Settings
from segattn.errors import warn
from segattn.planning.fingerprint import Fingerprint
from segattn.volumes.geometry import AXIS_NAMES

# Slices count as thick where the spacing across them is more than this many times that within them.
_THICK_RATIO = 3
# Two rounds of coarsening for each of 2D and 3D, as (patches, voxels). A round coarsens the scans until one holds
# only that many patches, but leaves the thinnest structure at least that many voxels across. The second round is for
# scans so large that most of the budget would otherwise go on their background.
_COARSENING = {2: ((16, 8.0), (256, 4.0)), 3: ((4, 5.0), (32, 2.5))}
# Coarsening also stops once the budget can go through this many scans.
_AMPLE_SCANS = 5000
# Resampling blurs, so it is only worth it if it divides the number of voxels by more than this.
_MIN_SAVING = 1.5


def network_dim(fingerprint: Fingerprint, settings: Settings) -> int:
    """The dimension that is set, or else 2 for single slices and 3 for volumes."""
    return settings.dim or (2 if fingerprint.single_slices else 3)


def choose_slice_axis(fingerprint: Fingerprint) -> tuple[int, str]:
    """The axis across the slices that a 2D network sees, and the reason."""
    single = np.flatnonzero(np.median(fingerprint.shapes, axis=0) == 1)
    if single.size:
        return int(single[-1]), "the scans are one voxel deep along it"
    spacing = np.median(fingerprint.spacings_mm, axis=0)
    if spacing.max() > 1.1 * spacing[2]:
        return int(np.argmax(spacing)), "the slices are thickest along it"
    return 2, "axial slices, since no other axis is coarser"


def choose_spacing(
    fingerprint: Fingerprint, axes: list[int], patch_voxels: float, work: float
) -> tuple[list[float], str]:
    """The spacing in mm and the reason: the scans' typical spacing, coarsened where the budget is short.

    Args:
        fingerprint: The dataset.
        axes: The axes that the network sees. No other is coarsened.
        patch_voxels: The voxels that a patch may hold.
        work: The voxels that the budget can train on.
    """
    spacing, reason = _typical_spacing(fingerprint)
    coarse = _coarsened(fingerprint, spacing, axes, patch_voxels, work)
    if (coarse / spacing).prod() > _MIN_SAVING:
        spacing = coarse
        reason += ", coarsened for this budget as far as the thinnest structure allows or a patch needs"
    return [float(f"{step:.6g}") for step in spacing], reason


def warn_of_other_planes(fingerprint: Fingerprint, slice_axis: int | None) -> None:
    """One plan serves all scans, so those sliced along another axis than most lose detail in their own plane."""
    spacing, _ = _typical_spacing(fingerprint)
    if slice_axis is None:
        if spacing.max() <= _THICK_RATIO * spacing.min():
            return
        slice_axis = int(np.argmax(spacing))
    shapes, spacings = fingerprint.shapes, fingerprint.spacings_mm
    flat_elsewhere = (shapes == 1).any(axis=1) & (shapes[:, slice_axis] > 1)
    thick_elsewhere = (shapes > 1).all(axis=1) & (spacings.max(axis=1) > _THICK_RATIO * spacings[:, slice_axis])
    if count := np.count_nonzero(flat_elsewhere | thick_elsewhere):
        warn(
            f"{count} of the {len(spacings)} scans are sliced along another axis than {AXIS_NAMES[slice_axis]}, as the "
            "plan is, so the network sees them across their slices. Stacks tilted near 45° fall on either side.",
            "Train one model for each plane, or train in 3D with the same plan.spacing_mm on every axis.",
        )


def _typical_spacing(fingerprint: Fingerprint) -> tuple[np.ndarray, str]:
    """The median spacing. Across thick slices the 10th percentile keeps the detail of the finer scans."""
    spacing = np.median(fingerprint.spacings_mm, axis=0)
    thickest, in_plane = np.argmax(spacing), np.sort(spacing)[1]
    thinner = max(np.percentile(fingerprint.spacings_mm[:, thickest], 10), in_plane)
    has_slices = np.median(fingerprint.shapes, axis=0).min() > 1
    if has_slices and spacing[thickest] > _THICK_RATIO * in_plane and thinner < 0.99 * spacing[thickest]:
        spacing[thickest] = thinner
        return spacing, "the median, with the 10th percentile across thick slices"
    return spacing, "the median"


def _coarsened(
    fingerprint: Fingerprint, spacing: np.ndarray, axes: list[int], patch_voxels: float, work: float
) -> np.ndarray:
    """Coarsen the finest axes, 5% at a time, until a patch sees enough of a scan or a structure would get too thin."""
    extent_mm = fingerprint.extent_mm
    chords_by_label = ([found.chord_mm for found in fingerprint.present(name)] for name in fingerprint.labels.names)
    thinnest_mm = np.min([np.percentile(chords, 25, axis=0) for chords in chords_by_label if chords], axis=0)
    # The depth of a single slice is often nominal, and must not decide anything.
    measured = np.isin(range(3), axes) | (np.median(fingerprint.shapes, axis=0) > 1)
    result = spacing
    for patches, voxels_across in _COARSENING[len(axes)]:
        coarsest = np.where(np.isin(range(3), axes), np.maximum(thinnest_mm / voxels_across, spacing), spacing)
        finest = spacing[measured].min()
        scan_voxels = max(patches * patch_voxels, work / _AMPLE_SCANS)
        while finest < coarsest[measured].max() and (extent_mm / result)[axes].prod() > scan_voxels:
            finest *= 1.05
            result = np.maximum(result, np.minimum(finest, coarsest))
    return result
