"""Squeeze-and-excitation."""

from pydantic import PositiveInt
from torch import Tensor

from segattn.gates._bottleneck import bottleneck, hidden_width
from segattn.gates._broadcast import per_channel, scale
from segattn.gates._interface import Expose, Features, Gate
from segattn.gates._pooling import channel_means


class SqueezeExcitation(Gate):
    """Weighs each channel by what the means of all channels say about it.

        y = σ(MLP(mean(x))) ⊙ x

    From Hu et al., "Squeeze-and-Excitation Networks", arXiv:1709.01507. The published form is `min_hidden=1`.

    Departures: the hidden layer has a least width. In 3D the mean covers all three axes.

    Args:
        features: What the gate is built for.
        reduction: The channels for each hidden unit.
        min_hidden: The least number of hidden units.
        bias: The authors' models have biases, and the paper's formula has none.
    """

    paper = "Hu et al. 2018, arXiv:1709.01507"
    attends_to = "channels"

    def __init__(
        self,
        features: Features,
        *,
        reduction: PositiveInt = 16,
        min_hidden: PositiveInt = 8,
        bias: bool = True,
    ) -> None:
        super().__init__(features)
        hidden = hidden_width(features.channels, reduction, min_hidden)
        self.mlp = bottleneck(features.channels, hidden, bias=bias)

    def modulate(self, x: Tensor, context: Tensor | None, expose: Expose) -> Tensor:
        gain = per_channel(self.mlp(channel_means(x)).sigmoid(), x)
        return scale(x, expose("channel", "channel", gain))
