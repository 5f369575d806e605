"""Marking a network's convolutions to be computed in 8-bit integers.

The marks round the weights and the inputs as int8 would, and OpenVINO turns what they enclose into integer kernels.
Rounding an input needs its range, which is two numbers for each convolution.
"""

import math
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from copy import deepcopy
from functools import partial
from heapq import nlargest
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization

from segattn.config import Plan
from segattn.inference.tiling import Windows, tile
from segattn.layers import pad_ends
from segattn.runtime.devices import cpu_has_int8

InputRanges = Mapping[str, tuple[float, float]]

# A convolution with fewer channels costs little.
_FEWEST_CHANNELS = 4
_MEASURED_VOXELS = 1 << 20


def measure_ranges(network: nn.Module, batches: Iterable[Tensor]) -> dict[str, tuple[float, float]]:
    """By name, the least and the greatest input of each convolution that is worth quantising. Both include 0."""
    ranges: dict[str, tuple[float, float]] = {}

    def widen(name: str, _: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        # Left out are pooled features, and the scan itself: its range would be the values of two of its voxels.
        if inputs[0][0, 0].numel() > 1 and inputs[0].shape[1] != batch.shape[1]:
            least, greatest = ranges.get(name, (0.0, 0.0))
            ranges[name] = min(least, inputs[0].min().item()), max(greatest, inputs[0].max().item())

    with ExitStack() as hooks, torch.no_grad():
        for name, module in network.named_modules():
            if _is_wide_convolution(module):
                hooks.enter_context(module.register_forward_pre_hook(partial(widen, name)))
        for batch in batches:
            network(batch)
    return ranges


def telling_patches(image: Tensor, plan: Plan) -> list[Tensor]:
    """The patches of an image (C, x, y, z) that excite a network most: the brightest and the most varied."""
    tiling = tile(image.shape[1:], plan, Windows(overlap=0))
    if plan.fixed_window:
        gaps = [max(0, side - length) for side, length in zip(tiling.window, image.shape[1:], strict=True)]
        image = pad_ends(image, gaps)
    boxes = (map(slice, corner, np.add(corner, tiling.window)) for corner in product(*tiling.starts))
    patches = [image[None, :, *box] for box in boxes]
    count = patches_to_measure(plan) // 2
    telling = map(Tensor.float, [*nlargest(count, patches, key=torch.max), *nlargest(count, patches, key=torch.std)])
    return [patch if plan.slice_axis is None else patch.squeeze(2 + plan.slice_axis) for patch in telling]


def patches_to_measure(plan: Plan) -> int:
    return min(max(_MEASURED_VOXELS // math.prod(plan.patch_voxels), 4), 32)


def quantized(network: nn.Module, ranges: InputRanges) -> nn.Module:
    """A copy in which the convolutions that have a range are marked."""
    copy = deepcopy(network)
    for name, module in list(copy.named_modules()):
        if name in ranges:
            module.register_forward_pre_hook(partial(_round_input, *ranges[name]))
            register_parametrization(module, "weight", _RoundedWeight(module))
    return copy


def _is_wide_convolution(module: nn.Module) -> bool:
    if not isinstance(module, nn.Conv2d | nn.Conv3d | nn.ConvTranspose2d | nn.ConvTranspose3d):
        return False
    return min(module.in_channels, module.out_channels) // module.groups >= _FEWEST_CHANNELS


def _round_input(least: float, greatest: float, _: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    step = max(greatest - least, 1e-6) / 255
    return torch.fake_quantize_per_tensor_affine(inputs[0], step, round(-least / step), 0, 255)


class _RoundedWeight(nn.Module):
    """Each output channel has a step of its own."""

    def __init__(self, convolution: Any) -> None:
        super().__init__()
        self.axis = 1 if convolution.transposed else 0
        # Without int8 instructions, sums of two products are taken in 16 bits, which weights of 8 bits overflow.
        self.levels = 127 if cpu_has_int8() else 63
        peaks = convolution.weight.detach().abs().movedim(self.axis, 0).flatten(1).amax(1)
        self.steps = nn.Buffer(peaks.clamp(min=1e-8) / self.levels)
        self.zeros = nn.Buffer(torch.zeros(len(peaks), dtype=torch.int32))

    def forward(self, weight: Tensor) -> Tensor:
        levels = self.levels
        return torch.fake_quantize_per_channel_affine(weight, self.steps, self.zeros, self.axis, -levels, levels)
