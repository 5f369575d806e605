"""Cutting one patch from a cached case, with rotation and scaling in the same single resampling."""

from itertools import combinations
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from monai.transforms import RandomizableTransform

from segattn.config import Plan
from segattn.data.cache import CachedCase

# How often a patch is rotated and scaled, at strength 1 and at most. It is rare because resampling blurs the image
# and frays the labels, which a short run cannot afford.
_WARP_PROBABILITY, _MAX_WARP_PROBABILITY = 0.25, 0.4
_MAX_ROTATION = 0.25
_MAX_LOG_SCALE = 0.12
# Rotating between two axes whose spacings differ by more than this would only smear thick slices.
_MAX_ANISOTROPY = 2.5
# Opening a case's files costs more than cutting a small patch, so this much of a dataset stays in memory.
_KEPT_BYTES = 128 << 20


class RandPatch(RandomizableTransform):
    """Cuts {"image": (channels, *patch), "label": (1, *patch)} from a `CachedCase`. The label holds codes.

    In a partly labelled dataset, "drawn" says for each label whether it was drawn in the case.

    Args:
        plan: Gives the size of the patch and the spacing.
        foreground_fraction: The share of patches placed around a voxel of a randomly drawn class.
        strength: Scales how far and how often patches are rotated and scaled; 0 turns that off.
    """

    def __init__(self, plan: Plan, foreground_fraction: float, strength: float) -> None:
        super().__init__()
        self._plan, self._foreground_fraction, self._strength = plan, foreground_fraction, strength
        self._in_memory: dict[CachedCase, list[np.ndarray]] = {}
        self._free_bytes = _KEPT_BYTES
        self._patch = np.array(plan.patch_voxels)
        self._spacing = np.array(plan.spacing_mm)[plan.axes]
        # The position of each voxel of a patch, measured from the patch's centre.
        offsets = np.moveaxis(np.indices(plan.patch_voxels), 0, -1) - (self._patch - 1) / 2
        self._offsets = torch.from_numpy(offsets).float()

    def __call__(self, data: CachedCase) -> dict[str, Any]:
        patch = self._cut(data)
        return patch if data.drawn is None else patch | {"drawn": torch.tensor(data.drawn)}

    def _cut(self, case: CachedCase) -> dict[str, Any]:
        image, codes, centres = self._open(case)
        start = self._draw_start(np.array(codes.shape[1:]), centres)
        axis = self._plan.slice_axis
        if axis is not None:
            image, codes = (np.moveaxis(array, 1 + axis, 0)[start[axis]] for array in (image, codes))
        start = start[self._plan.axes]
        if self.R.random() >= min(_WARP_PROBABILITY * self._strength, _MAX_WARP_PROBABILITY):
            return {"image": _box(image, start, self._patch), "label": _box(codes, start, self._patch)}

        matrix = self._draw_matrix()
        # Cut a box that is large enough to hold the rotated patch, and sample the patch from it.
        margin = np.ceil((np.abs(matrix) @ self._patch - self._patch) / 2).astype(int) + 1
        size = self._patch + 2 * margin
        # grid_sample counts from -1 to 1, and lists the axes last to first.
        grid = self._offsets[None] @ torch.from_numpy((2 * matrix / size[:, None])[::-1].T.copy()).float()
        image_box, codes_box = _box(image, start - margin, size), _box(codes, start - margin, size)
        return {"image": _warp(image_box, grid, "bilinear"), "label": _warp(codes_box, grid, "nearest")}

    def _open(self, case: CachedCase) -> list[np.ndarray]:
        if case in self._in_memory:
            return self._in_memory[case]
        arrays = [case.load("image"), case.load("codes")[None], case.load("centres")]
        size = sum(array.nbytes for array in arrays)
        if size <= self._free_bytes:
            self._in_memory[case] = [np.array(array) for array in arrays]
            self._free_bytes -= size
        return arrays

    def _draw_start(self, shape: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """Draw the first corner of a patch. Each row of `centres` holds a code and a voxel that has it."""
        window = np.array(self._plan.window_voxels)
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


def _warp(box: torch.Tensor, grid: torch.Tensor, mode: str) -> torch.Tensor:
    return F.grid_sample(box[None], grid.to(box.dtype), mode=mode, align_corners=False)[0]


def _box(array: np.ndarray, start: np.ndarray, size: np.ndarray) -> torch.Tensor:
    """A copy in floats of a box in (channels, *S), with zeros where it leaves the array."""
    low = np.clip(start, 0, array.shape[1:])
    high = np.clip(start + size, low, array.shape[1:])
    # float32 would round the codes of many overlapping labels.
    box = torch.zeros(len(array), *size, dtype=torch.float64 if array.itemsize > 2 else torch.float32)
    inside = np.array(array[:, *map(slice, low, high)])
    box[:, *map(slice, low - start, high - start)] = torch.from_numpy(inside)
    return box
