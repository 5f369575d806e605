"""From planes of scores (y, x, channels) on the working grid back to the scan's grid, one slice at a time."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from segattn.layers import resize
from segattn.runtime.devices import send
from segattn.volumes.geometry import Box, Shape, bounding_box
from segattn.volumes.targets import Targets

_NOTHING = np.s_[:0, :0], np.zeros((0, 0), np.intp)


def planes_at_slices(planes: Iterator[list[Tensor]], depth: int, slices: int) -> Iterator[list[Tensor]]:
    """Interpolate `depth` working planes linearly to the positions of the scan's slices."""
    below = above = next(planes)
    top = 0
    for position in _positions(depth, slices):
        while top < position:
            below, above = above, next(planes)
            top += 1
        share = float(top - position)
        yield [torch.lerp(high, low, share) if share else high for low, high in zip(below, above, strict=True)]


def planes_of_nearest(planes: Iterator[list[Tensor]], axis: int, voxels: np.ndarray) -> Iterator[list[Tensor]]:
    """Resize an axis (x, y or z) without interpolation, by taking these working voxels along it."""
    if axis < 2:
        indices = torch.from_numpy(voxels)
        return ([plane.index_select(1 - axis, send(indices, plane.device)) for plane in each] for each in planes)
    repeats = np.bincount(voxels)
    return (each for count, each in zip(repeats, planes, strict=False) for _ in range(count))


@lru_cache
def _positions(size: int, new_size: int) -> np.ndarray:
    """Where the voxels of a resized axis lie among the old ones, if the outer edges stay in place."""
    return ((np.arange(new_size) + 0.5) * size / new_size - 0.5).clip(0, size - 1)


def resized(plane: Tensor, shape: Shape) -> Tensor:
    """Interpolate a plane linearly to a slice of a canonical shape (x, y, z)."""
    return resize(plane[None].permute(0, 3, 1, 2), (shape[1], shape[0]))[0].permute(1, 2, 0)


def decide(plane: Tensor, shape: Shape, targets: Targets, *, logits: bool = False) -> tuple[Box, np.ndarray]:
    """A box of a slice (y, x), outside which all is background, and the codes inside it.

    The plane holds probabilities, or else `logits`. A voxel takes the likeliest class or, with regions, the smallest
    one that is more likely than not.
    """
    even = 0.0 if logits else 0.5
    if not plane.is_cpu:
        return _decide_on_device(plane, shape, targets, even)
    if targets.regions:
        return np.s_[:, :], targets.paint((resized(plane, shape) > even).numpy())
    # Interpolation stays between the values that it starts from. So the background wins wherever it is sure to all
    # around, and a class can win only if it reaches 1 / classes, or the background's logit, somewhere. NaN is ruled
    # out by neither.
    sure = plane[..., 0] >= plane.amax(-1) if logits else plane[..., 0] > even
    box = bounding_box(~sure.numpy())
    if box is None:
        return _NOTHING
    rows, columns = map(_Interpolation, plane.shape[:2], (shape[1], shape[0]), box)
    if not (rows.length and columns.length):
        return _NOTHING
    scores = plane[rows.source, columns.source]
    scores = scores - scores[..., :1] if logits else scores
    peaks = scores.amax(0).amax(0)
    candidates = (~(peaks < (0 if logits else 0.99 / len(peaks)))).nonzero()[:, 0]
    scores = scores if len(candidates) == len(peaks) else scores[..., candidates]
    if peaks.isnan().any():
        scores = scores.nan_to_num()  # Or the last class would win there, and not the background.
    scores = columns.apply(scores.transpose(0, 1))  # (x, y, classes)
    scores = rows.apply(scores.permute(1, 2, 0))  # (y, classes, x)
    return (rows.target, columns.target), candidates.numpy().take(_argmax_of_middle_axis(scores).numpy())


def _decide_on_device(plane: Tensor, shape: Shape, targets: Targets, even: float) -> tuple[Box, np.ndarray]:
    """Only the codes come to the host, as bytes if they fit."""
    scores = resized(plane, shape)
    chosen = targets.to_codes(scores > even) if targets.regions else scores.argmax(-1)
    fits_a_byte = not targets.overlapping and targets.channels < 256
    codes = (chosen.byte() if fits_a_byte else chosen).cpu().numpy()
    box = bounding_box(codes != 0)
    return (box, codes[box]) if box else _NOTHING


class _Interpolation:
    """Linear interpolation to those voxels of a resized axis that a span of the old ones reaches.

    Attributes:
        target: Those new voxels, of which there are `length`.
        source: The old voxels that they are made from.
    """

    def __init__(self, size: int, new_size: int, span: slice) -> None:
        positions = _positions(size, new_size)
        self.source = slice(max(0, span.start - 1), min(size, span.stop + 1))
        self.target = slice(positions.searchsorted(span.start - 1, "right"), positions.searchsorted(span.stop))
        within = positions[self.target] - self.source.start
        self.length, self._keeps_size = len(within), size == new_size
        self._neighbours = torch.from_numpy(np.stack([np.floor(within), np.ceil(within)], 1).astype(np.int64))
        shares = (within - np.floor(within)).astype(np.float32)
        self._weights = torch.from_numpy(np.stack([1 - shares, shares], 1))

    def apply(self, values: Tensor) -> Tensor:
        """Interpolate along the first axis. Each new row is a weighted sum of two old ones."""
        if self._keeps_size:
            return values[self.target.start - self.source.start :][: self.length].contiguous()
        table = values.contiguous().flatten(1)
        rows = F.embedding_bag(self._neighbours, table, mode="sum", per_sample_weights=self._weights)
        return rows.unflatten(1, values.shape[1:])


def _argmax_of_middle_axis(scores: Tensor) -> Tensor:
    """`scores.argmax(1)`. Pooling finds it six times as fast, since it compares whole rows at a time."""
    _, winners = F.max_pool2d(scores.unsqueeze(2).movedim(3, 1), (scores.shape[1], 1), return_indices=True)
    return winners[..., 0, 0]


def entropy(probabilities: Tensor, targets: Targets) -> Tensor:
    """The entropy in nats, (..., 1). With regions, that of the least certain one."""
    p = probabilities.clamp(0, 1)
    if targets.regions:
        return (torch.special.entr(p) + torch.special.entr(1 - p)).amax(-1, keepdim=True)
    return torch.special.entr(p).sum(-1, keepdim=True)
