"""How large the windows over a scan are, and how far apart. It depends on the model and the scan, never the machine."""

import math
from itertools import product
from operator import itemgetter
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from segattn.config import Plan
from segattn.config.schema import Section
from segattn.volumes.geometry import Shape
from segattn.volumes.resampling import LARGE_SLICE

# Without growth, a window may be this many times as long as the patch on an axis, and then have this many voxels.
_STRETCH, _STRETCHED_VOXELS = 1.5, 1 << 20
# How much more memory than the patch a grown window may need, and how much it may need in any case.
_MORE_MEMORY, _FREE_BYTES = 1.1, 1100 << 20
# For each channel of its first level, the network holds about this many values a voxel at its peak.
_VALUES_PER_WIDTH = 6
# In patches. A wider Gaussian would not fall off within what neighbours share, and would leave a seam.
_LONGEST_TAPER = 1.5


class Windows(Section):
    """How a model covers a scan. The defaults are `--windows overlapping`.

    Attributes:
        growth: How many times as long as the patch a window may be on an axis.
        overlap: What neighbouring windows share at the least, as a fraction of the patch.
        skip_background: Leave out the plain background around the body.
    """

    growth: Annotated[float, Field(ge=1, le=100)] = 1
    overlap: Annotated[float, Field(ge=0, le=0.5)] = 0.5
    skip_background: bool = False

    def __str__(self) -> str:
        size = "of the patch's size" if self.growth == 1 else f"up to {self.growth:g} patches long"
        where = ", around the body only" if self.skip_background else ""
        return f"{size}, overlapping by {self.overlap:.0%} of a patch{where}"


class Tiling(NamedTuple):
    """The windows over one scan, along each axis.

    Attributes:
        window: Their size.
        starts: Where they start.
        taper: The length of the Gaussian that weighs their voxels. A longer window is flat between its two halves.
        direction: For nnU-Net's windows, 1 or -1: the way in which it counted voxels, and so rounded. Otherwise 0.
    """

    window: Shape
    starts: tuple[tuple[int, ...], ...]
    taper: Shape
    direction: tuple[int, ...] = (0, 0, 0)

    @property
    def work(self) -> int:
        """The most voxels that pass through the network."""
        return math.prod(self.window) * math.prod(map(len, self.starts))

    def rolled(self, axis: int) -> "Tiling":
        """The same with this axis last."""
        in_order = itemgetter(*(other for other in range(3) if other != axis), axis)
        return Tiling(*map(in_order, self))


def tile(shape: Shape, plan: Plan, windows: Windows, axis: int | None = None) -> Tiling:
    """The windows over an image of this working shape that is streamed along `axis`, by default its `rolling_axis`."""
    if plan.nnunet and windows.growth == 1:
        return _as_in_nnunet(shape, plan.window_voxels, windows.overlap, plan.nnunet.reversed_axes)
    if windows.growth == 1 or plan.fixed_window:
        window = plan.window_voxels if plan.fixed_window else _stretched_patch(shape, plan)
        shared = [math.ceil(windows.overlap * side) for side in window]
    else:
        shared = [math.ceil(windows.overlap * side) for side in plan.window_voxels]
        window = _grown_patch(shape, plan, windows.growth, shared, rolling_axis(shape, plan) if axis is None else axis)
    taper = tuple(
        min(side, int(_LONGEST_TAPER * patch)) for side, patch in zip(window, plan.window_voxels, strict=True)
    )
    return Tiling(window, tuple(map(window_starts, shape, window, shared)), taper)


def window_starts(size: int, window: int, shared: float) -> tuple[int, ...]:
    """Evenly spread starts from one end of an axis to the other. Neighbours have at least `shared` voxels in common."""
    room = max(0, size - window)
    return tuple(np.linspace(0, room, math.ceil(room / max(1, window - shared)) + 1).round().astype(int).tolist())


def rolling_axis(shape: Shape, plan: Plan) -> int:
    """The axis along which a scan is streamed. For a 2D model that is slice by slice, unless rows take less memory."""
    if plan.slice_axis is None:
        return 2
    width, height = (shape[axis] for axis in plan.axes)
    rows_take_less = shape[plan.slice_axis] * plan.patch_voxels[1] < height
    return plan.axes[1] if width * height > LARGE_SLICE and rows_take_less else plan.slice_axis


def _as_in_nnunet(shape: Shape, patch: Shape, overlap: float, reversed_axes: list[int]) -> Tiling:
    """A shift of one voxel changes what a network with strides sees, so these lie exactly where nnU-Net's do."""
    starts = [window_starts(size, side, overlap * side) for size, side in zip(shape, patch, strict=True)]
    for axis in reversed_axes:
        starts[axis] = tuple(starts[axis][-1] - start for start in reversed(starts[axis]))
    return Tiling(patch, tuple(starts), patch, tuple(-1 if axis in reversed_axes else 1 for axis in range(3)))


def side_multiples(plan: Plan) -> dict[int, int]:
    """By axis, the factor by which the network shrinks it."""
    return dict(zip(plan.axes, np.prod(plan.strides, axis=0).tolist(), strict=True))


def _stretched_patch(shape: Shape, plan: Plan) -> Shape:
    """The training patch, stretched over the whole scan along each axis where the scan is only a little longer."""
    window = list(plan.window_voxels)
    for axis, multiple in side_multiples(plan).items():
        if window[axis] < shape[axis] <= _STRETCH * window[axis]:
            window[axis] = math.ceil(shape[axis] / multiple) * multiple
    return tuple(window) if math.prod(window) <= _STRETCHED_VOXELS else plan.window_voxels


def _grown_patch(shape: Shape, plan: Plan, growth: float, shared: list[int], rolling: int) -> Shape:
    """Of the windows that the growth and the memory allow, the one that covers the scan with the least work."""
    patch = plan.window_voxels
    # By axis and then by side, the length of all the windows along that axis.
    lengths: list[dict[int, int]] = [{1: size} for size in shape]
    for axis, multiple in side_multiples(plan).items():
        longer = range((patch[axis] // multiple + 1) * multiple, int(growth * patch[axis]) + 1, multiple)
        counts = {side: len(window_starts(shape[axis], side, shared[axis])) for side in (patch[axis], *longer)}
        shortest_side = {count: side for side, count in reversed(counts.items())}
        lengths[axis] = {side: side * count for count, side in shortest_side.items()}
    limit = max(_FREE_BYTES, _MORE_MEMORY * _memory(patch, shape, plan, rolling))
    allowed = (window for window in product(*lengths) if _memory(window, shape, plan, rolling) <= limit)
    return min(allowed, key=lambda window: math.prod(map(dict.__getitem__, lengths, window)))


def _memory(window: Shape, shape: Shape, plan: Plan, rolling: int) -> int:
    """About how many bytes the network and the slab of scores take in float32."""
    classes = len(plan.labels) + 1
    slab = math.prod(shape) // shape[rolling] * window[rolling]
    return 4 * (math.prod(window) * (_VALUES_PER_WIDTH * plan.widths[0] + classes) + slab * classes)
