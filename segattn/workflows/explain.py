"""`segattn explain`: whether a model's attention maps mean anything."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from segattn.config.files import ConfigSource, load_settings
from segattn.data.cases import Case
from segattn.data.check import check_dataset
from segattn.data.layouts import find_dataset, order_channels
from segattn.data.reading import read_image, read_reference
from segattn.data.split_record import SplitRecord
from segattn.errors import InputError, without_warnings
from segattn.evaluation.explanation import Explanation
from segattn.inference.model import Model, load_model
from segattn.inference.model_folder import results_folder
from segattn.networks.ensemble import Ensemble
from segattn.networks.sites import require_gates
from segattn.reports.explanation import explanation_report
from segattn.runs.folder import REPORT, require_no_run
from segattn.runtime.outputs import json_text
from segattn.runtime.progress import Progress
from segattn.studies.gate_ablation import select_cases, try_gates
from segattn.volumes.geometry import Volume

DATA = "explanation.json"


def explain(
    model: str | os.PathLike[str] | Model,
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    image: Sequence[str] = (),
    label: str | None = None,
    device: str | None = None,
    config: ConfigSource = None,
    overrides: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Explanation:
    """For each gate, measure how well its map marks the structures, and the Dice that is lost without it.

    Args:
        model: A model, or its folder. Given a run folder, the cases that it trained on are left out.
        dataset: Labelled cases: a dataset folder or CSV manifest, or the root of the patterns.
        out: A folder for `explanation.json` and `report.html`.
        image: Patterns for the images, as for `--image`.
        label: A pattern for the labels, as for `--label`.
        device: Where a model that is given by its folder runs.
        config: Settings, of which `grid_mismatch`, `device` and the patterns are used. The labels are the model's.
        overrides: Settings by dotted key.
        overwrite: Replace an earlier explanation in `out`.
        progress: Show progress on stderr.

    Returns:
        For each gate, the AUROC of its maps, the Dice that is lost without it, and a verdict.

    Raises:
        InputError: The model has no gate or is an ensemble, or the dataset has errors or no usable case.

    Example:
        >>> explanation = segattn.explain("runs/first", "my_data")
        >>> explanation.sites[0].site
        'skip0'
    """
    settings = load_settings(config, overrides, device=device, image_patterns=image, label_pattern=label)
    folder = None if out is None else results_folder(out)
    if folder:
        require_no_run(folder)
        folder.claim(DATA, REPORT, overwrite=overwrite)
    record = None if isinstance(model, Model) else SplitRecord.read(Path(model))
    seen = set(record.trained_on(0)) if record else None
    model = model if isinstance(model, Model) else load_model(model, device=settings.device)
    if isinstance(model.network, Ensemble):
        raise InputError("Each fold of an ensemble has gates of its own.", "Explain one fold, such as RUN/folds/0.")
    require_gates(model.network)
    labels = model.plan.label_map
    found = find_dataset(Path(dataset), image=settings.image_patterns, label=settings.label_pattern)
    found = order_channels(found, model.plan.channels)
    report = check_dataset(found, labels=labels, grid_mismatch=settings.grid_mismatch)
    report.require_ok()
    cases, design = select_cases(report, labels, seen)

    def read(case: Case) -> tuple[Volume, np.ndarray]:
        scan = read_image(case.images, len(model.plan.normalization))
        return scan, read_reference(case, scan, found.labels, settings.grid_mismatch)

    with without_warnings():
        explanation, example = try_gates(model, cases, design, read, Progress(progress))
    if folder:
        folder.write_text(DATA, json_text(explanation.to_json()))
        folder.write_text(REPORT, explanation_report(explanation, example))
    return explanation
