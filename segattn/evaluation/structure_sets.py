"""Scoring where the prediction or the reference is an RTSTRUCT or a SEG, which has names and no values."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine

from segattn.config import Settings
from segattn.data.case_names import folded, name_of
from segattn.data.cases import Case
from segattn.data.reading import read_scan
from segattn.data.reference import read_reference
from segattn.data.structure_names import matching_structures
from segattn.errors import InputError, listing, warn, without_warnings
from segattn.io import read_mask, read_structures, segment_names
from segattn.io.paths import is_structure_set
from segattn.io.structures import structure_names
from segattn.runtime.limits import MAX_MANIFEST_BYTES, read_text, require_voxels
from segattn.runtime.outputs import csv_rows
from segattn.volumes.geometry import Volume
from segattn.volumes.labels import LabelMap, look_up
from segattn.volumes.sizes import with_spacing

_NAME_THEM = "Name the labels with the `labels` or the `structures` setting, as by passing --config RUN/config.yaml."


def common_frame(case: Case, prediction: Path | None) -> Volume:
    """The grid to score on: that of the scan, or of a mask that has all its slices, or else one around both SEGs."""
    files = [*filter(None, [prediction]), *case.masks]
    with without_warnings():
        if case.images:
            return read_scan(replace(case, images=case.images[:1]))
        whole = next((file for file in files if not is_structure_set(file)), None)
        frame = (
            read_mask(whole, threshold=case.mask_threshold if whole in case.masks else None)
            if whole
            else _around(files)
        )
    return with_spacing(frame, case.spacing_mm, given=True) if case.spacing_mm else frame


def predicted_values(file: Path, frame: Volume, labels: LabelMap | None, settings: Settings) -> np.ndarray:
    """The mask values (i, j, k) of a predicted structure set."""
    names = structure_names(file) or []
    named = labels or _named_by_values(names, file)
    structures = _by_label(names, named, settings, file)
    values = LabelMap(
        {label: (int(value),) for label, value in zip(named.names, named.written_values[1:], strict=True)}
    )
    predicted = Case(file.name, (), file, structures=structures, mask_threshold=settings.mask_threshold)
    return read_reference(predicted, frame, values, settings.grid_mismatch, labels)


def renumbered(values: np.ndarray, file: Path, labels: LabelMap, settings: Settings) -> np.ndarray:
    """A predicted label map with the values that the references' structures get, which need not be the model's."""
    names = segment_names(file) or names_in_table(file)
    if all(name.isdecimal() and name not in labels.classes for name in names.values()):
        if len(labels.classes) > 1:
            numbering = listing(f"{value} for {name}" for value, name in labels.value_names.items())
            warn(f"The predictions name no labels, so their values are taken as {numbering}.", _NAME_THEM)
        return values
    value_of = dict(zip(labels.names, labels.written_values[1:].tolist(), strict=True))
    label_of = {
        name: label for label, own in _by_label([*names.values()], labels, settings, file).items() for name in own
    }
    table = {old: value_of[label_of[name]] for old, name in names.items() if name in label_of}
    return look_up(values, {0: 0} | table, labels.written_values.dtype)


def names_in_table(prediction: Path) -> dict[int, str]:
    """By value, the names in the table of volumes that `predict` wrote beside a mask."""
    table = prediction.with_name("volumes.csv")
    rows = csv_rows(read_text(table, MAX_MANIFEST_BYTES)) if table.is_file() else ()
    own = (row for row in rows if row.get("case") == name_of(prediction) and row.get("name"))
    return {int(row["label"]): row["name"] for row in own if re.fullmatch(r"-?\d+", row.get("label") or "")}


def _by_label(names: list[str], labels: LabelMap, settings: Settings, file: Path) -> dict[str, tuple[str, ...]]:
    """By label, the predicted names that mean it: its own name or else those that the settings give."""
    own = {label: tuple(name for name in names if folded(name) == folded(label)) for label in labels.names}
    patterns = {label: each for label, each in (settings.structures or {}).items() if own.get(label) == ()}
    others = [name for name in names if not any(name in found for found in own.values())]
    structures = {label: found for label, found in own.items() if found} | matching_structures(others, patterns)
    if unused := [repr(name) for name in names if not any(name in found for found in structures.values())]:
        cause = f"These predicted structures are none of the labels, and are not scored: {listing(unused)}."
        warn(cause, _NAME_THEM, file, severity="note" if structures else "warning")
    return structures


def _named_by_values(names: list[str], file: Path) -> LabelMap:
    """A model whose labels have no names calls its structures 1, 2 and so on."""
    if words := [repr(name) for name in names if not re.fullmatch(r"[1-9]\d{0,8}", name)]:
        raise InputError(f"Nothing says which values of the reference these are: {listing(words)}.", _NAME_THEM, file)
    return LabelMap.of_values(map(int, names))


def _around(files: list[Path]) -> Volume:
    """Each SEG leaves out its own empty frames, so neither grid need hold the other's."""
    try:
        masks = [read_structures(file)[0].mask() for file in files]
    except InputError as error:
        remedy = "Give the references as a dataset with their scans, such as the folder that was exported."
        raise InputError(error.problem.cause, remedy, error.problem.file) from None
    affine = max(masks, key=lambda mask: mask.grid.shape[2]).affine
    corners = np.rint(apply_affine(np.linalg.inv(affine), np.vstack([mask.grid.corners_mm() for mask in masks])))
    shape = np.ptp(corners, axis=0).astype(int) + 1
    require_voxels(shape, files[0], "Together, the two masks span")
    placed = np.column_stack([affine[:, :3], affine @ [*corners.min(axis=0), 1]])
    return replace(masks[0], array=np.zeros(shape, np.uint8), affine=placed)
