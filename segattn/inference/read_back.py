"""Reading a case's mask back from a folder of predictions, whatever its format, to draw it on its scan."""

from pathlib import Path

import numpy as np

from segattn.config import Plan
from segattn.data.alignment import aligned_mask
from segattn.data.cases import Case
from segattn.inference.model_input import read_model_input, split_frames
from segattn.io import read_mask, read_volume
from segattn.io.structures import named_structures
from segattn.volumes.geometry import Volume
from segattn.volumes.labels import LabelMap
from segattn.volumes.sizes import VoxelSize


def read_back(
    case: Case, mask: Path, plan: Plan, spacing_mm: VoxelSize | None, frame: int | None
) -> tuple[Volume, np.ndarray]:
    """The scan, or this frame of a series, and the mask's values (i, j, k) in its order."""
    series = read_model_input(case.images, plan, spacing_mm or case.spacing_mm, frames=frame is not None)
    scan = split_frames(series, plan)[frame or 0]
    if frame is not None:
        masks = read_volume(mask)
        return scan, _in_order_of(scan, masks.with_array(masks.array[frame].astype(plan.label_map.value_type)))
    values = _painted(mask, scan, plan.label_map)
    return scan, _in_order_of(scan, read_mask(mask)) if values is None else values


def _painted(mask: Path, scan: Volume, labels: LabelMap) -> np.ndarray | None:
    """The values of a file of named structures; None for a plain label map."""
    structures = named_structures(mask, scan)
    if structures is None:
        return None
    by_name = {structure.name: structure for structure in structures}
    values = np.full(scan.grid.shape, labels.background[0], labels.written_values.dtype)
    for index in labels.painting_order:
        if structure := by_name.get(labels.names[index]):
            values[_in_order_of(scan, structure.mask()) != 0] = labels.written_values[1 + index]
    return values


def _in_order_of(scan: Volume, mask: Volume) -> np.ndarray:
    return aligned_mask(mask, scan, "resample")
