"""Drawing where a patch lies in its case, and how it is rotated, scaled and mirrored. No voxel is touched here."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from monai.transforms import Randomizable

from segattn.config import Plan
from segattn.volumes.geometry import Box, Shape

# How often a patch is rotated and scaled, at strength 1 and at most. It is rare because resampling blurs the image
# and frays the labels, which a short run cannot afford.
_WARP_PROBABILITY, _MAX_WARP_PROBABILITY = 0.25, 0.4
_MAX_ROTATION = 0.25
_MAX_LOG_SCALE = 0.12
# Rotating between two axes whose spacings differ by more than this would only smear thick slices.
_MAX_ANISOTROPY = 2.5


class Patch(NamedTuple):
    """Where a patch lies. All but `box` have only the axes that the network sees.

    Attributes:
        box: The voxels of the case that it needs, along all three axes.
        shape: The size of that box.
        start: Its first corner before any rotation, counted from the box's. It is negative outside the case.
        matrix: The rotation and scaling of its voxels' offsets from its centre, if there is any.
        mirrored: The axes along which it is reversed.
    """

    box: Box
    shape: Shape
    start: Shape
    matrix: np.ndarray | None
    mirrored: Shape


class RandPatch(Randomizable):
    """Draws a `Patch`.

    Args:
        plan: Gives the size of the patch, the spacing and the mirror axes.
        foreground_fraction: The share of patches placed around a voxel of a randomly drawn class.
        strength: Scales how far and how often patches are rotated and scaled; 0 turns that and mirroring off.
    """

    def __init__(self, plan: Plan, foreground_fraction: float, strength: float) -> None:
        self._foreground_fraction, self._strength = foreground_fraction, strength
        self._axes, self._mirror_axes = plan.axes, plan.patch_mirror_axes if strength else []
        self._window, self._patch = np.array(plan.window_voxels), np.array(plan.patch_voxels)
        self._spacing = np.array(plan.spacing_mm)[plan.axes]

    def __call__(self, shape: Shape, centres: np.ndarray) -> Patch:
        """For a case of this shape. Each row of `centres` holds a code and a voxel that has it."""
        start, margin, matrix = self._draw_start(np.array(shape), centres), np.zeros(3, int), None
        if self.R.random() < min(_WARP_PROBABILITY * self._strength, _MAX_WARP_PROBABILITY):
            matrix = self._draw_matrix()
            margin[self._axes] = np.ceil((np.abs(matrix) @ self._patch - self._patch) / 2) + 1
        low = np.clip(start - margin, 0, np.subtract(shape, 1))
        high = np.clip(start + self._window + margin, low + 1, shape)
        mirrored = tuple(axis for axis in self._mirror_axes if self.R.random() < 0.5)
        size, corner = (tuple(each[self._axes].tolist()) for each in (high - low, start - low))
        return Patch(tuple(map(slice, low.tolist(), high.tolist())), size, corner, matrix, mirrored)

    def _draw_start(self, shape: np.ndarray, centres: np.ndarray) -> np.ndarray:
        window = self._window
        # As in prediction, a patch lies inside the scan, or holds a smaller scan near its middle. It may stray a
        # little further, so that the network does not learn exact positions.
        slack = np.maximum(shape - window, 0) / 2 + window // 16
        middle = (shape - window) / 2
        start = middle + self.R.uniform(-slack - 0.5, slack + 0.5)
        if self.R.random() < self._foreground_fraction and len(centres):
            code = self.R.choice(np.unique(centres[:, 0]))
            candidates = centres[centres[:, 0] == code]
            target = candidates[self.R.randint(len(candidates)), 1:]
            start = target - (window - 1) / 2 + self.R.uniform(-1, 1, 3) * (window - 1) / 3
        return np.clip(np.round(start), np.floor(middle - slack), np.ceil(middle + slack)).astype(int)

    def _draw_matrix(self) -> np.ndarray:
        """A rotation and a scaling in millimetres, as a matrix on voxel offsets."""
        spacing = self._spacing
        matrix = np.eye(len(spacing))
        for pair in map(list, combinations(np.flatnonzero(self._patch > 1), 2)):
            if spacing[pair].max() <= _MAX_ANISOTROPY * spacing[pair].min():
                angle = self.R.uniform(-1, 1) * _MAX_ROTATION * self._strength
                cos, sin = np.cos(angle), np.sin(angle)
                matrix[pair] = np.array([[cos, -sin], [sin, cos]]) @ matrix[pair]
        scale = np.exp(self.R.uniform(-1, 1) * _MAX_LOG_SCALE * self._strength)
        return scale * matrix * spacing / spacing[:, None]
