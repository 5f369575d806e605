"""The fourth axis of a series in time, which its mask gets too in any format that has room for it."""

from typing import NamedTuple

import numpy as np

from segattn.volumes.geometry import Volume


class TimeAxis(NamedTuple):
    """A fourth axis. Its `unit` is spelt as in NRRD, such as "s" or "ms", and is empty if the file names none."""

    frames: int
    step: float
    start: float = 0
    unit: str = ""

    def extend(self, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The steps (4, 4), one axis a column, and the origin (4,) in space and time."""
        steps = np.diag([0.0, 0, 0, self.step])
        steps[:3, :3] = affine[:3, :3]
        return steps, np.append(affine[:3, 3], self.start)


class Timed(NamedTuple):
    """The `source.header` of a format that keeps nothing else. Any other header may have a `time` as well."""

    time: TimeAxis | None


def time_axis(volume: Volume) -> TimeAxis | None:
    """The fourth axis of a volume's scan, if the volume has a channel for each of its frames."""
    time = getattr(volume.source and volume.source.header, "time", None)
    return time if time and len(volume.array) == time.frames > 1 else None
