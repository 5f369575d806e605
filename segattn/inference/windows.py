"""Sliding windows, blended in a slab that rolls along z, so that scores never exist for a whole scan."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from segattn.config import Plan
from segattn.volumes.geometry import Shape

# From windows (N, C, x, y, z) to any number of outputs (N, x, y, z, channels).
WindowFunction = Callable[[Tensor], list[Tensor]]

# How far one window may outgrow the patch, on each axis and in all.
_STRETCH, _STRETCHED_VOXELS = 1.5, 1 << 20
# Normalised voxels that differ by less were equal before resampling rounded them.
_ROUNDING = 1e-4


def choose_window(shape: Shape, plan: Plan) -> Shape:
    """The training patch. Along an axis where the scan is hardly longer, and would take two, it spans the scan."""
    window = list(plan.window_voxels)
    for axis, multiple in zip(plan.axes, np.prod(plan.strides, axis=0).tolist(), strict=True):
        if window[axis] < shape[axis] <= _STRETCH * window[axis]:
            window[axis] = math.ceil(shape[axis] / multiple) * multiple
    return tuple(window) if math.prod(window) <= _STRETCHED_VOXELS else plan.window_voxels


def window_starts(size: int, window: int) -> list[int]:
    """Evenly spread starts, at most half a window apart, from one end of an axis to the other."""
    room = max(0, size - window)
    return np.linspace(0, room, math.ceil(room / max(1, window // 2)) + 1).round().astype(int).tolist()


def window_work(shape: Shape, plan: Plan) -> int:
    """The most voxels that pass through the network for a scan of this working shape."""
    window = choose_window(shape, plan)
    return math.prod(side * len(window_starts(size, side)) for size, side in zip(shape, window, strict=True))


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
            kept = (plane[x_kept, y_kept].transpose(0, 1) for plane in planes)
            yield [plane.clone(memory_format=torch.contiguous_format) for plane in kept]


def _rolling_slab(image: Tensor, window: Shape, run: WindowFunction, batch_size: int) -> Iterator[list[Tensor]]:
    """Yield views (x, y, channels) of the slab, which hold until the next is asked for."""
    slab = _Slab(image.shape[1:], window)
    windows = [image[:, x : x + window[0], y : y + window[1], z : z + window[2]] for x, y, z in slab.corners]
    outputs = _outputs(windows, run, batch_size)
    for corner in slab.corners:
        yield from slab.finished_below(corner[2])
        slab.add(corner, next(outputs))
    yield from slab.finished_below(image.shape[3])


class _Slab:
    """The weighted sums of each output, one window deep, on the outputs' device. Plane z lies at z modulo the depth."""

    def __init__(self, shape: Shape, window: Shape) -> None:
        self._shape, self._window = shape, window
        self._weights = [_axis_weights(*sizes) for sizes in zip(shape, window, strict=True)]
        along_x, along_y, along_z = self._weights
        self.corners = [(x, y, z) for z, x, y in product(along_z, along_x, along_y)]
        self._sums: list[Tensor] = []
        self._bottom = 0

    def add(self, corner: tuple[int, int, int], outputs: Sequence[Tensor]) -> None:
        (x, y, z), (width, height, depth) = corner, self._window
        self._sums = self._sums or [part.new_zeros(*self._shape[:2], *part.shape[2:]) for part in outputs]
        profiles = [axis[start].to(outputs[0].device) for axis, start in zip(self._weights, corner, strict=True)]
        weight = torch.einsum("x,y,z->xyz", *profiles)[..., None]
        first = z % depth
        for sums, part in zip(self._sums, outputs, strict=True):
            column = sums[x : x + width, y : y + height]
            column[:, :, first:].addcmul_(part[:, :, : depth - first], weight[:, :, : depth - first])
            column[:, :, :first].addcmul_(part[:, :, depth - first :], weight[:, :, depth - first :])

    def finished_below(self, top: int) -> Iterator[list[Tensor]]:
        for z in range(self._bottom, top):
            yield (planes := [sums[:, :, z % self._window[2]] for sums in self._sums])
            for plane in planes:
                plane.zero_()
        self._bottom = top


def _outputs(windows: list[Tensor], run: WindowFunction, batch_size: int) -> Iterator[Sequence[Tensor]]:
    """The outputs of each window in turn. Blank windows share those of the first, and are not run."""
    first, *repeats = _blank(windows) or [-1]
    skipped = set(repeats)
    wanted = [window for index, window in enumerate(windows) if index not in skipped]
    computed = _in_batches(wanted, run, batch_size)
    shared: Sequence[Tensor] = ()
    for index in range(len(windows)):
        if index == first:
            shared = next(computed)
        yield shared if index == first or index in skipped else next(computed)


def _in_batches(windows: list[Tensor], run: WindowFunction, batch_size: int) -> Iterator[Sequence[Tensor]]:
    for first in range(0, len(windows), batch_size):
        yield from zip(*run(torch.stack(windows[first : first + batch_size])), strict=True)


def _blank(windows: list[Tensor]) -> list[int]:
    """The windows that hold nothing but one and the same value in each channel, such as padding or clipped air."""
    blank: list[int] = []
    for index, window in enumerate(windows):
        level = (windows[blank[0]] if blank else window)[:, :1, :1, :1]
        # A glance at a few voxels settles most windows.
        if all((part - level).abs_().max() < _ROUNDING for part in (window[:, ::8, ::8, ::8], window)):
            blank.append(index)
    return blank


def _axis_weights(size: int, window: int) -> dict[int, Tensor]:
    """By start, each window's Gaussian weights along one axis, scaled so that overlapping windows sum to one.

    Both the Gaussian and the grid of windows are separable, so no volume of summed weights is needed.
    """
    gaussian = np.exp(-0.5 * ((np.arange(window) - (window - 1) / 2) / (window / 8)) ** 2)
    starts, total = window_starts(size, window), np.zeros(size)
    for start in starts:
        total[start : start + window] += gaussian
    return {start: torch.from_numpy(gaussian / total[start : start + window]).float() for start in starts}
