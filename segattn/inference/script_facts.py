"""The further facts of an export with which its script gives segattn's own masks, or knows that it cannot."""

from typing import Any

from segattn.inference.model_folder import ModelSpec
from segattn.inference.scale import counts_only_pixels
from segattn.inference.tiling import side_multiples

# The fields that the script follows, or that have no effect on a mask. It refuses a model that sets any other.
_KNOWN = {
    *("dim", "channels", "labels", "overlapping", "normalization", "suv", "spacing_mm", "calibrated", "slice_axis"),
    *("patch_voxels", "fixed_window", "batch_size", "widths", "kernels", "strides", "mirror_axes", "reasons"),
    *("growth", "overlap", "skip_background", "kind", "low", "high", "mean", "std"),
}
_NORMALIZATIONS = ("zscore", "ct", "suv", "fixed")


def script_facts(spec: ModelSpec, *, any_size: bool) -> dict[str, Any]:
    """`any_size` says whether the graph has been found to hold for larger windows than the patch."""
    return {
        "mask_type": spec.plan.label_map.written_values.dtype.name,
        "ignores_spacing": counts_only_pixels(spec),
        "windows": _windows(spec),
        "any_size": any_size,
        "not_reproduced": _not_reproduced(spec),
    }


def _windows(spec: ModelSpec) -> dict[str, Any]:
    """What `tiling.tile` goes by, for all three axes."""
    plan = spec.plan
    multiples = side_multiples(plan)
    return spec.windows.model_dump() | {
        "fixed": plan.fixed_window,
        "patch": plan.window_voxels,
        "multiples": [multiples.get(axis, 1) for axis in range(3)],
        "slice_axis": plan.slice_axis,
        "width": plan.widths[0],
        "classes": len(plan.labels) + 1,
    }


def _not_reproduced(spec: ModelSpec) -> list[str]:
    plan = spec.plan
    sections = (plan, spec.windows, *plan.normalization)
    found = [f"`{key}`" for section in sections for key in section.model_dump(exclude=_KNOWN, exclude_defaults=True)]
    found += [f"`{scheme.kind}` normalisation" for scheme in plan.normalization if scheme.kind not in _NORMALIZATIONS]
    if spec.largest_part and plan.label_map.targets.regions and not plan.overlapping:
        found.append("`largest_part` of nested regions")
    return list(dict.fromkeys(found))
