"""Sliding windows, blended in a slab that rolls along z, so that scores never exist for a whole scan."""

import math
from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from segattn.geometry import Shape

# From windows (N, C, x, y, z) to any number of outputs (N, x, y, z, channels).
WindowFunction = Callable[[Tensor], list[Tensor]]


def window_starts(size: int, window: int) -> list[int]:
    """Evenly spread starts, at most half a window apart, from one end of an axis to the other."""
    room = max(0, size - window)
    return np.linspace(0, room, math.ceil(room / max(1, window // 2)) + 1).round().astype(int).tolist()


def count_windows(shape: Shape, window: Shape) -> int:
    return math.prod(len(window_starts(*sizes)) for sizes in zip(shape, window, strict=True))


def blended_planes(image: Tensor, window: Shape, run: WindowFunction, batch_size: int) -> Iterator[list[Tensor]]:
    """Yield, for each z of an image (C, x, y, z) in turn, every output of `run` as a plane (y, x, channels).

    An image smaller than the window is centred in zeros, as in training.
    """
    shape = image.shape[1:]
    short = [max(0, side - size) for size, side in zip(shape, window, strict=True)]
    if any(short):
        image = F.pad(image, [amount for total in short[::-1] for amount in (total // 2, total - total // 2)])
    x_kept, y_kept, z_kept = (slice(total // 2, total // 2 + size) for total, size in zip(short, shape, strict=True))
    for z, planes in enumerate(_rolling_slab(image, window, run, batch_size)):
        if z_kept.start <= z < z_kept.stop:
            yield [plane[x_kept, y_kept].transpose(0, 1).contiguous() for plane in planes]


def _rolling_slab(image: Tensor, window: Shape, run: WindowFunction, batch_size: int) -> Iterator[list[Tensor]]:
    """Yield views (x, y, channels) of the slab, which hold until the next is asked for."""
    weights = [_axis_weights(*sizes) for sizes in zip(image.shape[1:], window, strict=True)]
    corners = [(x, y, z) for z, x, y in product(weights[2], weights[0], weights[1])]
    slabs: list[Tensor] = []
    bottom = 0
    for (x, y, z), outputs in zip(corners, _outputs(image, corners, window, run, batch_size), strict=True):
        slabs = slabs or [part.new_zeros(*image.shape[1:3], *part.shape[2:]) for part in outputs]
        if finished := z - bottom:
            yield from ([slab[:, :, index] for slab in slabs] for index in range(finished))
            for row in (row for slab in slabs for row in slab.split(window[0])):
                row[:, :, :-finished] = row[:, :, finished:].clone()
                row[:, :, -finished:] = 0
            bottom = z
        weight = torch.einsum("x,y,z->xyz", weights[0][x], weights[1][y], weights[2][z])[..., None]
        for slab, part in zip(slabs, outputs, strict=True):
            slab[x : x + window[0], y : y + window[1]].addcmul_(part, weight.to(part.device))
    yield from ([slab[:, :, index] for slab in slabs] for index in range(window[2]))


def _outputs(
    image: Tensor, corners: list[tuple[int, int, int]], window: Shape, run: WindowFunction, batch_size: int
) -> Iterator[tuple[Tensor, ...]]:
    for first in range(0, len(corners), batch_size):
        batch = corners[first : first + batch_size]
        boxes = [image[:, x : x + window[0], y : y + window[1], z : z + window[2]] for x, y, z in batch]
        yield from zip(*run(torch.stack(boxes)), strict=True)


def _axis_weights(size: int, window: int) -> dict[int, Tensor]:
    """By start, each window's Gaussian weights along one axis, scaled so that overlapping windows sum to one.

    Both the Gaussian and the grid of windows are separable, so no volume of summed weights is needed.
    """
    gaussian = np.exp(-0.5 * ((np.arange(window) - (window - 1) / 2) / (window / 8)) ** 2)
    starts, total = window_starts(size, window), np.zeros(size)
    for start in starts:
        total[start : start + window] += gaussian
    return {start: torch.from_numpy(gaussian / total[start : start + window]).float() for start in starts}
