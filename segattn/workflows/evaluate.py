"""`segattn evaluate`: score a folder of predictions against references."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from segattn.config_files import ConfigSource, load_settings
from segattn.data.layouts import pair_masks
from segattn.errors import InputError, warn
from segattn.evaluation.scores import score_case
from segattn.evaluation.summary import SCORE_FILES, Evaluation, summarize, write_scores
from segattn.geometry import Volume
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
        config: Settings, of which `labels` is used. Without it, every non-zero value is a label.
        overrides: Settings by dotted key.
        out: A folder for `scores.csv` and `scores.json`.
        allow_missing: Score a reference without a prediction as a miss, instead of refusing it.
        overwrite: Replace earlier scores in `out`.
        progress: Show progress on stderr.
    """
    declared = load_settings(config, overrides).label_map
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

    cases, values = {}, set()
    for name, prediction_file, reference_file in Progress(progress).track(pairs, "Scoring"):
        reference = read_mask(reference_file)
        predicted = (
            _on_grid(read_mask(prediction_file), reference) if prediction_file else np.zeros_like(reference.array)
        )
        present = {int(value) for mask in (predicted, reference.array) for value in np.unique(mask[mask != 0])}
        cases[name] = score_case(
            predicted[0], reference.array[0], reference.grid, declared or LabelMap.of_values(present)
        )
        values |= present
    if declared and (others := sorted(values - declared.known_values)):
        warn(f"The `labels` setting does not name the values {others}, so they were scored as background.")
    evaluation = summarize(cases, (declared or LabelMap.of_values(values)).names)
    if folder:
        write_scores(evaluation, folder)
    return evaluation


def _on_grid(prediction: Volume, reference: Volume) -> np.ndarray:
    array = prediction.reordered_like(reference)
    if array is None:
        apart = np.linalg.norm(prediction.grid.corners_mm().mean(0) - reference.grid.corners_mm().mean(0))
        raise InputError(
            f"The prediction, of shape {prediction.grid.shape}, is not on the grid of its reference {reference.path}, "
            f"of shape {reference.grid.shape}. Their centres are {apart:.3g} mm apart.",
            "Check that they belong to the same scan, and that the reference has that scan's geometry.",
            prediction.path,
        )
    return array
