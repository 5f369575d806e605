"""`segattn explain`: whether a model's attention maps mean anything."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from segattn.config.files import ConfigSource, Overrides, load_settings
from segattn.config.plan import label_settings
from segattn.data.split_record import SplitRecord
from segattn.errors import AnyPath, InputError, without_warnings
from segattn.evaluation.explanation import Explanation
from segattn.inference.model import Model, load_model
from segattn.inference.model_folder import results_folder
from segattn.networks.ensemble import Ensemble
from segattn.networks.sites import require_gates
from segattn.reports.explanation import explanation_report
from segattn.runs.dataset import load_dataset
from segattn.runs.folder import REPORT, claim_for_report
from segattn.runtime.outputs import json_text
from segattn.runtime.progress import Progress
from segattn.studies.gate_ablation import select_cases, try_gates
from segattn.volumes.sizes import SizeOption

DATA = "explanation.json"


def explain(
    model: AnyPath | Model,
    dataset: AnyPath,
    out: AnyPath | None = None,
    *,
    image: Sequence[str] = (),
    label: str | None = None,
    spacing_mm: SizeOption = None,
    device: str | None = None,
    config: ConfigSource = None,
    overrides: Overrides = None,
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
        spacing_mm: The size of the voxels, such as 0.2 or [1.5, 1.5, 10], in the file's own order of axes. It outranks
            what the files say.
        device: Where a model that is given by its folder runs.
        config: Settings, such as the run's own. `device` is used, and those that say how the dataset is read, such as
            the patterns, `structures` and `missing_masks`. The labels are the model's.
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
    settings = load_settings(config, overrides, image, label, spacing_mm=spacing_mm, device=device)
    folder = None if out is None else results_folder(out)
    if folder:
        claim_for_report(folder, DATA, overwrite=overwrite)
    record = None if isinstance(model, Model) else SplitRecord.read(Path(model))
    seen = record.trained_on(0) if record else None
    model = model if isinstance(model, Model) else load_model(model, device=settings.device)
    if isinstance(model.network, Ensemble):
        raise InputError("Each fold of an ensemble has gates of its own.", "Explain one fold, such as RUN/folds/0.")
    require_gates(model.network)
    with_labels = settings.model_copy(update=label_settings(model.plan))
    checked = load_dataset(dataset, with_labels, model.plan.channels)
    cases, design = select_cases(checked.report, seen)
    read = partial(checked.read, channels=len(model.plan.normalization))
    with without_warnings():
        explanation, example = try_gates(model, cases, design, read, Progress(progress))
    if folder:
        folder.write_text(DATA, json_text(explanation.to_json()))
        folder.write_text(REPORT, explanation_report(explanation, example))
    return explanation
