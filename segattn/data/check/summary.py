"""A dataset in a few numbers."""

from collections.abc import Iterable, Sequence
from statistics import median
from typing import Any

from segattn.data.cases import Dataset
from segattn.data.check.case_checks import CaseSummary
from segattn.volumes.labels import LabelMap


def summarise(dataset: Dataset, cases: Sequence[CaseSummary], labels: LabelMap, channels: int) -> dict[str, Any]:
    """Counts, and the spread of shapes, spacings, intensities and label volumes, as plain JSON types."""
    names = dataset.channels if len(dataset.channels) == channels else [str(index) for index in range(channels)]
    ranges = [summary.intensities for summary in cases if len(summary.intensities) == channels]
    volumes_ml = {
        name: [
            voxels * summary.voxel_ml
            for summary in cases
            if (voxels := sum(summary.label_voxels.get(value, 0) for value in values))
        ]
        for name, values in labels.classes.items()
    }
    return {
        "cases": len(cases),
        "groups": len({(s.case.group, None if s.case.group else s.case.name) for s in cases}),
        "test_cases": sum(case.split == "test" for case in dataset.cases),
        "shape": [_spread(sizes) for sizes in zip(*(summary.shape for summary in cases), strict=True)],
        "spacing_mm": [_spread(steps) for steps in zip(*(summary.spacing_mm for summary in cases), strict=True)],
        "channels": [
            {
                "name": name,
                "lowest": _spread(case[index][0] for case in ranges),
                "highest": _spread(case[index][1] for case in ranges),
            }
            for index, name in enumerate(names)
        ],
        "labels": [
            {"name": name, "values": list(labels.classes[name]), "cases": len(ml), "volume_ml": _spread(ml)}
            for name, ml in volumes_ml.items()
        ],
    }


def _spread(values: Iterable[float]) -> dict[str, float] | None:
    ordered = sorted(values)
    return {"min": ordered[0], "median": median(ordered), "max": ordered[-1]} if ordered else None
