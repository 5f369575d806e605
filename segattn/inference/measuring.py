"""The size of each label in a mask."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from segattn.volumes.geometry import Grid, Volume
from segattn.volumes.labels import LabelMap
from segattn.volumes.units import pixel_mm2


def label_volumes_ml(counts: np.ndarray, label_map: LabelMap, grid: Grid) -> dict[str, float]:
    """Each label's volume, from the counts of `LabelMap.count`."""
    return dict(zip(label_map.names, (label_map.voxels(counts) * grid.voxel_ml).tolist(), strict=True))


def label_areas_mm2(volumes_ml: Mapping[str, float], grid: Grid) -> dict[str, float] | None:
    """Each label's area in a single slice; None where there are several."""
    pixel = pixel_mm2(grid)
    return None if pixel is None else {name: ml / grid.voxel_ml * pixel for name, ml in volumes_ml.items()}


def volume_rows(volumes_ml: Mapping[str, float], labels: LabelMap, scan: Volume, frame: int | None) -> list[list[Any]]:
    """For each label, what the ledger notes: its value, name and volume, whether that is true, its area, the frame."""
    areas = label_areas_mm2(volumes_ml, scan.grid) or {}
    return [
        [value, name, ml, scan.calibrated, areas.get(name), frame]
        for value, (name, ml) in zip(labels.written_values[1:].tolist(), volumes_ml.items(), strict=True)
    ]
