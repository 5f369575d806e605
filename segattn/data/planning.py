"""From a fingerprint, the settings and the work that the budget buys, to a plan. A pure function."""

import math
import re
from typing import Any

import numpy as np

from segattn.config import CTWindow, Normalization, Plan, Settings, ZScore, validated
from segattn.data.fingerprint import Fingerprint, looks_like_ct
from segattn.data.preprocess import AIR_HU
from segattn.data.sidedness import AXIS_NAMES, sided_axes
from segattn.data.topology import fit_patch, level_kernels, pool_strides, round_patch
from segattn.errors import InputError, warn
from segattn.limits import require_voxels

_THICK = 3
# The first width, the work up to which it is chosen, and its cost per voxel relative to width 16.
_WIDTH_TIERS = ((8, 1e8, 0.6), (16, 2e10, 1.0), (32, math.inf, 3.0))
_MAX_WIDTH = {2: 512, 3: 320}
_STEP_VOXELS = (2 * 32**3, 2 * 128**3)
_BATCH = {2: (8, 32), 3: (2, 8)}
# Scans are coarsened until they hold this many patches, but no structure gets thinner than this many voxels.
_PATCHES_PER_SCAN = {2: 16, 3: 4}
_THINNEST_VOXELS = {2: 8, 3: 5}


