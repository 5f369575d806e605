"""Efficient channel attention."""

import math

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from segattn.gates._broadcast import per_channel, scale
from segattn.gates._interface import Expose, Features, Gate
from segattn.gates._options import OddInt
from segattn.gates._pooling import channel_means


class EfficientChannelAttention(Gate):
    """Weighs each channel by its own mean and those of its neighbours, through one sliding kernel.

        y = σ(w ∗ mean(x)) ⊙ x

    From Wang et al., "ECA-Net", arXiv:1910.03151. The default follows the paper's rule for the kernel's size;
    the authors' models set `kernel_size` by hand.

    Departures: the rule gives at least 3, where the paper's gives 1 below 8 channels. In 3D the mean covers
    all three axes.

    Args:
        features: What the gate is built for.
        kernel_size: The length of w. None takes the odd number nearest to (log2(C) + b) / gamma.
        gamma: See `kernel_size`.
        b: See `kernel_size`.
    """

    paper = "Wang et al. 2020, arXiv:1910.03151"
    attends_to = "channels, each with its neighbours"

    def __init__(
        self,
        features: Features,
        *,
        kernel_size: OddInt | None = None,
        gamma: PositiveFloat = 2.0,
        b: NonNegativeFloat = 1.0,
    ) -> None:
        super().__init__(features)
        size = kernel_size or max(3, int((math.log2(features.channels) + b) / gamma) // 2 * 2 + 1)
        self.conv = nn.Conv1d(1, 1, size, padding=size // 2, bias=False)

    def modulate(self, x: Tensor, context: Tensor | None, expose: Expose) -> Tensor:
        logits = self.conv(channel_means(x).unsqueeze(1)).squeeze(1)
        return scale(x, expose("channel", "channel", per_channel(logits.sigmoid(), x)))
