"""Knowing what a case's files were made from, and whether they are still as they were written."""

import gzip
import hashlib
import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from segattn.data.cases import Case
from segattn.errors import InputError, refusing_os_errors, warn, without_warnings
from segattn.inference.measuring import label_volumes_ml, volume_rows
from segattn.inference.prediction_folder import LABEL_MASKS, PredictionFolder
from segattn.inference.review import Review
from segattn.io import read_mask, read_volume, scan_files
from segattn.io.paths import is_structure_set
from segattn.volumes.geometry import Grid, Volume
from segattn.volumes.labels import LabelMap
from segattn.volumes.sizes import VoxelSize, by_affine

_CHANGED = "This file has been cut short or changed since it was written, so its case is predicted again."
# A mask that has changed and still reads whole was corrected by someone, whose work must not be lost.
_EDITED = (
    "This mask has been edited since it was written, so --resume neither counts it as the model's nor replaces it.",
    "Move it to another folder, or predict this scan with --overwrite.",
)
_RESIZED = "This mask was made when its scan's size was read differently, so its case is predicted again."


@dataclass(frozen=True)
class Origin:
    """What a mask is made from, as hashes. `Prediction.save` knows none of them.

    Attributes:
        recipe: Of the model and the options.
        key: Of those, the size that the user gave, and the scan's bytes.
        first_key: The key that release 0.1.0 gave, which knew neither such a size nor sidecar files.
    """

    recipe: str | None = None
    key: str | None = None
    first_key: str | None = None

    @classmethod
    def of(cls, recipe: str, case: Case, spacing_mm: VoxelSize | None) -> "Origin":
        key = hashlib.sha256(f"{recipe}{spacing_mm or ''}".encode())
        first_key = hashlib.sha256(recipe.encode())
        for path in (path for image in case.images for path in scan_files(image)):
            with refusing_os_errors("read the file"):
                digest = _digest(path)
            key.update(digest)
            if path.suffix.lower() != ".json":
                first_key.update(digest)
        return cls(recipe_hash(recipe), key.hexdigest(), first_key.hexdigest())

    def made(self, note: dict[str, Any]) -> bool:
        """Whether the mask that has this note was made from the same."""
        return bool(note["key"] == (self.key if "checksums" in note else self.first_key))


def recipe_hash(recipe: str) -> str:
    return hashlib.sha256(recipe.encode()).hexdigest()[:16]


def record_complete(
    folder: PredictionFolder, case: str, mask: str, origin: Origin, rows: list[list[Any]], review: Review | None = None
) -> None:
    files = filter(folder.owns, folder.existing(*folder.outputs(case, mask)))
    checksums = {file: _digest(folder.root / file).hex() for file in files}
    made_by = {"model": folder.model_id, "recipe": origin.recipe, "key": origin.key}
    results = {"volumes": rows, "review": review and vars(review)}
    folder.record(mask, {"case": case, **made_by, **results, "checksums": checksums})


def is_intact(folder: PredictionFolder, mask: str, scan: Path) -> bool:
    """Whether all the files of a mask's case are there, with the checksums that they were written with."""
    checksums = folder.notes[mask]["checksums"]
    changed = [file for file in folder.existing(*checksums) if _digest(folder.root / file).hex() != checksums[file]]
    for file in changed:
        if (file == mask or file.startswith(f"{LABEL_MASKS}/")) and _is_whole(folder.root / file, scan):
            raise InputError(*_EDITED, folder.root / file)
    return all(map(folder.existing, checksums)) and _none_changed(folder, changed)


def adopt_unchecked(folder: PredictionFolder, mask: str, origin: Origin, scan: Volume, labels: LabelMap) -> bool:
    """Check a case of release 0.1.0, which noted no checksums, by reading it. If it is sound, it is noted anew."""
    note = folder.notes[mask]
    values = _mask_values(folder.root / mask)
    if values is None or values.shape != scan.grid.shape:
        return _none_changed(folder, [mask])
    volumes = _measured(values, by_affine(scan).grid, labels)
    if not np.allclose([*volumes.values()], [ml for *_, ml in note["volumes"]], rtol=1e-9, atol=0):
        raise InputError(*_EDITED, folder.root / mask)
    files = list(filter(folder.owns, note["files"]))
    if not all(map(folder.existing, files)):
        return False
    if not scan.grid.matches(by_affine(scan).grid):
        warn(_RESIZED, file=folder.root / mask, severity="note")
        return False
    if not _none_changed(folder, (file for file in files if not _reads_to_its_end(folder.root / file))):
        return False
    record_complete(folder, note["case"], mask, origin, volume_rows(volumes, labels, scan, None))
    return True


def _none_changed(folder: PredictionFolder, changed: Iterable[str]) -> bool:
    for file in changed:
        warn(_CHANGED, file=folder.root / file)
        return False
    return True


def _is_whole(mask: Path, scan: Path) -> bool:
    if not is_structure_set(mask):
        return _mask_values(mask) is not None
    with without_warnings():
        drawn_on = read_volume(scan)
    return _mask_values(mask, drawn_on) is not None


def _mask_values(mask: Path, scan: Volume | None = None) -> np.ndarray | None:
    """None for a damaged file."""
    try:
        with without_warnings():
            return read_mask(mask, scan).array[0]
    except InputError:
        return None


def _measured(values: np.ndarray, grid: Grid, labels: LabelMap) -> dict[str, float]:
    written = labels.written_values.tolist()
    # A value that two codes share is counted for the first.
    counts = [np.count_nonzero(values == value) * (written.index(value) == code) for code, value in enumerate(written)]
    return label_volumes_ml(np.array(counts), labels, grid)


def _reads_to_its_end(path: Path) -> bool:
    try:
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        elif path.suffix == ".gz":
            with gzip.open(path) as stream:
                return stream.seek(0, 2) > 0
    except (OSError, EOFError, ValueError, zlib.error):
        return False
    return True


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
