"""`segattn evaluate`: score a folder of predictions against references."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from segattn.config import GridMismatch
from segattn.config_files import ConfigSource, load_settings
from segattn.data.layouts import pair_masks
from segattn.data.layouts.declarations import declared_labels, read_description
from segattn.data.reading import aligned_mask
from segattn.errors import InputError, warn
from segattn.evaluation.scores import score_case
from segattn.evaluation.summary import SCORE_FILES, Evaluation, summarize, write_scores
from segattn.geometry import Grid
from segattn.io import read_mask
from segattn.labels import LabelMap
from segattn.outputs import OutputFolder
from segattn.progress import Progress


def evaluate(
    predictions: str | os.PathLike[str],
    references: str | os.PathLike[str],
    *,
    config: ConfigSource = None,
    overrides: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    allow_missing: bool = False,
    overwrite: bool = False,
    progress: bool = True,
) -> Evaluation:
    """Score masks by Dice, IoU, precision, recall and HD95, for each case and label.

    Args:
        predictions: A folder of masks, or one mask.
        references: Likewise. Masks are paired by case name.
        config: Settings, of which `labels` and `grid_mismatch` are used. Without `labels` every non-zero value is
            a label, unless a `dataset.json` beside the references' folder declares regions or an ignore label.
        overrides: Settings by dotted key.
        out: A folder for `scores.csv` and `scores.json`.
        allow_missing: Score a reference without a prediction as a miss, instead of refusing it.
        overwrite: Replace earlier scores in `out`.
        progress: Show progress on stderr.
    """
    settings = load_settings(config, overrides)
    declared = settings.label_map
    folder = None if out is None else OutputFolder(out)
    if folder:
        folder.claim(*SCORE_FILES, overwrite=overwrite)
    pairs = pair_masks(Path(predictions), Path(references))
    if (missing := [name for name, prediction, _ in pairs if prediction is None]) and not allow_missing:
        raise InputError(
            f"There is no prediction for {len(missing)} of the {len(pairs)} references: {', '.join(missing[:10])}.",
            "Predict them, or pass --allow-missing to score them as misses.",
            predictions,
        )

    if missing:
        warn(f"These references have no prediction, and are scored against an empty one: {', '.join(missing)}.")
    ignore: tuple[int, ...] = ()
    if not declared and (beside := _labels_beside(Path(references))):
        declared, ignore = beside if beside.nested else None, beside.ignore

    def labels_for(values: set[int]) -> LabelMap:
        return declared or replace(LabelMap.of_values(values - set(ignore)), ignore=ignore)

    cases, values = {}, set()
    for name, prediction_file, reference_file in Progress(progress).track(pairs, "Scoring"):
        grid, predicted, reference = _read_pair(prediction_file, reference_file, settings.grid_mismatch)
        present = {int(value) for mask in (predicted, reference) for value in np.unique(mask[mask != 0])}
        cases[name] = score_case(predicted, reference, grid, labels_for(present))
        values |= present
    if declared and (others := sorted(values - declared.known_values)):
        warn(f"The `labels` setting does not name the values {others}, so they were scored as background.")
    evaluation = summarize(cases, labels_for(values).names)
    if folder:
        write_scores(evaluation, folder)
    return evaluation


def _labels_beside(references: Path) -> LabelMap | None:
    """What the dataset that the references belong to declares, since regions and ignored voxels change scores."""
    file = (references if references.is_dir() else references.parent).resolve().parent / "dataset.json"
    return declared_labels(read_description(file), file) if file.is_file() else None


def _read_pair(
    prediction_file: Path | None, reference_file: Path, grid_mismatch: GridMismatch
) -> tuple[Grid, np.ndarray, np.ndarray]:
    """The prediction's grid, which is its scan's, and both masks on it."""
    reference = read_mask(reference_file)
    if prediction_file is None:
        return reference.grid, np.zeros_like(reference.array[0]), reference.array[0]
    prediction = read_mask(prediction_file)
    return prediction.grid, prediction.array[0], aligned_mask(reference, prediction, grid_mismatch)
