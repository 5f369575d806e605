"""The plan, for people to read."""

from typing import Any

from segattn.config import Plan, Settings
from segattn.config.plan import Normalization, Window
from segattn.config.settings import DEFAULT_LOSS


def plan_rows(settings: Settings, plan: Plan) -> list[tuple[str, str, str]]:
    """Each choice's field, value and reason."""
    recipe, network = settings.training, settings.network
    in_pixels = plan.calibrated is False

    variant = f"{network.norm} norm, {network.encoder} encoder, {network.head} head"
    architecture = variant if network.architecture == "unet" else network.architecture
    loss = "" if recipe.loss == DEFAULT_LOSS else f", {recipe.loss} loss"

    def box(sizes: list[Any]) -> str:
        return "×".join(f"{size:.4g}" for size in sizes)

    values = {
        "budget": settings.time or f"{settings.steps} steps",
        "dim": f"{plan.dim}D",
        "slice_axis": str(plan.slice_axis),
        # The slice axis is never resampled, and the depth of a picture is nominal.
        "spacing_mm": box([plan.spacing_mm[axis] for axis in plan.axes]) + (" pixels" if in_pixels else ""),
        "normalization": ", ".join(map(_scheme, plan.normalization)),
        "patch_voxels": box(plan.patch_voxels),
        "batch_size": str(plan.batch_size),
        "widths": ", ".join(map(str, plan.widths)),
        "kernels": ", ".join(map(box, plan.kernels)),
        "strides": ", ".join(map(box, plan.strides)),
        "mirror_axes": ", ".join(map(str, plan.mirror_axes)) or "none",
        "recipe": f"{recipe.optimizer} at {recipe.learning_rate:g}, {architecture}{loss}",
        "augmentation": ", then ".join([f"{recipe.augmentation:g}", *recipe.transforms]),
    }
    titles = {"spacing_mm": "spacing"} if in_pixels else {}
    return [
        (titles.get(field, field), value, plan.reasons[field])
        for field, value in values.items()
        if field in plan.reasons
    ]


def _scheme(scheme: Normalization) -> str:
    if not isinstance(scheme, Window):
        return "z-score" if scheme.kind == "zscore" else scheme.kind
    kind = {"ct": "CT", "suv": "SUV", "fixed": "window", "mixed": "z-score, or CT"}[scheme.kind]
    return f"{kind} {scheme.low:.4g} to {scheme.high:.4g}"
