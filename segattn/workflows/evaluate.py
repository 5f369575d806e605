"""`segattn evaluate`: score a folder of predictions against references."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from segattn.config.files import ConfigSource, load_settings
from segattn.config.settings import GridMismatch
from segattn.data.dataset_json import declared_labels, read_description
from segattn.data.layouts import pair_masks
from segattn.data.reading import aligned_mask
from segattn.errors import InputError, warn, without_warnings
from segattn.evaluation.scores import score_case
from segattn.evaluation.summary import SCORE_FILES, Evaluation, summarize, write_scores
from segattn.io import read_mask
from segattn.runs.folder import REPORT, require_no_run
from segattn.runtime.outputs import OutputFolder
from segattn.runtime.progress import Progress
from segattn.volumes.geometry import Volume
from segattn.volumes.labels import LabelMap

_DRAWN = 3


def evaluate(
    predictions: str | os.PathLike[str],
    references: str | os.PathLike[str],
    *,
    tolerance_mm: float | None = None,
    config: ConfigSource = None,
    overrides: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    allow_missing: bool = False,
    overwrite: bool = False,
    progress: bool = True,
) -> Evaluation:
    """Score masks by overlap, surface, volume and lesions, for each case and label.

    Args:
        predictions: A folder of masks, or one mask.
        references: Likewise. Masks are paired by case name.
        tolerance_mm: How far apart two surfaces may lie and still agree, for surface Dice. By default 2.
        config: Settings, of which `labels`, `grid_mismatch` and `tolerance_mm` are used. Without `labels` every
            non-zero value is a label, unless a `dataset.json` beside the references' folder declares regions or an
            ignore label.
        overrides: Settings by dotted key.
        out: A folder for `scores.csv`, `scores.json` and `report.html`.
        allow_missing: Score a reference without a prediction as a miss, instead of refusing it.
        overwrite: Replace earlier scores in `out`.
        progress: Show progress on stderr.
    """
    settings = load_settings(config, overrides, tolerance_mm=tolerance_mm)
    declared = settings.label_map
    folder = None if out is None else OutputFolder(out)
    if folder:
        require_no_run(folder)
        folder.claim(*SCORE_FILES, REPORT, overwrite=overwrite)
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
        declared, ignore = beside if beside.targets.regions else None, beside.ignore

    def labels_for(values: set[int]) -> LabelMap:
        return declared or replace(LabelMap.of_values(values - set(ignore)), ignore=ignore)

    cases, values = {}, set()
    for name, prediction_file, reference_file in Progress(progress).track(pairs, "Scoring"):
        predicted, reference = _read_pair(prediction_file, reference_file, settings.grid_mismatch)
        present = {int(value) for mask in (predicted.array[0].T, reference.T) for value in np.unique(mask[mask != 0])}
        cases[name] = score_case(
            predicted.array[0], reference, predicted.grid, labels_for(present), settings.tolerance_mm
        )
        values |= present
    if declared and (others := sorted(values - declared.known_values)):
        warn(f"The `labels` setting does not name the values {others}, so they were scored as background.")
    evaluation = summarize(cases, labels_for(values).names)
    if folder:
        # Only now, since matplotlib takes longer to load than many a folder takes to score.
        from segattn.reports.evaluation import evaluation_report, masks_snapshot, worst_cases

        write_scores(evaluation, folder)
        files = {name: (prediction_file, reference_file) for name, prediction_file, reference_file in pairs}
        with without_warnings():
            snapshots = [
                masks_snapshot(name, *_read_pair(*files[name], settings.grid_mismatch), labels_for(values))
                for name in worst_cases(evaluation)[:_DRAWN]
            ]
        folder.write_text(REPORT, evaluation_report(evaluation, settings.tolerance_mm, snapshots))
    return evaluation


def _labels_beside(references: Path) -> LabelMap | None:
    """What the dataset that the references belong to declares, since regions and ignored voxels change scores."""
    file = (references if references.is_dir() else references.parent).resolve().parent / "dataset.json"
    return declared_labels(read_description(file), file) if file.is_file() else None


def _read_pair(
    prediction_file: Path | None, reference_file: Path, grid_mismatch: GridMismatch
) -> tuple[Volume, np.ndarray]:
    """The prediction, whose grid is its scan's, and the reference on that grid."""
    reference = read_mask(reference_file)
    if prediction_file is None:
        return reference.with_array(np.zeros_like(reference.array[0])), reference.array[0]
    prediction = read_mask(prediction_file)
    return prediction, aligned_mask(reference, prediction, grid_mismatch)
