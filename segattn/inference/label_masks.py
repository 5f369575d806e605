"""One mask for each label of a prediction."""

from collections.abc import Iterator, Mapping

from segattn.volumes.geometry import Volume
from segattn.volumes.labels import LabelMap


class LabelMasks(Mapping[str, Volume]):
    """By name, each label's voxels as booleans. A mask is made when it is asked for, since it has the scan's size."""

    def __init__(self, values: Volume, labels: LabelMap) -> None:
        self._values, self._labels = values, labels

    def __getitem__(self, name: str) -> Volume:
        return self._values.with_array(self._labels.inside(self._values.array, name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._labels.classes)

    def __len__(self) -> int:
        return len(self._labels.classes)
