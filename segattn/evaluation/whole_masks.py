"""Reading a prediction from `masks/<case>/`, where a model with overlapping labels writes each of them whole."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from segattn.data.alignment import aligned_mask
from segattn.data.case_names import folded, name_of, safe_name
from segattn.data.cases import Case
from segattn.data.reference import organ_voxels
from segattn.io import list_scans, read_mask
from segattn.runtime.choices import GridMismatch
from segattn.runtime.outputs import OutputFolder
from segattn.volumes.geometry import Volume
from segattn.volumes.labels import LabelMap


def masks_folder(prediction: Path, case: Case) -> Path | None:
    """The folder with a mask for each label beside a predicted label map. A dataset may have one of that name too."""
    folder = prediction.parent / "masks" / name_of(prediction)
    if not folder.is_dir() or folder.resolve() in (mask.resolve().parent for mask in case.masks):
        return None
    written = OutputFolder(prediction.parent)
    own = (written.owns(file.relative_to(prediction.parent).as_posix()) for file in list_scans(folder))
    return folder if not written.owns(prediction.name) or any(own) else None


def label_files(folder: Path | None, names: Iterable[str]) -> dict[str, Path]:
    """By label, its own file. It is empty unless each of these labels has one."""
    files = {folded(name_of(file)): file for file in list_scans(folder)} if folder else {}
    keys = {name: folded(safe_name(name)) for name in names}
    found = {name: files[key] for name, key in keys.items() if key in files}
    return found if len(set(found.values())) == len(keys) else {}


def read_whole(files: dict[str, Path], frame: Volume, labels: LabelMap, grid_mismatch: GridMismatch) -> np.ndarray:
    """The mask values (i, j, k) of overlapping labels, on the grid of `frame`."""
    codes = np.zeros_like(frame.array[0], dtype=labels.value_type, subok=False)
    for index, name in enumerate(labels.names):
        mask = aligned_mask(read_mask(files[name]), frame, grid_mismatch)
        codes[organ_voxels(mask, name, files[name])] |= 1 << index
    return labels.decode(codes)
