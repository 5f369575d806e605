"""From a fingerprint, the settings and the work that the budget buys, to a plan. A pure function."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from segattn.config import Plan, Settings
from segattn.config.schema import validated
from segattn.errors import InputError, warn
from segattn.planning.fingerprint import Fingerprint
from segattn.planning.intensity import choose_normalization
from segattn.planning.sidedness import sided_axes
from segattn.planning.topology import fit_patch, level_kernels, pool_strides, round_patch
from segattn.runtime.limits import require_voxels
from segattn.volumes.geometry import AXIS_NAMES

_THICK = 3
# The work from which they are chosen, the first width, and the greatest in 2D and in 3D.
_WIDTH_TIERS = ((0, 8, {2: 64, 3: 64}), (1e7, 16, {2: 128, 3: 128}), (5e9, 32, {2: 512, 3: 320}))
# More work buys both more steps and larger ones. This power leads from what is best for minutes on a CPU,
# 2 × 32³ voxels a step, to nnU-Net's 250,000 steps of 2 × 128³.
_STEP_WORK, _STEP_VOXELS, _STEP_POWER = 2**26, 2 * 32**3, 0.39
_MIN_STEP_VOXELS = 2 * 24**3
_MIN_BATCH = {2: 6, 3: 2}
# A batch holds no more than this share of the dataset, or the steps would lose their noise.
_BATCH_SHARE = 0.05
# Scans are coarsened until they hold this many patches, but no structure gets thinner than this many voxels. The
# second pair is for scans so large that most of the budget would otherwise go on their background.
_COARSENING = {2: ((16, 8.0), (256, 4.0)), 3: ((4, 5.0), (32, 2.5))}
# Nor are they coarsened once the budget can go through this many of them.
_AMPLE_SCANS = 5000


@dataclass(frozen=True)
class Capacity:
    """What a budget buys on a device.

    Attributes:
        work: The voxels that a network of first width 16 could train on.
        memory: The bytes that a step may take.
    """

    work: float
    memory: float = math.inf

    @property
    def rounded_work(self) -> float:
        """The work to the nearest power of two, so that noise in a measured speed seldom changes a plan."""
        return 2.0 ** round(math.log2(max(self.work, 1)))

    def below(self, plan: Plan) -> "Capacity":
        """The capacity of a device on which this plan has proved too large."""
        voxels = plan.batch_size * math.prod(plan.patch_voxels)
        return Capacity(self.work, 0.6 * voxels * _voxel_bytes(plan.dim, plan.label_map.targets.channels))


def network_dim(fingerprint: Fingerprint, settings: Settings) -> int:
    return settings.dim or (2 if (fingerprint.shapes.min(axis=1) == 1).all() else 3)


def make_plan(fingerprint: Fingerprint, settings: Settings, capacity: Capacity) -> Plan:
    """Plan a run. Whatever the settings fix is kept, and the rest is chosen to suit it."""
    fixed = settings.plan
    reasons = {}

    def choose(field: str, choice: Any, reason: str) -> Any:
        given = settings.dim if field == "dim" else getattr(fixed, field)
        reasons[field] = reason if given is None else "as set"
        return choice if given is None else given

    dim = network_dim(fingerprint, settings)
    choose("dim", dim, "the scans are single slices" if dim == 2 else "the scans are volumes")
    spacing, spacing_reason = _typical_spacing(fingerprint)
    slice_axis = choose("slice_axis", *_slice_axis(fingerprint)) if dim == 2 else fixed.slice_axis
    if dim == 3 and slice_axis is not None:
        raise InputError("plan.slice_axis is set for a 3D network.", "Pass --dim 2, or leave it out.")
    axes = [axis for axis in range(3) if axis != slice_axis]
    if fixed.patch_voxels and len(fixed.patch_voxels) != dim:
        raise InputError(f"plan.patch_voxels is {fixed.patch_voxels}.", f"A {dim}D network needs {dim} sizes.")

    _warn_of_other_planes(fingerprint, spacing, slice_axis)

    _, first_width, max_width = [tier for tier in _WIDTH_TIERS if capacity.rounded_work >= tier[0]][-1]
    affordable = {
        "budget": max(_MIN_STEP_VOXELS, _STEP_VOXELS * (capacity.rounded_work / _STEP_WORK) ** _STEP_POWER),
        "memory": capacity.memory / _voxel_bytes(dim, fingerprint.labels.targets.channels),
    }
    limit, step_voxels = min(affordable.items(), key=lambda item: item[1])
    patch_voxels = math.prod(fixed.patch_voxels or [step_voxels / (fixed.batch_size or _MIN_BATCH[dim])])

    extent = np.median(fingerprint.shapes * fingerprint.spacings_mm, axis=0)
    coarse = _coarsened(fingerprint, spacing, extent, axes, patch_voxels, capacity.rounded_work)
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
    widths = [min(first_width << level, max_width[dim]) for level in range(len(strides) + 1)]
    typical = " × ".join(f"{size:.0f}" for size in shape[axes])
    patch = choose("patch_voxels", round_patch(patch, strides), f"what the {limit} affords of a typical {typical} scan")
    largest_batch = _BATCH_SHARE * len(fingerprint.cases) * shape.prod()
    batch = max(_MIN_BATCH[dim], int(min(step_voxels, largest_batch) // math.prod(patch)))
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
        "batch_size": choose("batch_size", batch, f"the {limit} affords {step_voxels:,.0f} voxels a step"),
        "mirror_axes": sorted(set(choose("mirror_axes", *_mirror_axes(fingerprint, axes, fixed.mirror_axes)))),
    }
    require_voxels([fields["batch_size"], *patch], None, "A batch of patches would have")
    fields["normalization"], reasons["normalization"] = choose_normalization(fingerprint, fixed.normalization)
    return validated(Plan, fields | {"reasons": reasons})


def _voxel_bytes(dim: int, outputs: int) -> int:
    """What a voxel of a step takes in memory, at the greatest widths and in half precision."""
    return (3300 if dim == 2 else 2200) + 24 * outputs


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
    fingerprint: Fingerprint,
    spacing: np.ndarray,
    extent_mm: np.ndarray,
    axes: list[int],
    patch_voxels: float,
    work: float,
) -> np.ndarray:
    """Coarsen the finest axes until a patch sees enough of a scan, or a structure would get too thin."""
    classes = ([s.chord_mm for s in fingerprint.structures(name) if s] for name in fingerprint.labels.names)
    thinnest = np.min([np.percentile(chords, 25, axis=0) for chords in classes if chords], axis=0)
    result = spacing
    for patches, voxels in _COARSENING[len(axes)]:
        coarsest = np.where(np.isin(range(3), axes), np.maximum(thinnest / voxels, spacing), spacing)
        floor = spacing.min()
        enough = max(patches * patch_voxels, work / _AMPLE_SCANS)
        while floor < coarsest.max() and (extent_mm / result)[axes].prod() > enough:
            floor *= 1.05
            result = np.maximum(result, np.minimum(floor, coarsest))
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
