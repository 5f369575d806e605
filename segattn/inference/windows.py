"""Sliding windows, blended in a slab that rolls along z, so that scores never exist for a whole scan."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, product

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from segattn.inference.tiling import Tiling
from segattn.runtime.devices import send

# From windows (N, C, x, y, z) to any number of outputs (N, x, y, z, channels).
WindowFunction = Callable[[Tensor], list[Tensor]]

# Normalised voxels that differ by less were equal before resampling rounded them.
_ROUNDING = 1e-4


def blended_planes(image: Tensor, tiling: Tiling, run: WindowFunction, batch_size: int) -> Iterator[list[Tensor]]:
    """Yield, for each z of an image (C, x, y, z) in turn, every output of `run` as a plane (y, x, channels).

    An image smaller than the window is centred in zeros, as in training.
    """
    shape = image.shape[1:]
    short = [max(0, side - size) for size, side in zip(shape, tiling.window, strict=True)]
    before = [(total + (direction < 0)) // 2 for total, direction in zip(short, tiling.direction, strict=True)]
    if any(short):
        image = F.pad(image, [amount for axis in (2, 1, 0) for amount in (before[axis], short[axis] - before[axis])])
    x_kept, y_kept, z_kept = (slice(first, first + size) for first, size in zip(before, shape, strict=True))
    for z, planes in enumerate(_rolling_slab(image, tiling, run, batch_size)):
        if z_kept.start <= z < z_kept.stop:
            kept = (plane[x_kept, y_kept].transpose(0, 1) for plane in planes)
            yield [plane.clone(memory_format=torch.contiguous_format) for plane in kept]


def _rolling_slab(image: Tensor, tiling: Tiling, run: WindowFunction, batch_size: int) -> Iterator[list[Tensor]]:
    """Yield, for each z in turn, views (x, y, channels) of the slab. They hold until the next are asked for.

    The slab has the weighted sums of each output, on the outputs' device. It is one window deep, and plane z lies
    at z modulo that depth.
    """
    width, height, depth = tiling.window
    along_x, along_y, along_z = map(_axis_weights, *tiling)
    corners = product(along_z, along_x, along_y)
    outputs = _outputs([image[:, x : x + width, y : y + height, z : z + depth] for z, x, y in corners], run, batch_size)
    slab: list[Tensor] = []
    for z, next_z in pairwise([*along_z, image.shape[3]]):
        for x, y in product(along_x, along_y):
            parts = next(outputs)
            slab = slab or [part.new_zeros(*image.shape[1:3], *part.shape[2:]) for part in parts]
            profiles = [send(profile, parts[0].device) for profile in (along_x[x], along_y[y], along_z[z])]
            _add_window([sums[x : x + width, y : y + height] for sums in slab], parts, profiles, z % depth)
            del parts  # Or the outputs of two batches would be in memory at once.
        # No later window reaches below `next_z`, so these planes are finished.
        for finished in range(z, next_z):
            planes = [sums[:, :, finished % depth] for sums in slab]
            yield planes
            for plane in planes:
                plane.zero_()


def _add_window(columns: list[Tensor], parts: Sequence[Tensor], profiles: list[Tensor], first: int) -> None:
    """Add a window's weighted outputs to its columns of the slab, starting at plane `first` and wrapping round."""
    weight = torch.einsum("x,y,z->xyz", *profiles)[..., None]
    cut = weight.shape[2] - first
    for column, part in zip(columns, parts, strict=True):
        column[:, :, first:].addcmul_(part[:, :, :cut], weight[:, :, :cut])
        column[:, :, :first].addcmul_(part[:, :, cut:], weight[:, :, cut:])


def _outputs(windows: list[Tensor], run: WindowFunction, batch_size: int) -> Iterator[Sequence[Tensor]]:
    """The outputs of each window in turn. Only the first blank window is run, and the others share its outputs."""
    blank = set(_blank(windows))
    first_blank = min(blank, default=None)
    wanted = [window for index, window in enumerate(windows) if index == first_blank or index not in blank]
    computed = _in_batches(wanted, run, batch_size)
    for index in range(len(windows)):
        if index == first_blank:
            shared = next(computed)
        yield shared if index in blank else next(computed)


def _in_batches(windows: list[Tensor], run: WindowFunction, batch_size: int) -> Iterator[Sequence[Tensor]]:
    for first in range(0, len(windows), batch_size):
        yield from zip(*run(torch.stack(windows[first : first + batch_size]).float()), strict=True)


def _blank(windows: list[Tensor]) -> list[int]:
    """The windows that hold nothing but one and the same value in each channel, such as padding or clipped air."""
    blank: list[int] = []
    for index, window in enumerate(windows):
        level = (windows[blank[0]] if blank else window)[:, :1, :1, :1]
        # A few voxels are checked first, which is enough to rule out most windows.
        if all((part - level).abs_().max() < _ROUNDING for part in (window[:, ::8, ::8, ::8], window)):
            blank.append(index)
    return blank


def _axis_weights(window: int, starts: Sequence[int], taper: int, direction: int) -> dict[int, Tensor]:
    """By start, each window's Gaussian weights along one axis, scaled so that overlapping windows sum to one.

    Both the Gaussian and the grid of windows are separable, so no volume of summed weights is needed.
    """
    centre = (window - 1) / 2 + (0 if window % 2 else direction / 2)
    distances = (np.abs(np.arange(window) - centre) - (window - taper) / 2).clip(min=0)
    gaussian = np.exp(-0.5 * (distances / (taper / 8)) ** 2)
    total = np.zeros(starts[-1] + window)
    for start in starts:
        total[start : start + window] += gaussian
    return {start: torch.from_numpy(gaussian / total[start : start + window]).float() for start in starts}
