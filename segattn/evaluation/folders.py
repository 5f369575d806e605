"""Scoring files of predicted masks against files of references."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from segattn.config import Settings
from segattn.config.settings import GridMismatch
from segattn.data.dataset_json import declared_labels, read_description
from segattn.data.layouts import pair_masks
from segattn.data.reading import aligned_mask
from segattn.errors import InputError, warn
from segattn.evaluation.scores import score_case
from segattn.evaluation.summary import Evaluation, summarize
from segattn.io import read_mask
from segattn.volumes.geometry import Volume
from segattn.volumes.labels import LabelMap

# A case's name, the file of its prediction if there is one, and the file of its reference.
Pair = tuple[str, Path | None, Path]


def find_pairs(predictions: Path, references: Path, *, allow_missing: bool) -> list[Pair]:
    pairs = pair_masks(predictions, references)
    missing = [name for name, prediction, _ in pairs if prediction is None]
    if missing and not allow_missing:
        raise InputError(
            f"There is no prediction for {len(missing)} of the {len(pairs)} references: {', '.join(missing[:10])}.",
            "Predict them, or pass --allow-missing to score them as misses.",
            predictions,
        )
    if missing:
        warn(f"These references have no prediction, and are scored against an empty one: {', '.join(missing)}.")
    return pairs


def score_pairs(pairs: Iterable[Pair], references: Path, settings: Settings) -> tuple[Evaluation, LabelMap]:
    """The scores, and the labels that were scored."""
    declared = settings.label_map
    ignore: tuple[int, ...] = ()
    if not declared and (beside := _labels_beside(references)):
        declared = beside if beside.targets.regions else None
        ignore = beside.ignore

    def labels_for(values: set[int]) -> LabelMap:
        return declared or replace(LabelMap.of_values(values - set(ignore)), ignore=ignore)

    cases, values = {}, set()
    for name, prediction_file, reference_file in pairs:
        predicted, reference = read_pair(prediction_file, reference_file, settings.grid_mismatch)
        present = {int(value) for mask in (predicted.array[0].T, reference.T) for value in np.unique(mask[mask != 0])}
        labels = labels_for(present)
        cases[name] = score_case(predicted.array[0], reference, predicted.grid, labels, settings.tolerance_mm)
        values |= present
    if declared and (others := sorted(values - declared.known_values)):
        warn(f"The `labels` setting does not name the values {others}, so they were scored as background.")
    labels = labels_for(values)
    return summarize(cases, labels.names), labels


def _labels_beside(references: Path) -> LabelMap | None:
    """What the dataset that the references belong to declares, since regions and ignored voxels change scores."""
    file = (references if references.is_dir() else references.parent).resolve().parent / "dataset.json"
    return declared_labels(read_description(file), file) if file.is_file() else None


def read_pair(
    prediction_file: Path | None, reference_file: Path, grid_mismatch: GridMismatch
) -> tuple[Volume, np.ndarray]:
    """The prediction, whose grid is its scan's, and the reference on that grid."""
    reference = read_mask(reference_file)
    if prediction_file is None:
        return reference.with_array(np.zeros_like(reference.array[0])), reference.array[0]
    prediction = read_mask(prediction_file)
    return prediction, aligned_mask(reference, prediction, grid_mismatch)
