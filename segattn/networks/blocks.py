"""The U-Net's blocks of convolutions, plain or residual, with a place for a gate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor, nn

from segattn import layers
from segattn.networks.sites import Chain

Size = tuple[int, ...]
GateFactory = Callable[[int], Chain]


class BlockShape(NamedTuple):
    """The sizes of a block. Only its first convolution is strided."""

    in_channels: int
    out_channels: int
    kernel: Size
    stride: Size


@dataclass(frozen=True)
class Style:
    """What all the convolutions of a network share.

    A stride of 2 keeps the voxels 0, 2, 4 and so on. Along `reversed_axes` it keeps 1, 3, 5 and so on, which are
    those that a network took when it saw the axis from its other end.
    """

    spatial_dims: int
    norm: str
    activation: str
    conv_bias: bool
    reversed_axes: Sequence[int] = ()

    def unit(self, in_channels: int, out_channels: int, kernel: Size, stride: layers.PerAxis = 1) -> nn.Sequential:
        """Convolution, norm, activation."""
        conv = layers.conv(self.spatial_dims, in_channels, out_channels, kernel, stride=stride, bias=self.conv_bias)
        unit = nn.Sequential(
            conv, layers.norm(self.norm, self.spatial_dims, out_channels), layers.activation(self.activation)
        )
        shifts = [step - 1 if axis in self.reversed_axes else 0 for axis, step in enumerate(conv.stride)]
        if any(shifts):
            amounts = [(size // 2 - shift, size // 2 + shift) for size, shift in zip(kernel, shifts, strict=True)]
            unit.insert(0, layers.zero_pad(amounts))
            conv.padding = (0,) * self.spatial_dims
        return unit


class PlainBlock(nn.Module):
    """Two units. The gate comes before them ("pre"), in place of the second ("convolution"), or after them."""

    def __init__(
        self, style: Style, shape: BlockShape, gate: GateFactory | None = None, placement: str = "standard"
    ) -> None:
        super().__init__()
        in_channels, out_channels, kernel, _ = shape
        self.placement = placement
        self.first = style.unit(*shape)
        self.second = nn.Sequential() if placement == "convolution" else style.unit(out_channels, out_channels, kernel)
        self.gate = gate(in_channels if placement == "pre" else out_channels) if gate else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        if self.placement == "pre":
            return self.second(self.first(self.gate(x)))
        return self.gate(self.second(self.first(x)))


class DecoderBlock(nn.Module):
    """Any number of units."""

    def __init__(self, style: Style, shape: BlockShape, units: int) -> None:
        super().__init__()
        _, width, kernel, _ = shape
        self.first = style.unit(*shape)
        self.second = nn.Sequential(*(layer for _ in range(units - 1) for layer in style.unit(width, width, kernel)))

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x))


class ResidualBlock(PlainBlock):
    """a(P(x) + F(x)), with the gate in one of SENet's four placements, or as the second convolution of F.

    The shortcut P takes the maximum before it projects, and has no norm.
    """

    def __init__(
        self, style: Style, shape: BlockShape, gate: GateFactory | None = None, placement: str = "standard"
    ) -> None:
        super().__init__(style, shape, gate, placement)
        # Instance norm fixes every channel's mean, so a gate that pools straight after it would be blind to the
        # input. There the branch keeps its last activation.
        blind = style.norm == "instance" and placement == "standard" and isinstance(self.gate, Chain) and self.gate
        if self.second and not blind:
            del self.second[-1]
        self.shortcut = self._shortcut(style, shape)
        self.activation = layers.activation(style.activation)

    def forward(self, x: Tensor) -> Tensor:
        shortcut = self.shortcut(x)
        if self.placement == "identity":
            return self.activation(self.gate(shortcut) + self.second(self.first(x)))
        if self.placement == "post":
            return self.gate(self.activation(shortcut + self.second(self.first(x))))
        return self.activation(shortcut + super().forward(x))

    @staticmethod
    def _shortcut(style: Style, shape: BlockShape) -> nn.Sequential:
        shortcut = nn.Sequential()
        if max(shape.stride) > 1:
            shortcut.append(layers.max_pool(style.spatial_dims, shape.stride))
        if shape.in_channels != shape.out_channels:
            shortcut.append(layers.conv(style.spatial_dims, shape.in_channels, shape.out_channels))
        return shortcut


class ResEncBlock(ResidualBlock):
    """The block of nnU-Net's residual encoder. Its shortcut averages before it projects, and ends in a norm."""

    @staticmethod
    def _shortcut(style: Style, shape: BlockShape) -> nn.Sequential:
        shortcut = nn.Sequential()
        if max(shape.stride) > 1:
            shortcut.append(layers.AveragePool(shape.stride))
        if shape.in_channels != shape.out_channels:
            shortcut.append(layers.conv(style.spatial_dims, shape.in_channels, shape.out_channels, bias=False))
            shortcut.append(layers.norm(style.norm, style.spatial_dims, shape.out_channels))
        return shortcut


ENCODER_BLOCKS = {"plain": PlainBlock, "residual": ResidualBlock, "resenc": ResEncBlock}
