"""The files that describe a run."""

import json
import os
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

from segattn.config import CTWindow, Plan, Settings
from segattn.config_files import settings_yaml
from segattn.data.survey import Survey
from segattn.errors import InputError
from segattn.evaluation.summary import SCORE_FILES
from segattn.limits import MAX_MANIFEST_BYTES, read_text
from segattn.outputs import OutputFolder, json_text

RUN_FILES = (
    "config.yaml",
    "plan.json",
    "split.json",
    "environment.json",
    "metrics.csv",
    "model/model.json",
    "model/weights.safetensors",
    *(f"validation/{name}" for name in SCORE_FILES),
    "report.html",
)
RUN_FORMAT_VERSION = 1
_PACKAGES = ("segattn", "torch", "monai", "pytorch-lightning", "numpy", "scipy", "nibabel")


def describe_run(folder: OutputFolder, settings: Settings, plan: Plan, survey: Survey, machine: dict[str, Any]) -> None:
    names = [case.name for case in survey.cases]
    split = {
        "training": [name for name in names if name not in survey.validation],
        "validation": [name for name in names if name in survey.validation],
        "content_hashes": {summary.case.name: summary.digest for summary in survey.report.cases},
    }
    environment = {
        "format_version": RUN_FORMAT_VERSION,
        "python": platform.python_version(),
        "platform": platform.platform(),
        "cores": os.cpu_count(),
        **machine,
        "packages": {package: version(package) for package in _PACKAGES},
    }
    folder.write_text("config.yaml", settings_yaml(settings))
    folder.write_text("plan.json", json_text(plan.model_dump(mode="json")))
    folder.write_text("split.json", json_text(split))
    folder.write_text("environment.json", json_text(environment))


def trained_on(run: Path) -> set[str] | None:
    """The content hashes of a run's training cases; None for a folder that does not record them."""
    file = run / "split.json"
    if not file.is_file():
        return None
    try:
        split = json.loads(read_text(file, MAX_MANIFEST_BYTES))
        return {split["content_hashes"][name] for name in split["training"]}
    except (ValueError, KeyError, TypeError):
        raise InputError("The run's record of its split is damaged.", "Give its model folder instead.", file) from None


def plan_rows(settings: Settings, plan: Plan) -> list[tuple[str, str, str]]:
    """The plan for people to read: field, value and reason."""

    def box(sizes: list[Any]) -> str:
        return "×".join(f"{size:.4g}" for size in sizes)

    values = {
        "budget": settings.time or f"{settings.steps} steps",
        "dim": f"{plan.dim}D",
        "slice_axis": str(plan.slice_axis),
        "spacing_mm": box(plan.spacing_mm),
        "normalization": ", ".join(
            f"CT {scheme.low:.4g} to {scheme.high:.4g}" if isinstance(scheme, CTWindow) else "z-score"
            for scheme in plan.normalization
        ),
        "patch_voxels": box(plan.patch_voxels),
        "batch_size": str(plan.batch_size),
        "widths": ", ".join(map(str, plan.widths)),
        "kernels": ", ".join(map(box, plan.kernels)),
        "strides": ", ".join(map(box, plan.strides)),
        "mirror_axes": ", ".join(map(str, plan.mirror_axes)) or "none",
    }
    return [(field, value, plan.reasons[field]) for field, value in values.items() if field in plan.reasons]
