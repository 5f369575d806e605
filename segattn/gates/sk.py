"""Selective kernel convolution."""

import math
from typing import Annotated

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from segattn.gates._bottleneck import PooledNorm, norm_of_pooled
from segattn.gates._broadcast import per_channel, scale
from segattn.gates._dilated import DilatedBlock
from segattn.gates._initialisation import init_he
from segattn.gates._interface import Expose, Features, Gate
from segattn.gates._pooling import channel_means


class SelectiveKernel(Gate):
    """Convolves at the dilations 1, 2, …, and lets each channel choose among the results.

        U_m = ReLU(norm(conv_m(x))),   a = softmax over m of MLP(mean(Σ U_m)),   y = Σ a_m ⊙ U_m

    From Li et al., "Selective Kernel Networks", arXiv:1903.06586. It replaces a convolution rather than
    rescaling x, so its fair control is `select=False`, and not the absence of a gate. The published form is
    `pooled_norm="batch"`.

    Departures: the pooled vector gets a layer norm, since a batch norm over one or two samples says nothing.
    The number of groups is lowered to divide the channels. The kernels are the network's: cubes in 3D, and
    flat across thick slices. The branches' norms follow the network's.

    Args:
        features: What the gate is built for.
        branches: The number of kernels to choose among.
        groups: The convolutions have the greatest number of groups that divides both this and the channels.
        reduction: The channels for each hidden unit.
        min_hidden: The least number of hidden units, even where there are fewer channels.
        pooled_norm: The norm of the hidden units. "layer" means none where there are fewer than four.
        select: False fixes every a_m at 1 / branches.
    """

    paper = "Li et al. 2019, arXiv:1903.06586"
    attends_to = "kernel sizes, for each channel"

    def __init__(
        self,
        features: Features,
        *,
        branches: Annotated[int, Field(ge=2)] = 2,
        groups: PositiveInt = 32,
        reduction: PositiveInt = 16,
        min_hidden: PositiveInt = 32,
        pooled_norm: PooledNorm = "layer",
        select: bool = True,
    ) -> None:
        super().__init__(features)
        channels = features.channels
        groups = math.gcd(channels, groups)
        self.branches = nn.ModuleList(
            DilatedBlock(features, channels, [dilation] * features.spatial_dims, groups=groups, bias=False)
            for dilation in range(1, branches + 1)
        )
        init_he(self, "fan_in")
        self.mlp = None
        if select:
            hidden = max(channels // reduction, min_hidden)
            reduce = nn.Linear(channels, hidden, bias=False)
            expand = nn.Linear(hidden, branches * channels, bias=False)
            nn.init.normal_(reduce.weight, std=0.01)
            nn.init.normal_(expand.weight, std=0.01)
            self.mlp = nn.Sequential(reduce, norm_of_pooled(pooled_norm, hidden), nn.ReLU(), expand)

    def modulate(self, x: Tensor, context: Tensor | None, expose: Expose) -> Tensor:
        outputs = [branch(x).to(x.dtype) for branch in self.branches]
        if self.mlp is None:
            logits = x.new_zeros(x.shape[0], len(outputs), x.shape[1])
        else:
            logits = self.mlp(sum(map(channel_means, outputs))).unflatten(1, (len(outputs), -1))
        shares = expose("branch", "branch", per_channel(logits.softmax(1), x))
        first, *others = map(scale, outputs, shares.unbind(1))
        return sum(others, first)
