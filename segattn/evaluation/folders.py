"""Scoring files of predicted masks against files of references."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from segattn.config import Settings
from segattn.data.alignment import aligned_mask
from segattn.data.cases import Case
from segattn.data.reading import knowing_size, read_scan
from segattn.data.reference import read_reference
from segattn.errors import InputError, warn, without_warnings
from segattn.evaluation.metrics import Scores
from segattn.evaluation.other_values import ValuesSeen, warn_of_other_values
from segattn.evaluation.references import Pair, References
from segattn.evaluation.scores import absent_scores, score_case
from segattn.evaluation.structure_sets import common_frame, predicted_values, renumbered
from segattn.evaluation.summary import Evaluation, summarize
from segattn.evaluation.whole_masks import label_files, masks_folder, read_whole
from segattn.evaluation.wording import mixed_sizes
from segattn.io import from_picture, read_mask
from segattn.io.paths import is_structure_set
from segattn.io.reading import read_source
from segattn.io.soft_masks import is_soft
from segattn.runtime.choices import GridMismatch
from segattn.runtime.limits import MAX_CLASSES
from segattn.volumes.geometry import Volume
from segattn.volumes.labels import LabelMap
from segattn.volumes.sizes import by_affine, with_spacing


def score_pairs(pairs: Iterable[Pair], references: References, settings: Settings) -> tuple[Evaluation, LabelMap]:
    """The scores, and the labels that were scored."""
    declared = references.scored
    ignore = declared.ignore if declared else references.ignore

    def labels_for(values: set[int]) -> LabelMap:
        return declared or replace(LabelMap.of_values(values - set(ignore)), ignore=ignore)

    cases: dict[str, dict[str, Scores]] = {}
    absent: dict[str, Scores] = {}
    seen = ValuesSeen()
    for case, file in pairs:
        predicted, reference = read_pair(case, file, references, settings)
        present = seen.add(predicted.array[0], reference)
        if not declared:
            _require_few_labels(seen.values - set(ignore), len(cases) + 1, case)
        grid, calibrated = predicted.grid, predicted.calibrated
        labels = labels_for(present if declared else present.union(map(int, case.not_drawn)))
        cases[case.name] = score_case(
            predicted.array[0],
            reference,
            grid,
            labels,
            settings.tolerance_mm,
            calibrated=calibrated,
            not_drawn=case.not_drawn,
        )
        absent[case.name] = absent_scores(grid, calibrated)
    warn_of_other_values(seen, declared, ignore)
    labels = labels_for(seen.values)
    complete = {name: dict.fromkeys(labels.names, absent[name]) | scores for name, scores in cases.items()}
    evaluation = summarize(complete, labels.names)
    if mixed := mixed_sizes(evaluation):
        warn(mixed, "Give their size in the `spacing_mm` column of a manifest.")
    return evaluation, labels


def _require_few_labels(values: set[int], case_count: int, last: Case) -> None:
    if len(values) > MAX_CLASSES:
        raise InputError(
            f"The masks of the first {case_count} case(s) hold {len(values):,} distinct values, past the limit of "
            f"{MAX_CLASSES:,} labels.",
            "If the values number single objects, give all objects of one kind the same value.",
            last.masks[0],
        )


def read_pair(case: Case, file: Path | None, references: References, settings: Settings) -> tuple[Volume, np.ndarray]:
    """The prediction in this file, at its true size where that is known, and the case's reference on the same grid."""
    labels, grid_mismatch = references.scored, settings.grid_mismatch
    reference = None if is_structure_set(case.masks[0]) else _read_mask(case.masks[0], case, case.mask_threshold)
    prediction = None if file is None or is_structure_set(file) else _read_prediction(file, case)
    frame = _frame(case, reference, prediction) if reference else common_frame(case, file)
    if reference and case.organs is None:
        expected = _plain_values(reference, frame, labels, grid_mismatch)
    else:
        expected = read_reference(case, frame, _organ_values(references, settings), grid_mismatch, labels)
    return frame.with_array(read_predicted(case, file, frame, labels, settings, prediction)), expected


def read_predicted(
    case: Case,
    file: Path | None,
    frame: Volume,
    labels: LabelMap | None,
    settings: Settings,
    prediction: Volume | None = None,
) -> np.ndarray:
    """The predicted mask values (i, j, k) on the grid of `frame`. `prediction` is the file, if it has been read."""
    if file is None:
        return np.zeros_like(frame.array[0], dtype=np.uint8)
    if labels and labels.overlapping and (files := label_files(masks_folder(file, case), labels.names)):
        with knowing_size(case.spacing_mm):
            return read_whole(files, frame, labels, settings.grid_mismatch)
    if is_structure_set(file):
        return predicted_values(file, frame, labels, settings)
    values = _plain_values(prediction or _read_prediction(file, case), frame, labels, settings.grid_mismatch)
    if labels and case.structures is not None and not settings.labels:
        return renumbered(values, file, labels, settings)
    return values


def _plain_values(mask: Volume, frame: Volume, labels: LabelMap | None, grid_mismatch: GridMismatch) -> np.ndarray:
    if labels:
        labels.require_plain(mask.array, mask.path)
    return mask.array[0] if mask is frame else aligned_mask(mask, frame, grid_mismatch)


def _frame(case: Case, reference: Volume, prediction: Volume | None) -> Volume:
    """The volume on whose grid a case is scored: the prediction, unless another knows the size better."""
    # Several lengths from the user are in the order of the scan's axes, which a mask need not share.
    if case.images and (len(case.spacing_mm) > 1 if case.spacing_mm else not reference.calibrated):
        with without_warnings():
            scan = read_scan(replace(case, images=case.images[:1]))
        if scan.calibrated:
            return scan
    if case.spacing_mm:
        return with_spacing(reference, case.spacing_mm, given=True)
    if prediction is None:
        return reference
    # A size that lies outside the reference's affine is easily lost on the way to a prediction.
    knows_more = reference.calibrated and (not prediction.calibrated or by_affine(reference) is not reference)
    return reference if knows_more else prediction


def _organ_values(references: References, settings: Settings) -> LabelMap | None:
    """The dataset numbers its organs by their names, unless the `labels` setting gives each of them one value."""
    given, organs = settings.label_map, references.labels.names if references.labels else []
    complete = given and all(len(given.classes.get(organ, ())) == 1 for organ in organs)
    return given if complete else references.labels


def _read_prediction(file: Path, case: Case) -> Volume:
    """The threshold is for the references, and for only those predictions that are no label maps."""
    if case.mask_threshold:
        with without_warnings():
            values = read_source(file, labels=True).array
        # A single soft reference is one label, so a prediction with several values is no label map either.
        if is_soft(values) or (case.organs is None and np.any((values != 0) & (values != values.max()))):
            return _read_mask(file, case, case.mask_threshold)
    return _read_mask(file, case)


def _read_mask(file: Path, case: Case, threshold: float | None = None) -> Volume:
    try:
        with knowing_size(case.spacing_mm):
            mask = read_mask(file, threshold=threshold)
    except InputError:
        _refuse_frames(file)
        raise
    return by_affine(mask) if case.spacing_from == "affine" else mask


def _refuse_frames(file: Path) -> None:
    with without_warnings():
        volume = read_source(file, labels=True)
    if len(volume.array) > 1 and not from_picture(volume):
        raise InputError(
            f"The mask has {len(volume.array)} frames or channels that differ, like a series in time from "
            "`predict --frames` or a one-hot mask, and only single masks are scored.",
            "Save each frame that has a reference as a mask of its own, with one whole number for each label.",
            file,
        ) from None
