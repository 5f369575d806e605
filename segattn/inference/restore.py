"""From planes of scores on the working grid back to the scan's grid, one slice at a time."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from segattn.geometry import Shape
from segattn.labels import LabelMap
from segattn.layers import resize


def restored_planes(planes: Iterator[list[Tensor]], depth: int, shape: Shape) -> Iterator[list[np.ndarray]]:
    """Interpolate `depth` working planes (y, x, channels) trilinearly to the slices of a canonical shape."""
    positions = ((np.arange(shape[2]) + 0.5) * depth / shape[2] - 0.5).clip(0, depth - 1)
    below = above = next(planes)
    top = 0
    for position in positions:
        while top < position:
            below, above, top = above, next(planes), top + 1
        share = float(top - position)
        mixed = [torch.lerp(high, low, share) if share else high for low, high in zip(below, above, strict=True)]
        yield [_resized(plane, shape).cpu().numpy() for plane in mixed]


def decide(probabilities: np.ndarray, labels: LabelMap) -> np.ndarray:
    """The code of each voxel: the likeliest class or, with regions, the smallest one that is more likely than not."""
    if not labels.nested:
        return probabilities.argmax(axis=-1)
    codes = np.zeros(probabilities.shape[:-1], np.intp)
    for index in labels.painting_order:
        codes[probabilities[..., index] > 0.5] = index + 1
    return codes


def entropy(probabilities: np.ndarray, labels: LabelMap) -> np.ndarray:
    """The entropy in nats, (..., 1). With regions, that of the least certain one."""
    p = torch.from_numpy(probabilities).clamp(0, 1)
    if labels.nested:
        return (torch.special.entr(p) + torch.special.entr(1 - p)).amax(-1, keepdim=True).numpy()
    return torch.special.entr(p).sum(-1, keepdim=True).numpy()


def _resized(plane: Tensor, shape: Shape) -> Tensor:
    return resize(plane[None].permute(0, 3, 1, 2), (shape[1], shape[0]))[0].permute(1, 2, 0)
