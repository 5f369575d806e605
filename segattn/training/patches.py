"""Cutting one patch from a cached case, with rotation and scaling in the same single resampling."""

from itertools import combinations
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from monai.transforms import RandomizableTransform

from segattn.config import Plan
from segattn.data.cache import CachedCase

# At strength 1, and at most. Resampling blurs the image and frays the labels, which a short run cannot afford.
_WARP_PROBABILITY, _MAX_WARP_PROBABILITY = 0.25, 0.4
_MAX_ROTATION = 0.25
_MAX_LOG_SCALE = 0.12
# Rotating between two axes whose spacings differ by more than this would only smear thick slices.
_MAX_ANISOTROPY = 2.5
# Mapping a case costs more than cutting a small patch from it, so this much of a dataset stays in memory.
_KEPT_BYTES = 128 << 20


class RandPatch(RandomizableTransform):
    """From a `CachedCase` to {"image": (channels, *patch), "label": (1, *patch)}, the label holding codes.

    Args:
        plan: The plan.
        foreground_fraction: The share of patches placed around a voxel of a randomly drawn class.
        strength: Scales how far and how often patches are rotated and scaled; 0 turns that off.
    """

    def __init__(self, plan: Plan, foreground_fraction: float, strength: float) -> None:
        super().__init__()
        self._plan, self._foreground_fraction, self._strength = plan, foreground_fraction, strength
        self._kept: dict[CachedCase, list[np.ndarray]] = {}
        self._room = _KEPT_BYTES
        self._patch = np.array(plan.patch_voxels)
        self._spacing = np.array(plan.spacing_mm)[plan.axes]
        self._offsets = torch.from_numpy(
            np.moveaxis(np.indices(plan.patch_voxels), 0, -1) - (self._patch - 1) / 2
        ).float()

    def __call__(self, data: CachedCase) -> dict[str, Any]:
        image, codes, centres = self._open(data)
        start = self._draw_start(np.array(codes.shape[1:]), centres)
        if (axis := self._plan.slice_axis) is not None:
            image, codes = (np.moveaxis(array, 1 + axis, 0)[start[axis]] for array in (image, codes))
        start = start[self._plan.axes]
        if self.R.random() >= min(_WARP_PROBABILITY * self._strength, _MAX_WARP_PROBABILITY):
            return {"image": _box(image, start, self._patch), "label": _box(codes, start, self._patch)}

        matrix = self._draw_matrix()
        margin = np.ceil((np.abs(matrix) @ self._patch - self._patch) / 2).astype(int) + 1
        size = self._patch + 2 * margin
        # grid_sample counts from -1 to 1, and lists the axes last to first.
        grid = self._offsets[None] @ torch.from_numpy((2 * matrix / size[:, None])[::-1].T.copy()).float()
        return {
            key: F.grid_sample(_box(array, start - margin, size)[None], grid, mode, align_corners=False)[0]
            for key, array, mode in (("image", image, "bilinear"), ("label", codes, "nearest"))
        }

    def _open(self, case: CachedCase) -> list[np.ndarray]:
        if case in self._kept:
            return self._kept[case]
        arrays = [case.load("image"), case.load("codes")[None], case.load("centres")]
        if (size := sum(array.nbytes for array in arrays)) <= self._room:
            self._kept[case], self._room = [np.array(array) for array in arrays], self._room - size
        return arrays

    def _draw_start(self, shape: np.ndarray, centres: np.ndarray) -> np.ndarray:
        window = np.array(self._plan.window_voxels)
        # Patches stay inside the scan, or hold it near their middle, as windows do; a little play keeps the
        # network from learning exact positions.
        slack = np.maximum(shape - window, 0) / 2 + window // 16
        middle = (shape - window) / 2
        start = middle + self.R.uniform(-slack - 0.5, slack + 0.5)
        if self.R.random() < self._foreground_fraction and len(centres):
            candidates = centres[centres[:, 0] == self.R.choice(np.unique(centres[:, 0]))]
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
                matrix[pair] = (
                    np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) @ matrix[pair]
                )
        scale = np.exp(self.R.uniform(-1, 1) * _MAX_LOG_SCALE * self._strength)
        return scale * matrix * spacing / spacing[:, None]


def _box(array: np.ndarray, start: np.ndarray, size: np.ndarray) -> torch.Tensor:
    """A float32 copy of a box in (channels, *S), with zeros where it leaves the array."""
    low = np.clip(start, 0, array.shape[1:])
    high = np.clip(start + size, low, array.shape[1:])
    box = torch.zeros(len(array), *size)
    inside = np.array(array[(slice(None), *map(slice, low, high))])
    box[(slice(None), *map(slice, low - start, high - start))] = torch.from_numpy(inside)
    return box
