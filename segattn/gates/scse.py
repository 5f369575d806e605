"""Concurrent spatial and channel squeeze-and-excitation."""

from typing import Literal

from pydantic import PositiveInt
from torch import Tensor

from segattn import layers
from segattn.gates._bottleneck import bottleneck, hidden_width
from segattn.gates._broadcast import per_channel, scale
from segattn.gates._interface import Expose, Features, Gate
from segattn.gates._pooling import channel_means


class SpatialChannelExcitation(Gate):
    """Weighs the channels and, separately, the positions, and joins the two results.

        y = max(σ(MLP(mean(x))) ⊙ x, σ(pointwise(x)) ⊙ x)

    From Roy et al., "Concurrent Spatial and Channel 'Squeeze & Excitation' in Fully Convolutional Networks",
    arXiv:1803.02579 and arXiv:1808.08127. The authors' code, in 2D and 3D, is `min_hidden=1`.

    Departures: the hidden layer has a least width.

    Args:
        features: What the gate is built for.
        reduction: The channels for each hidden unit.
        min_hidden: The least number of hidden units.
        combine: Take the larger of the two products, or their sum.
    """

    paper = "Roy et al. 2018, arXiv:1803.02579"
    attends_to = "channels and positions, side by side"

    def __init__(
        self,
        features: Features,
        *,
        reduction: PositiveInt = 2,
        min_hidden: PositiveInt = 8,
        combine: Literal["max", "sum"] = "max",
    ) -> None:
        super().__init__(features)
        self.combine = combine
        self.mlp = bottleneck(features.channels, hidden_width(features.channels, reduction, min_hidden))
        self.conv = layers.conv(features.spatial_dims, features.channels, 1)

    def modulate(self, x: Tensor, context: Tensor | None, expose: Expose) -> Tensor:
        gain = per_channel(self.mlp(channel_means(x)).sigmoid(), x)
        by_channel = scale(x, expose("channel", "channel", gain))
        by_position = scale(x, expose("spatial", "spatial", self.conv(x).sigmoid()))
        if self.combine == "sum":
            return by_channel + by_position
        # The maximum, with a gradient many times cheaper than that of torch.maximum.
        return by_channel + (by_position - by_channel).relu_()
