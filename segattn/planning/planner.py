"""The order in which the planning rules are applied, and how they give way to what the user has set."""

from typing import Any

import numpy as np

from segattn.config import Plan, Settings
from segattn.config.schema import validated
from segattn.errors import InputError
from segattn.planning.capacity import Capacity
from segattn.planning.dimension import choose_dim, choose_slice_axis, warn_of_other_planes
from segattn.planning.fingerprint import Fingerprint
from segattn.planning.intensity import choose_normalization
from segattn.planning.mirroring import choose_mirror_axes
from segattn.planning.patch import affordable_patch_voxels, choose_batch_size, fit_patch, round_patch
from segattn.planning.spacing import choose_spacing
from segattn.planning.topology import choose_kernels, choose_strides, choose_widths
from segattn.runtime.limits import require_voxels


def make_plan(fingerprint: Fingerprint, settings: Settings, capacity: Capacity) -> Plan:
    """Plan a run. Whatever the settings fix is kept, and the rest is chosen to suit it."""
    fixed, work = settings.plan, capacity.rounded_work
    fields: dict[str, Any] = {"channels": fingerprint.channels, "labels": fingerprint.labels.declaration()}
    fields["overlapping"] = fingerprint.labels.overlapping
    reasons = {}

    def settle(field: str, choice: Any, reason: str) -> Any:
        """Enter a field and its reason in the plan, and return its value. The user's value beats the rule's choice."""
        given = settings.dim if field == "dim" else getattr(fixed, field)
        fields[field], reasons[field] = (choice, reason) if given is None else (given, "as set")
        return fields[field]

    # The axes that the network sees.
    dim = settle("dim", *choose_dim(fingerprint, settings))
    if dim == 3 and fixed.slice_axis is not None:
        raise InputError("plan.slice_axis is set for a 3D network.", "Pass --dim 2, or leave it out.")
    if fixed.patch_voxels and len(fixed.patch_voxels) != dim:
        raise InputError(f"plan.patch_voxels is {fixed.patch_voxels}.", f"A {dim}D network needs {dim} sizes.")
    slice_axis = settle("slice_axis", *choose_slice_axis(fingerprint)) if dim == 2 else None
    axes = [axis for axis in range(3) if axis != slice_axis]
    warn_of_other_planes(fingerprint, slice_axis)

    # The spacing, which depends on how much of a scan one patch can hold.
    step_voxels, limit = capacity.step_voxels(dim, fingerprint.labels.targets.channels)
    patch_voxels = affordable_patch_voxels(step_voxels, dim, fixed)
    spacing = np.array(settle("spacing_mm", *choose_spacing(fingerprint, axes, patch_voxels, work)))
    shape = np.round(fingerprint.extent_mm / spacing).clip(min=1)
    require_voxels(shape, None, "At plan.spacing_mm, a typical scan would have")

    # The strides follow from a rough patch, which is then rounded so that they divide it.
    rough_patch = np.array(fixed.patch_voxels or fit_patch(shape[axes], spacing[axes], patch_voxels))
    strides = choose_strides(rough_patch, spacing[axes], _fixed_levels(settings))
    strides = _per_axis("strides", settle("strides", strides, "the finest axes are halved down to 4 voxels"), dim)
    patch_reason = f"what the {limit} affords of a typical {' × '.join(f'{size:.0f}' for size in shape[axes])} scan"
    patch = settle("patch_voxels", round_patch(rough_patch, strides), patch_reason)

    kernels = choose_kernels(rough_patch, spacing[axes], strides)
    kernels = _per_axis("kernels", settle("kernels", kernels, "3, but 1 across thick slices"), dim)
    widths = choose_widths(work, len(strides) + 1, dim)
    settle("widths", widths, "as wide as the budget can train, doubling with each level")
    batch_size = choose_batch_size(step_voxels, patch, len(fingerprint.cases) * shape.prod())
    batch_size = settle("batch_size", batch_size, f"the {limit} affords {step_voxels:,.0f} voxels a step")
    mirror_axes = settle("mirror_axes", *choose_mirror_axes(fingerprint, axes, fixed.mirror_axes))
    require_voxels([batch_size, *patch], None, "A batch of patches would have")
    fields["normalization"], reasons["normalization"] = choose_normalization(fingerprint, fixed.normalization)
    on_suv_scale = any(scheme.kind == "suv" for scheme in fields["normalization"])
    fields["suv"] = on_suv_scale if fingerprint.suv is None else fingerprint.suv

    # A plan spells out what the settings may give in short.
    fields.update(slice_axis=slice_axis, strides=strides, kernels=kernels, mirror_axes=sorted(set(mirror_axes)))
    return validated(Plan, fields | {"calibrated": fingerprint.calibrated, "reasons": reasons})


def _fixed_levels(settings: Settings) -> int | None:
    """The number of levels that the user's lists imply, or None if no list is set."""
    plan = settings.plan
    one_a_level = {"plan.widths": plan.widths, "plan.kernels": plan.kernels}
    one_fewer = {"plan.strides": plan.strides, "gate": settings.gate}
    levels = {
        key: len(values) + 1 if key in one_fewer else len(values)
        for key, values in (one_a_level | one_fewer).items()
        if isinstance(values, list)
    }
    if len(set(levels.values())) > 1 or min(levels.values(), default=2) < 2:
        raise InputError(
            f"The depth is in dispute: {', '.join(f'{key} gives {count} levels' for key, count in levels.items())}.",
            "There are at least two levels. Widths and kernels take one entry a level; strides and gates one fewer.",
        )
    return next(iter(levels.values()), None)


def _per_axis(field: str, levels: list[list[int]], dim: int) -> list[list[int]]:
    """Give each level one number for each axis, where the user may have given one for all."""
    if any(len(level) not in (1, dim) for level in levels):
        raise InputError(f"plan.{field} is {levels}.", f"Give each level one number, or {dim} for a {dim}D network.")
    return [level * dim if len(level) == 1 else level for level in levels]
