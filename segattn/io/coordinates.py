"""What the formats share about world coordinates: LPS, shear, flat images and unknown orientation."""

import numpy as np

from segattn.errors import warn
from segattn.volumes.geometry import Volume, is_oriented

# From LPS to RAS, and back. It is also the affine of a picture, whose rows then show upright.
FLIP_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
FLIP_LPS.flags.writeable = False

GIVE_SIZE = "Give it with --spacing-mm, or in the `spacing_mm` column of a manifest."


def is_unit(lengths: np.ndarray) -> np.ndarray:
    """Which of these lengths are 1, but for rounding."""
    return np.abs(lengths - 1) < 1e-4


def unit_normal(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The direction across a slice with these two axes, or zeros if they span no plane."""
    normal = np.cross(first, second)
    return normal / (np.linalg.norm(normal) or 1)


def is_sheared(affine: np.ndarray) -> bool:
    directions = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    return bool(np.abs(directions.T @ directions - np.eye(3)).max() > 1e-4)


def written_dims(volume: Volume) -> int:
    """2 for a single slice of unknown orientation that loses nothing when it is written so, and otherwise 3."""
    unit = [0, 0, 1, 0]
    in_plane = np.array_equal(volume.affine[2], unit) and np.array_equal(volume.affine[:, 2], unit)
    return 2 if volume.grid.shape[2] == 1 and in_plane and not is_oriented(volume) else 3


def warn_unoriented() -> None:
    warn(
        "The header gives no orientation, so left and right are unknown.",
        "Check the sides in a viewer, or export the scan again with its orientation.",
    )
