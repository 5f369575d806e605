"""Where the frames of a DICOM SEG lie: on the grid of a scan, or else on one of their own.

A SEG usually leaves out its empty frames, and may be cropped or stored in another direction than its scan.
"""

from typing import NamedTuple

import numpy as np

from segattn.errors import InputError
from segattn.io.coordinates import FLIP_LPS, unit_normal
from segattn.io.formats.dicom.stack import Slice
from segattn.runtime.limits import require_voxels
from segattn.volumes.geometry import Grid

# In voxels, as for the slices of a series.
_TOLERANCE = 0.1
_SAME_PLACE_MM = 0.01


class Placement(NamedTuple):
    """Frames on a grid. `steps` (2, 3) lead to the next column and row, and `origins` is (frames, 3), in voxels."""

    grid: Grid
    steps: np.ndarray
    origins: np.ndarray

    def paste(self, frame: int, pixels: np.ndarray, mask: np.ndarray) -> int:
        """Set the voxels that a frame's pixels (columns, rows) mark, and count those that miss the grid."""
        voxels = self.origins[frame] + np.argwhere(pixels) @ self.steps
        within = ((voxels >= 0) & (voxels < mask.shape)).all(axis=1)
        mask[tuple(voxels[within].T)] = True
        return len(voxels) - int(within.sum())


def place_on(frames: list[Slice], grid: Grid) -> Placement | None:
    """None unless the frames' pixels are voxels of the grid, or would be if it were larger."""
    to_voxels = np.linalg.solve(grid.affine, FLIP_LPS)
    planes = np.array([frame.plane() for frame in frames]) @ to_voxels[:3, :3].T
    planes[:, 2] += to_voxels[:3, 3]
    steps, origins = np.rint(planes[0, :2]).astype(int), np.rint(planes[:, 2]).astype(int)
    if not np.array_equal(steps @ steps.T, np.eye(2)):
        return None
    farthest = np.abs(planes[:, 2] - origins) + frames[0].shape[1:] @ np.abs(planes[:, :2] - steps)
    across = np.abs(steps).sum(axis=0).argmin()
    # Frames that stand for thicker slices would leave stripes between them.
    thicker = _stated_gap(frames) > 1.5 * grid.spacing_mm[across] and 1 not in np.diff(np.unique(origins[:, across]))
    return Placement(grid, steps, origins) if farthest.max() < _TOLERANCE and not thicker else None


def place_alone(frames: list[Slice]) -> Placement:
    """On the grid from the first frame to the last."""
    planes = np.array([frame.plane() for frame in frames])
    normal = unit_normal(*planes[0, :2])
    depths = planes[:, 2] @ normal
    first, span = planes[depths.argmin(), 2], planes[depths.argmax(), 2] - planes[depths.argmin(), 2]
    gaps = np.diff(np.sort(depths))
    found = gaps[gaps > _SAME_PLACE_MM]
    thickness = abs(frames[0].numbers("SliceThickness", "0")[0])
    for gap in filter(None, [_stated_gap(frames), found.min() if len(found) else 0, thickness, not len(found)]):
        count = round(np.ptp(depths) / gap)
        step = span / count if count else normal * gap
        affine = FLIP_LPS @ np.vstack([np.column_stack([*planes[0, :2], step, first]), [0, 0, 0, 1]])
        if placement := place_on(frames, Grid((*frames[0].shape[1:], count + 1), affine)):
            require_voxels(placement.grid.shape, frames[0].path)
            return placement
    raise InputError(
        "The frames are not parallel and evenly spaced, so they form no grid.",
        "Give the series that they were drawn on. `segattn convert` takes it as --scan.",
        frames[0].path,
    )


def _stated_gap(frames: list[Slice]) -> float:
    return abs(frames[0].numbers("SpacingBetweenSlices", "0")[0])
