"""The bottleneck attention module."""

from typing import Literal

from pydantic import PositiveInt
from torch import Tensor, nn

from segattn import layers
from segattn.gates._bottleneck import PooledNorm, hidden_width, norm_of_pooled
from segattn.gates._broadcast import per_channel, scale, whole_rows
from segattn.gates._dilated import DilatedBlock
from segattn.gates._initialisation import init_he, zero_biases
from segattn.gates._interface import Expose, Features, Gate
from segattn.gates._options import for_each_axis
from segattn.gates._pooling import channel_means


class BottleneckAttention(Gate):
    """Amplifies features by a logit for each channel and a logit for each position. It never suppresses any.

        M = σ(MLP(mean(x)) + dilated convolutions(x)),   y = (1 + M) ⊙ x

    From Park et al., "BAM", arXiv:1807.06514. The norms are on the hidden layers, as in the authors' code,
    whose form is `min_hidden=1, pooled_norm="batch", combine="product"`. The map "full" is M.

    Departures: the hidden layers have a least width. The pooled vector gets a layer norm, since a batch norm
    over one or two samples says nothing. The other norms and the kernels are the network's: cubes in 3D, and
    flat across thick slices.

    Args:
        features: What the gate is built for.
        reduction: The channels for each hidden unit.
        min_hidden: The least number of hidden units.
        dilation: That of the two spatial convolutions, for all axes or for each.
        combine: The paper adds the two logits, and the authors' code multiplies them.
        pooled_norm: The norm of the pooled hidden units. "layer" means none where there are fewer than four.
    """

    paper = "Park et al. 2018, arXiv:1807.06514"
    attends_to = "channels and positions together"

    def __init__(
        self,
        features: Features,
        *,
        reduction: PositiveInt = 16,
        min_hidden: PositiveInt = 8,
        dilation: PositiveInt | list[PositiveInt] = 4,
        combine: Literal["sum", "product"] = "sum",
        pooled_norm: PooledNorm = "layer",
    ) -> None:
        super().__init__(features)
        dims, channels = features.spatial_dims, features.channels
        hidden = hidden_width(channels, reduction, min_hidden)
        dilations = for_each_axis(dilation, dims, "dilation", "bam")
        self.combine = combine
        self.mlp = nn.Sequential(
            nn.Linear(channels, hidden),
            norm_of_pooled(pooled_norm, hidden),
            nn.ReLU(),
            nn.Linear(hidden, channels),
        )
        self.spatial = nn.Sequential(
            layers.conv(dims, channels, hidden),
            layers.norm(features.norm, dims, hidden),
            nn.ReLU(inplace=True),
            DilatedBlock(features, hidden, dilations),
            DilatedBlock(features, hidden, dilations),
            layers.conv(dims, hidden, 1),
        )
        init_he(self, "fan_out")
        zero_biases(self)

    def modulate(self, x: Tensor, context: Tensor | None, expose: Expose) -> Tensor:
        channel = whole_rows(per_channel(self.mlp(channel_means(x)), x), x)
        spatial = whole_rows(self.spatial(x), x)
        logits = spatial + channel if self.combine == "sum" else spatial * channel
        return scale(x, 1 + expose("full", "full", logits.sigmoid_()))