def make_plan(fingerprint: Fingerprint, settings: Settings, work: float) -> Plan:
    """Plan a run.

    Args:
        fingerprint: The dataset.
        settings: Whatever they fix is kept, and the rest is chosen to suit it.
        work: The voxels that the budget lets a network of first width 16 train on.
    """
    fixed = settings.plan
    reasons = {}

    def choose(field: str, choice: Any, reason: str) -> Any:
        given = settings.dim if field == "dim" else getattr(fixed, field)
        reasons[field] = reason if given is None else "as set"
        return choice if given is None else given

    flat = bool((fingerprint.shapes.min(axis=1) == 1).all())
    dim = choose("dim", 2 if flat else 3, "the scans are single slices" if flat else "the scans are volumes")
    spacing, spacing_reason = _typical_spacing(fingerprint)
    slice_axis = choose("slice_axis", *_slice_axis(fingerprint)) if dim == 2 else fixed.slice_axis
    if dim == 3 and slice_axis is not None:
        raise InputError("plan.slice_axis is set for a 3D network.", "Pass --dim 2, or leave it out.")
    axes = [axis for axis in range(3) if axis != slice_axis]
    if fixed.patch_voxels and len(fixed.patch_voxels) != dim:
        raise InputError(f"plan.patch_voxels is {fixed.patch_voxels}.", f"A {dim}D network needs {dim} sizes.")

    _warn_of_other_planes(fingerprint, spacing, slice_axis)

    first_width, _, cost = next(tier for tier in _WIDTH_TIERS if work < tier[1])
    # More work buys both more steps and larger ones, in equal measure.
    step_voxels = np.clip(7 * math.sqrt(work) / cost, *_STEP_VOXELS)
    patch_voxels = math.prod(fixed.patch_voxels or [step_voxels / (fixed.batch_size or _BATCH[dim][0])])

    extent = np.median(fingerprint.shapes * fingerprint.spacings_mm, axis=0)
    coarse = _coarsened(fingerprint, spacing, extent, axes, patch_voxels)
    if not np.array_equal(coarse, spacing):
        spacing_reason += ", coarsened for this budget as far as the thinnest structure allows or a patch needs"
    spacing = np.array(choose("spacing_mm", [float(f"{step:.6g}") for step in coarse], spacing_reason))

    shape = np.round(extent / spacing).clip(min=1)
    require_voxels(shape, None, "At plan.spacing_mm, a typical scan would have")
    patch = np.array(fixed.patch_voxels or fit_patch(shape[axes], spacing[axes], patch_voxels))
    levels = _fixed_levels(settings)
    strides = _per_axis(
        "strides",
        choose(
            "strides",
            pool_strides(patch, spacing[axes], levels),
            "the finest axes are halved down to 4 voxels",
        ),
        dim,
    )
    kernels = level_kernels(patch, spacing[axes], strides)
    widths = [min(first_width << level, _MAX_WIDTH[dim]) for level in range(len(strides) + 1)]
    typical = " × ".join(f"{size:.0f}" for size in shape[axes])
    patch = choose("patch_voxels", round_patch(patch, strides), f"what the budget affords of a typical {typical} scan")
    batch = int(np.clip(step_voxels // math.prod(patch), *_BATCH[dim]))
    fields = {
        "dim": dim,
        "channels": list(fingerprint.channels),
        "labels": fingerprint.labels.declaration(),
        "spacing_mm": spacing.tolist(),
        "slice_axis": slice_axis,
        "patch_voxels": patch,
        "strides": strides,
        "kernels": _per_axis("kernels", choose("kernels", kernels, "3, but 1 across thick slices"), dim),
        "widths": choose("widths", widths, "as wide as the budget can train, doubling with each level"),
        "batch_size": choose("batch_size", batch, f"a step of this budget takes about {step_voxels:,.0f} voxels"),
        "mirror_axes": sorted(set(choose("mirror_axes", *_mirror_axes(fingerprint, axes, fixed.mirror_axes)))),
    }
    require_voxels([fields["batch_size"], *patch], None, "A batch of patches would have")
    fields["normalization"], reasons["normalization"] = _normalization(fingerprint, fixed.normalization)
    return validated(Plan, fields | {"reasons": reasons})


def _typical_spacing(fingerprint: Fingerprint) -> tuple[np.ndarray, str]:
    spacing = np.median(fingerprint.spacings_mm, axis=0)
    thickest = int(np.argmax(spacing))
    thinner = max(np.percentile(fingerprint.spacings_mm[:, thickest], 10), np.sort(spacing)[1])
    if spacing[thickest] > _THICK * np.sort(spacing)[1] and thinner < 0.99 * spacing[thickest]:
        spacing[thickest] = thinner
        return spacing, "the median, with the 10th percentile across thick slices"
    return spacing, "the median"


def _slice_axis(fingerprint: Fingerprint) -> tuple[int, str]:
    single = np.flatnonzero(np.median(fingerprint.shapes, axis=0) == 1)
    if single.size:
        return int(single[-1]), "the scans are one voxel deep along it"
    spacing = np.median(fingerprint.spacings_mm, axis=0)
    if spacing.max() > 1.1 * spacing[2]:
        return int(np.argmax(spacing)), "the slices are thickest along it"
    return 2, "axial slices, since no other axis is coarser"


def _warn_of_other_planes(fingerprint: Fingerprint, spacing: np.ndarray, slice_axis: int | None) -> None:
    """One plan serves all scans, so those sliced along another axis than most lose detail in their own plane."""
    usual = int(np.argmax(spacing)) if slice_axis is None else slice_axis
    if slice_axis is None and spacing[usual] <= _THICK * spacing.min():
        return
    spacings = fingerprint.spacings_mm
    flat = (fingerprint.shapes == 1).any(axis=1) & (fingerprint.shapes[:, usual] > 1)
    if count := np.count_nonzero(flat | (spacings.max(axis=1) > _THICK * spacings[:, usual])):
        warn(
            f"{count} of the {len(spacings)} scans are sliced along another axis than {AXIS_NAMES[usual]}, as the "
            "plan is, so the network sees them across their slices. Stacks tilted near 45° fall on either side.",
            "Train one model for each plane, or train in 3D with the same plan.spacing_mm on every axis.",
        )


def _coarsened(
    fingerprint: Fingerprint, spacing: np.ndarray, extent_mm: np.ndarray, axes: list[int], patch_voxels: float
) -> np.ndarray:
    """Coarsen the finest axes until a patch sees enough of a scan, or a structure would get too thin."""
    classes = ([s.chord_mm for s in fingerprint.structures(name) if s] for name in fingerprint.labels.names)
    thinnest = np.min([np.percentile(chords, 25, axis=0) for chords in classes if chords], axis=0)
    coarsest = np.where(np.isin(range(3), axes), np.maximum(thinnest / _THINNEST_VOXELS[len(axes)], spacing), spacing)
    floor, result = spacing.min(), spacing
    while floor < coarsest.max() and (extent_mm / result)[axes].prod() > _PATCHES_PER_SCAN[len(axes)] * patch_voxels:
        floor *= 1.05
        result = np.clip(floor, spacing, coarsest)
    # Resampling blurs, which a small saving is not worth.
    return result if (result / spacing).prod() > 1.5 else spacing


def _fixed_levels(settings: Settings) -> int | None:
    plan = settings.plan
    lists = {
        "plan.widths": (plan.widths, 0),
        "plan.kernels": (plan.kernels, 0),
        "plan.strides": (plan.strides, 1),
    }
    lists["gate"] = (None if isinstance(settings.gate, str) else settings.gate, 1)  # type: ignore[assignment]
    levels = {key: len(values) + extra for key, (values, extra) in lists.items() if values is not None}
    if len(set(levels.values())) > 1 or min(levels.values(), default=2) < 2:
        raise InputError(
            "The depth is in dispute: "
            + ", ".join(f"{key} gives {count} levels" for key, count in levels.items())
            + ".",
            "There are at least two levels. Widths and kernels take one entry a level; strides and gates one fewer.",
        )
    return next(iter(levels.values()), None)


def _per_axis(field: str, levels: list[list[int]], dim: int) -> list[list[int]]:
    if any(len(level) not in (1, dim) for level in levels):
        raise InputError(f"plan.{field} is {levels}.", f"Give each level one number, or {dim} for a {dim}D network.")
    return [level * dim if len(level) == 1 else level for level in levels]


def _mirror_axes(fingerprint: Fingerprint, axes: list[int], given: list[int] | None) -> tuple[list[int], str]:
    sided = {axis: evidence for axis, evidence in sided_axes(fingerprint).items() if axis in axes}
    for axis in sided.keys() & set(given or ()):
        warn(
            f"plan.mirror_axes mirrors {AXIS_NAMES[axis]}, although {sided[axis]}.",
            f"Leave axis {axis} out, unless you are sure that the side does not matter.",
        )
    reason = "; ".join(f"not {AXIS_NAMES[axis]}, since {evidence}" for axis, evidence in sided.items())
    return [axis for axis in axes if axis not in sided], reason or "no label keeps to a side"


def _normalization(fingerprint: Fingerprint, given: list[Any] | None) -> tuple[list[Normalization], str]:
    count = fingerprint.intensity_ranges.shape[1]
    if given and len(given) not in (1, count):
        raise InputError(
            f"plan.normalization has {len(given)} entries for {count} channels.",
            "Give one, or one for each channel.",
        )
    # One name may stand for a file of several channels, such as a colour picture.
    names = fingerprint.channels if len(fingerprint.channels) == count else ("",) * count
    choices: list[tuple[Any, str]] = [
        (given[channel % len(given)], "as set") if given else _intensity_kind(fingerprint, channel, names[channel])
        for channel in range(count)
    ]
    schemes = [
        _ct_window(fingerprint, channel) if kind == "ct" else ZScore() if kind == "zscore" else kind
        for channel, (kind, _) in enumerate(choices)
    ]
    return schemes, "; ".join(dict.fromkeys(reason for _, reason in choices))


def _intensity_kind(fingerprint: Fingerprint, channel: int, name: str) -> tuple[str, str]:
    words = set(re.findall("[a-z]+", name.lower()))
    if words & {"ct", "cta", "cect", "ncct"} and not words & {"pet", "suv"}:
        return (
            "ct",
            f"the channel is named {name}, so it is clipped to the labels' range and scaled alike in every scan",
        )
    if looks_like_ct(fingerprint, channel) and not words & {"mr", "mri"}:
        return "ct", "the intensities run from air to tissue in HU, so they are clipped to the labels' range"
    return "zscore", "not CT, so each scan is scaled by its own mean and deviation"


def _ct_window(fingerprint: Fingerprint, channel: int) -> CTWindow:
    structures = (found for name in fingerprint.labels.names for found in fingerprint.structures(name) if found)
    values = np.concatenate([structure.intensities[channel] for structure in structures]).astype(np.float64)
    values = np.where(np.isfinite(values), values, AIR_HU).clip(min=AIR_HU)
    low, high = np.percentile(values, (0.5, 99.5))
    # Labels of nearly one intensity must not flatten their surroundings into the same value.
    margin = max(0, 0.1 * np.ptp(np.median(fingerprint.intensity_ranges[:, channel], axis=0)) - (high - low)) / 2
    low, high = max(low - margin, AIR_HU), high + margin
    std = max(values.clip(low, high).std(), (high - low) / 10) or 1.0
    return CTWindow(low=low, high=high, mean=values.clip(low, high).mean(), std=std)
