"""3D convolutions that are slow on the CPU, rewritten as equal ones that oneDNN has fast kernels for.

Each function takes a layer from `layers.conv` with odd kernels and stride 1, and returns `layer(x)`.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from segattn.layers import Conv, convolve, convolve_in_fp32

# The float32 values in an AVX-512 register. Convolutions fill it with channels.
LANES = 16


def convolve_to_map(layer: Conv, x: Tensor) -> Tensor:
    """Apply an undilated layer that has one output channel and no bias.

    That channel would fill one lane. So cut the volume into slabs, and let a 2D convolution take the slices
    of a slab as its channels.
    """
    if not _rewrites(x):
        return layer(x)
    depth, taps = x.shape[2], layer.kernel_size[0]
    slices = min(depth, LANES)
    padded = _pad_depth(x, taps // 2, taps // 2 + -depth % slices)
    slabs = torch.stack([padded[:, :, i : i + slices + taps - 1] for i in range(0, depth, slices)], 1)
    weight = torch.cat([_pad_depth(layer.weight, i, slices - 1 - i) for i in range(slices)])
    y = convolve(slabs.flatten(2, 3).flatten(0, 1), weight.flatten(1, 2), None, 1, layer.padding[1:])
    return y.reshape(x.shape[0], 1, -1, *x.shape[3:])[:, :, :depth]


def convolve_sparse(layer: Conv, x: Tensor) -> Tensor:
    """Apply a layer with groups or dilation. Groups alone are slow only in the gradient."""
    if x.is_cpu and x.ndim == 4 and torch.is_grad_enabled() and layer.groups > 1 and max(layer.dilation) > 1:
        # In bf16 and channels-last, torch 2.13 returns garbage as the weight gradient of a dilated depthwise
        # 2D convolution on features 32 or more wide.
        return convolve_in_fp32(x, layer.weight, layer.bias, 1, layer.padding, layer.dilation, layer.groups).to(x.dtype)
    if not (_rewrites(x) and (torch.is_grad_enabled() or max(layer.dilation) > 1)):
        return layer(x)
    weight, groups = _join_groups(layer.weight, layer.groups)
    # Dilation along the depth only ever meets slices a step apart, so each such set can be a sample of its
    # own.
    depth, step = x.shape[2], layer.dilation[0]
    padded = _pad_depth(x, 0, -depth % step) if depth % step else x
    sets = padded.movedim(1, -1).unflatten(1, (-1, step)).transpose(1, 2).flatten(0, 1).movedim(-1, 1)
    padding = (layer.kernel_size[0] // 2, *layer.padding[1:])
    y = convolve(sets, weight, layer.bias, 1, padding, (1, *layer.dilation[1:]), groups)
    return y.movedim(1, -1).unflatten(0, (-1, step)).transpose(1, 2).flatten(1, 2)[:, :depth].movedim(-1, 1)


def _rewrites(x: Tensor) -> bool:
    # An exported graph keeps the plain layer, since the engine that runs it has kernels of its own.
    return x.is_cpu and x.ndim == 5 and not (torch.compiler.is_exporting() or torch.jit.is_tracing())


def _join_groups(weight: Tensor, groups: int) -> tuple[Tensor, int]:
    """Join neighbouring groups until they fill the lanes, with zeros between their channels."""
    joined = math.gcd(groups, LANES // math.gcd(weight.shape[1], LANES))
    blocks = weight.unflatten(0, (groups // joined, joined, -1))
    diagonal = torch.eye(joined, dtype=weight.dtype).reshape(joined, 1, joined, 1, 1, 1, 1)
    return (blocks.unsqueeze(3) * diagonal).flatten(3, 4).flatten(0, 2), groups // joined


def _pad_depth(x: Tensor, before: int, after: int) -> Tensor:
    return F.pad(x, (0, 0, 0, 0, before, after))
