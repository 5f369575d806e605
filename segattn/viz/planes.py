"""The three anatomical planes, and the one place where voxels are turned into rows and columns."""

from dataclasses import dataclass

import numpy as np

from segattn.volumes.geometry import Shape


@dataclass(frozen=True)
class Plane:
    """A way to cut a canonical volume, in the radiological convention.

    Attributes:
        name: The anatomical name.
        normal: The axis that is cut.
        across: The axis that runs along a row.
        down: The axis that runs along a column.
        letters: The directions at the left, right, top and bottom edge.
    """

    name: str
    normal: int
    across: int
    down: int
    letters: str

    def cut(self, array: np.ndarray, position: Shape) -> np.ndarray:
        """The slice of a canonical array (..., x, y, z) through a voxel, as a view (..., rows, columns)."""
        slices = np.moveaxis(array, [self.normal - 3, self.down - 3, self.across - 3], [0, -2, -1])
        # Canonical axes point right, anterior and superior, which are shown at the left or the top.
        return slices[position[self.normal], ..., ::-1, ::-1]


PLANES = (
    Plane("Axial", normal=2, across=0, down=1, letters="RLAP"),
    Plane("Coronal", normal=1, across=0, down=2, letters="RLSI"),
    Plane("Sagittal", normal=0, across=1, down=2, letters="APSI"),
)


def planes_of(shape: Shape) -> tuple[Plane, ...]:
    """All three planes, or the one in which a single slice lies."""
    flat = tuple(plane for plane in PLANES if shape[plane.normal] == 1)
    return flat[:1] or PLANES
