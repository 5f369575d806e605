"""Convolution, norm and interpolation for either dimension."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from segattn.errors import unknown_name

NORMS = ("batch", "instance", "group")
ACTIVATIONS = ("relu", "leaky_relu")
_CONVOLUTIONS = (torch.conv2d, torch.conv3d, torch.conv_transpose2d, torch.conv_transpose3d)

PerAxis = int | Sequence[int]
Conv = nn.Conv2d | nn.Conv3d
BatchNorm = nn.BatchNorm2d | nn.BatchNorm3d


def per_axis(value: PerAxis, spatial_dims: int) -> tuple[int, ...]:
    return (value,) * spatial_dims if isinstance(value, int) else tuple(value)


def convolve(x: Tensor, weight: Tensor, *arguments: Any) -> Tensor:
    """`F.conv2d` or `F.conv3d`, with the same arguments.

    In bf16 on the CPU, torch 2.13 returns garbage as the weight gradient, and can corrupt memory, where features
    are smaller than the kernel along an axis. Those are convolved in fp32.
    """
    function = F.conv2d if weight.ndim == 4 else F.conv3d
    if trains_in_bf16_on_cpu(x) and _is_smaller_than_kernel(x, weight):
        return convolve_in_fp32(x, weight, *arguments).to(torch.get_autocast_dtype("cpu"))
    return function(x, weight, *arguments)


def convolve_in_fp32(x: Tensor, weight: Tensor, *arguments: Any) -> Tensor:
    """`convolve` with the CPU's autocast turned off, for the cases that torch gets wrong in bf16."""
    with torch.autocast("cpu", enabled=False):
        return convolve(x.to(weight.dtype), weight, *arguments)


def pad_ends(x: Tensor, gaps: Sequence[int]) -> Tensor:
    """Add this many zeros to the end of each of the last axes."""
    return F.pad(x, [side for gap in reversed(gaps) for side in (0, gap)]) if any(gaps) else x


def trains_in_bf16_on_cpu(x: Tensor) -> bool:
    return x.is_cpu and torch.is_grad_enabled() and torch.is_autocast_enabled("cpu")


def _is_smaller_than_kernel(x: Tensor, weight: Tensor) -> bool:
    return any(size < taps for size, taps in zip(x.shape[2:], weight.shape[2:], strict=False))


class SafeConvolutions(TorchFunctionMode):
    """While this is open, the convolutions of other people's modules avoid the fault that `convolve` avoids."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in _CONVOLUTIONS and len(args) > 1 and _is_smaller_than_kernel(*args[:2]):
            with torch.autocast("cpu", enabled=False):
                result = function(args[0].to(args[1].dtype), *args[1:], **kwargs or {})
            return result.to(torch.get_autocast_dtype("cpu"))
        return function(*args, **kwargs or {})


class Conv2d(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        return convolve(x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups)


class Conv3d(nn.Conv3d):
    forward: Any = Conv2d.forward


class InstanceNorm(nn.GroupNorm):
    """A group norm with a group for each channel, since torch's instance norm copies channels-last features.

    CUDA's autocast would run a group norm in fp32, and so double the memory of its features. There it is torch's
    instance norm, which keeps half precision and takes only its statistics in fp32.
    """

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cuda and torch.is_autocast_enabled("cuda"):
            # `F.instance_norm` refuses features of a single voxel, which a group norm takes.
            use_cudnn = torch.backends.cudnn.enabled
            return torch.instance_norm(x, self.weight, self.bias, None, None, True, 0.0, self.eps, use_cudnn)
        return super().forward(x)


def conv(
    spatial_dims: int,
    in_channels: int,
    out_channels: int,
    kernel: PerAxis = 1,
    *,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    groups: int = 1,
    bias: bool = True,
) -> Conv:
    """A convolution that pads odd kernels to keep the size, and leaves even ones unpadded."""
    kernels, dilations = per_axis(kernel, spatial_dims), per_axis(dilation, spatial_dims)
    padding = tuple(step * (size // 2) if size % 2 else 0 for size, step in zip(kernels, dilations, strict=True))
    layer: Any = Conv2d if spatial_dims == 2 else Conv3d
    return layer(in_channels, out_channels, kernels, stride, padding, dilations, groups, bias)


def transposed_conv(spatial_dims: int, in_channels: int, out_channels: int, stride: PerAxis) -> nn.Module:
    return getattr(nn, f"ConvTranspose{spatial_dims}d")(in_channels, out_channels, stride, stride)


def max_pool(spatial_dims: int, stride: PerAxis) -> nn.Module:
    """Pooling that, like a strided convolution, keeps the last slice of an odd axis."""
    return getattr(nn, f"MaxPool{spatial_dims}d")(stride, ceil_mode=True)


class AveragePool(nn.Module):
    """Like `max_pool`, with the mean. torch's own layer refuses an axis that is shorter than the stride."""

    def __init__(self, stride: Sequence[int]) -> None:
        super().__init__()
        self.stride = tuple(stride)

    def forward(self, x: Tensor) -> Tensor:
        kernel = [min(step, int(size)) for step, size in zip(self.stride, x.shape[2:], strict=True)]
        return (F.avg_pool2d if x.ndim == 4 else F.avg_pool3d)(x, kernel, ceil_mode=True)


def zero_pad(amounts: Sequence[tuple[int, int]]) -> nn.Module:
    """Adds this many zeros before and after each axis. A negative amount crops."""
    return getattr(nn, f"ZeroPad{len(amounts)}d")([amount for pair in reversed(amounts) for amount in pair])


def norm(kind: str, spatial_dims: int, channels: int) -> nn.Module:
    """A norm over positions, with a scale and a bias for each channel."""
    if kind == "batch":
        return getattr(nn, f"BatchNorm{spatial_dims}d")(channels)
    if kind == "instance":
        return InstanceNorm(channels, channels)
    if kind == "group":
        return nn.GroupNorm(math.gcd(channels, 8, max(1, channels // 2)), channels)
    raise unknown_name("norm", kind, NORMS)


def activation(kind: str) -> nn.Module:
    if kind not in ACTIVATIONS:
        raise unknown_name("activation", kind, ACTIVATIONS)
    return nn.ReLU(inplace=True) if kind == "relu" else nn.LeakyReLU(0.01, inplace=True)


def resize(x: Tensor, size: Sequence[int]) -> Tensor:
    """Bilinear or trilinear interpolation that keeps the outer edges in place."""
    if tuple(x.shape[2:]) == tuple(size):
        return x
    return F.interpolate(x, tuple(size), mode="bilinear" if x.ndim == 4 else "trilinear")
