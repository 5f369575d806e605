"""The spacing that the network works at.

A patch holds a fixed number of voxels. A coarser grid lets it see more of the anatomy, and lets the budget go through
more scans, but it blurs the outlines. Each of the three is priced in Dice, and the cheapest grid wins.
"""

import math
from collections.abc import Iterator

import numpy as np

from segattn.planning.capacity import SHORT_RUN_WORK
from segattn.planning.fingerprint import Fingerprint, LabelSize

# Slices count as thick where the spacing across them is more than this many times that within them.
THICK_RATIO = 3
# Each grid on trial is this much coarser than the one before.
_STEP = 1.05
# Resampling blurs the image too, so it is only worth it if it divides the number of voxels by more than this.
_MIN_SAVING = 1.5
# An outline moves by a quarter of a voxel on average, and a little more where it is curved.
_OUTLINE_SHIFT = 0.27
# No grid is used on which a label would keep less Dice than this.
_LEAST_DICE = 0.6
# To tell inside from outside, a patch should be twice as long as a structure. A thin one, such as a vessel, is known
# by its close surroundings however far it runs, and needs only this many times its thickness.
_VIEW_PER_EXTENT, _VIEW_PER_CHORD = 2, 16
# A network's outline is off by a share of a voxel. So a grid that is coarser by a label's chord costs this much Dice.
_BLUR_PRICE = 0.25
# The Dice that a short run loses if its patch is too short by a factor of e, or if it goes through e times too few
# scans. The first grows with the square of the shortfall. A longer run loses less, by this power of its work.
_VIEW_PRICE, _SCANS_PRICE, _PRICE_POWER = 0.2, 0.02, -0.3
_AMPLE_SCANS = 100
# A mere trial of a few steps is given the grid of this much work, so that it shows what a real run would do.
_LEAST_WORK = 5e6


def choose_spacing(
    fingerprint: Fingerprint, axes: list[int], patch_voxels: float, work: float
) -> tuple[list[float], str]:
    """The spacing in mm and the reason: the scans' typical spacing, coarsened where that is the cheaper loss.

    Args:
        fingerprint: The dataset.
        axes: The axes that the network sees. No other is coarsened.
        patch_voxels: The voxels that a patch may hold.
        work: The voxels that the budget can train on.
    """
    native, extent, sizes = typical_spacing(fingerprint), fingerprint.extent_mm, fingerprint.label_sizes
    priced_work = max(work, _LEAST_WORK)
    discount = (priced_work / SHORT_RUN_WORK) ** _PRICE_POWER

    def loss(spacing: np.ndarray) -> float:
        view = _view_mm(extent[axes], spacing[axes], patch_voxels)
        blurred = _BLUR_PRICE * np.mean([np.linalg.norm((spacing - native) / size.chord_mm) for size in sizes])
        unseen = np.mean([np.log(_wanted_view_mm(size, extent)[axes] / view).clip(min=0) ** 2 for size in sizes])
        too_few = max(0, math.log(_AMPLE_SCANS * (extent / spacing).clip(min=1).prod() / priced_work))
        return blurred + discount * (_VIEW_PRICE * unseen + _SCANS_PRICE * too_few)

    spacing = min([native, *_coarser_grids(fingerprint, native, axes)], key=loss)
    if spacing is native:
        reason = _reason_to_keep(fingerprint, native, axes)
    else:
        reason = _reason_to_coarsen(fingerprint, native, spacing, axes, work)
    return [float(f"{step:.6g}") for step in spacing], reason


def typical_spacing(fingerprint: Fingerprint) -> np.ndarray:
    """The median spacing. Across thick slices the 10th percentile keeps the detail of the finer scans."""
    spacing = np.median(fingerprint.spacings_mm, axis=0)
    thickest, in_plane = np.argmax(spacing), np.sort(spacing)[1]
    thinner = max(np.percentile(fingerprint.spacings_mm[:, thickest], 10), in_plane)
    has_slices = np.median(fingerprint.shapes, axis=0).min() > 1
    if has_slices and spacing[thickest] > THICK_RATIO * in_plane and thinner < 0.99 * spacing[thickest]:
        spacing[thickest] = thinner
    return spacing


def surviving_dice(size: LabelSize, native: np.ndarray, spacing: np.ndarray) -> float:
    """The Dice of a mask with itself, once it has been resampled from its native grid to a coarser one and back.

    Resampling moves both ends of each chord, so the loss is that shift over the chord's length.
    """
    shift_mm = _OUTLINE_SHIFT * np.sqrt(spacing**2 - native**2)
    return max(0.0, 1 - float(np.linalg.norm(shift_mm / size.chord_mm)))


def _coarser_grids(fingerprint: Fingerprint, native: np.ndarray, axes: list[int]) -> Iterator[np.ndarray]:
    """Ever coarser grids, for as long as every label survives. The finest axes go first."""
    # The depth of a single slice is often nominal, and must not decide anything.
    free = np.isin(range(3), axes) & (np.median(fingerprint.shapes, axis=0) > 1)
    spacing, finest = native, native[free].min(initial=np.inf)
    while (
        finest < fingerprint.extent_mm.max()
        and min(surviving_dice(size, native, spacing) for size in fingerprint.label_sizes) >= _LEAST_DICE
    ):
        if (spacing / native).prod() > _MIN_SAVING:
            yield spacing
        finest *= _STEP
        spacing = np.where(free, np.maximum(native, finest), native)


def _view_mm(extent_mm: np.ndarray, spacing: np.ndarray, patch_voxels: float) -> np.ndarray:
    """The sides of the largest patch: as near to a cube as it can be without leaving the scan."""
    view, volume = extent_mm.copy(), patch_voxels * spacing.prod()
    for done, axis in enumerate(np.argsort(extent_mm)):
        view[axis] = min(extent_mm[axis], volume ** (1 / (len(view) - done)))
        volume /= view[axis]
    return view


def _wanted_view_mm(size: LabelSize, extent_mm: np.ndarray) -> np.ndarray:
    return np.min([_VIEW_PER_EXTENT * size.extent_mm, _VIEW_PER_CHORD * size.chord_mm, extent_mm], axis=0)


def _reason_to_coarsen(
    fingerprint: Fingerprint, native: np.ndarray, spacing: np.ndarray, axes: list[int], work: float
) -> str:
    widest = max(fingerprint.label_sizes, key=lambda size: size.extent_mm[axes].max())
    frailest = min(fingerprint.label_sizes, key=lambda size: surviving_dice(size, native, spacing))
    scans = work / (fingerprint.extent_mm / spacing).clip(min=1).prod()
    return (
        f"label {widest.name} is about {fingerprint.length_text(widest.extent_mm[axes].max())} across, so a patch "
        f"needs a coarser grid than the scans' own to see around it; the budget then buys {scans:,.0f} scans, and "
        f"label {frailest.name} keeps a Dice of about {surviving_dice(frailest, native, spacing):.2f}"
    )


def _reason_to_keep(fingerprint: Fingerprint, native: np.ndarray, axes: list[int]) -> str:
    thinnest = min(fingerprint.label_sizes, key=lambda size: size.chord_mm[axes].min())
    thinner_slices = (native != np.median(fingerprint.spacings_mm, axis=0))[axes].any()
    return (
        f"the median{', with the 10th percentile across thick slices' if thinner_slices else ''}; label "
        f"{thinnest.name} is about {fingerprint.length_text(thinnest.chord_mm[axes].min())} thick, and a coarser "
        "grid would cost more in detail than it gains in view"
    )
