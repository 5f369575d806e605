"""From planes of scores (y, x, channels) on the working grid back to the scan's grid, one slice at a time."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from segattn.layers import resize
from segattn.volumes.geometry import Shape
from segattn.volumes.targets import Targets


def planes_at_slices(planes: Iterator[list[Tensor]], depth: int, slices: int) -> Iterator[list[Tensor]]:
    """Interpolate `depth` working planes linearly to the positions of the scan's slices."""
    positions = ((np.arange(slices) + 0.5) * depth / slices - 0.5).clip(0, depth - 1)
    below = above = next(planes)
    top = 0
    for position in positions:
        while top < position:
            below, above = above, next(planes)
            top += 1
        share = float(top - position)
        yield [torch.lerp(high, low, share) if share else high for low, high in zip(below, above, strict=True)]


def resized(plane: Tensor, shape: Shape) -> Tensor:
    """Interpolate a plane linearly to a slice of a canonical shape (x, y, z)."""
    return resize(plane[None].permute(0, 3, 1, 2), (shape[1], shape[0]))[0].permute(1, 2, 0)


def decide(probabilities: Tensor, shape: Shape, targets: Targets) -> np.ndarray:
    """The codes of a slice: the likeliest class or, with regions, the smallest one that is more likely than not."""
    if targets.regions:
        return targets.paint((resized(probabilities, shape) > 0.5).cpu().numpy())
    # Only the classes that can win are resized, and in most slices those are few. A winner has a probability of at
    # least 1 / classes, and interpolation never exceeds a class's peak. A peak that is NaN stays among them.
    peaks = probabilities.amax(0).amax(0)
    candidates = (~(peaks < 0.99 / len(peaks))).nonzero()[:, 0]
    scores = resized(probabilities if len(candidates) == len(peaks) else probabilities[..., candidates], shape)
    # On the CPU, NumPy finds a maximum several times as fast.
    winners = scores.numpy().argmax(-1) if scores.is_cpu else scores.argmax(-1).cpu().numpy()
    return candidates.cpu().numpy()[winners]


def entropy(probabilities: Tensor, targets: Targets) -> Tensor:
    """The entropy in nats, (..., 1). With regions, that of the least certain one."""
    p = probabilities.clamp(0, 1)
    if targets.regions:
        return (torch.special.entr(p) + torch.special.entr(1 - p)).amax(-1, keepdim=True)
    return torch.special.entr(p).sum(-1, keepdim=True)
