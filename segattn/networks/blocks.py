"""The U-Net's blocks: two convolutions, plain or residual, with a place for a gate."""

from collections.abc import Callable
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
    """What all the convolutions of a network share."""

    spatial_dims: int
    norm: str
    activation: str
    conv_bias: bool

    def unit(self, in_channels: int, out_channels: int, kernel: Size, stride: layers.PerAxis = 1) -> nn.Sequential:
        """Convolution, norm, activation."""
        return nn.Sequential(
            layers.conv(self.spatial_dims, in_channels, out_channels, kernel, stride=stride, bias=self.conv_bias),
            layers.norm(self.norm, self.spatial_dims, out_channels),
            layers.activation(self.activation),
        )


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


class ResidualBlock(PlainBlock):
    """a(P(x) + F(x)), with the gate in one of SENet's four placements, or as the second convolution of F.

    The shortcut P pools before it projects, and has no norm.
    """

    def __init__(
        self, style: Style, shape: BlockShape, gate: GateFactory | None = None, placement: str = "standard"
    ) -> None:
        super().__init__(style, shape, gate, placement)
        in_channels, out_channels, _, stride = shape
        # Instance norm fixes every channel's mean, so a gate that pools straight after it would be blind to the
        # input. There the branch keeps its last activation.
        blind = style.norm == "instance" and placement == "standard" and isinstance(self.gate, Chain) and self.gate
        if self.second and not blind:
            del self.second[-1]
        self.shortcut = nn.Sequential()
        if max(stride) > 1:
            self.shortcut.append(layers.max_pool(style.spatial_dims, stride))
        if in_channels != out_channels:
            self.shortcut.append(layers.conv(style.spatial_dims, in_channels, out_channels))
        self.activation = layers.activation(style.activation)

    def forward(self, x: Tensor) -> Tensor:
        shortcut = self.shortcut(x)
        if self.placement == "identity":
            return self.activation(self.gate(shortcut) + self.second(self.first(x)))
        if self.placement == "post":
            return self.gate(self.activation(shortcut + self.second(self.first(x))))
        return self.activation(shortcut + super().forward(x))
