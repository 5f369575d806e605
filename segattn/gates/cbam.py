"""The convolutional block attention module."""

from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from segattn import layers
from segattn.gates._bottleneck import bottleneck, hidden_width
from segattn.gates._broadcast import per_channel, scale
from segattn.gates._convolution import convolve_to_map
from segattn.gates._initialisation import init_he, zero_biases
from segattn.gates._interface import Expose, Features, Gate
from segattn.gates._options import OddInt, for_each_axis
from segattn.gates._pooling import channel_maxima, channel_means, maximum


class ConvolutionalBlockAttention(Gate):
    """Weighs the channels, and then the positions of the result.

        x' = σ(MLP(mean(x)) + MLP(max(x))) ⊙ x
        y = σ(norm(conv([max over channels of x', mean over channels of x']))) ⊙ x'

    From Woo et al., "CBAM", arXiv:1807.06521. The biases, the norm and the initialisation are those of the
    authors' code, so the spatial map starts at 1/2 everywhere. Their form is `min_hidden=1, momentum=0.01`.

    Departures: the hidden layer has a least width. The norm follows the network's, and a batch norm forgets
    its initial statistics fast enough for a short run. In 3D the kernel is a cube, or flat across thick
    slices.

    Args:
        features: What the gate is built for.
        reduction: The channels for each hidden unit.
        min_hidden: The least number of hidden units.
        kernel_size: The spatial kernel. One number spares the axes of thick slices; a list sets every axis.
        momentum: That of the norm, where it is a batch norm.
    """

    paper = "Woo et al. 2018, arXiv:1807.06521"
    attends_to = "channels, then positions"

    def __init__(
        self,
        features: Features,
        *,
        reduction: PositiveInt = 16,
        min_hidden: PositiveInt = 8,
        kernel_size: OddInt | list[OddInt] = 7,
        momentum: Annotated[float, Field(gt=0, le=1)] = 0.1,
    ) -> None:
        super().__init__(features)
        dims = features.spatial_dims
        if isinstance(kernel_size, int):
            kernel_size = [kernel_size if size > 1 else 1 for size in features.kernel]
        self.mlp = bottleneck(features.channels, hidden_width(features.channels, reduction, min_hidden))
        self.conv = layers.conv(dims, 2, 1, for_each_axis(kernel_size, dims, "kernel_size", "cbam"), bias=False)
        self.norm = layers.norm(features.norm, dims, 1)
        if isinstance(self.norm, layers.BatchNorm):
            self.norm.momentum = momentum
        init_he(self, "fan_out")
        zero_biases(self)
        nn.init.zeros_(self.norm.get_parameter("weight"))

    def modulate(self, x: Tensor, context: Tensor | None, expose: Expose) -> Tensor:
        logits = self.mlp(channel_means(x)) + self.mlp(channel_maxima(x))
        x = scale(x, expose("channel", "channel", per_channel(logits.sigmoid(), x)))
        voxels = x.movedim(1, -1)
        planes = torch.stack([maximum(voxels, -1), voxels.mean(-1)], 1)
        return scale(x, expose("spatial", "spatial", self.norm(convolve_to_map(self.conv, planes)).sigmoid()))
