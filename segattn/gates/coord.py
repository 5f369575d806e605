"""Coordinate attention."""

import math

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from segattn import layers
from segattn.gates._broadcast import along_axis, scale
from segattn.gates._initialisation import zero_biases
from segattn.gates._interface import Expose, Features, Gate
from segattn.gates._pooling import axis_profiles


class CoordinateAttention(Gate):
    """Weighs each channel along each axis, from its profile z: the mean over the other axes.

        f = hardswish(norm(W [z_0, z_1, …])),   y = σ(V_0 f_0) ⊙ σ(V_1 f_1) ⊙ … ⊙ x

    From Hou et al., "Coordinate Attention for Efficient Mobile Network Design", arXiv:2103.02907. The
    defaults are the published form. The maps are "axis0", "axis1" and so on.

    Departures: only 2D is published; 3D has a third profile and a third factor. The norm follows the
    network's.

    Args:
        features: What the gate is built for.
        reduction: The channels for each hidden unit.
        min_hidden: The least number of hidden units, even where there are fewer channels.
    """

    paper = "Hou et al. 2021, arXiv:2103.02907"
    attends_to = "channels along each axis"

    def __init__(self, features: Features, *, reduction: PositiveInt = 32, min_hidden: PositiveInt = 8) -> None:
        super().__init__(features)
        channels = features.channels
        hidden = max(min_hidden, channels // reduction)
        self.reduce = nn.Linear(channels, hidden)
        self.norm = layers.norm(features.norm, 1, hidden)
        self.expand = nn.ModuleList(nn.Linear(hidden, channels) for _ in range(features.spatial_dims))
        for layer in (self.reduce, *self.expand):
            nn.init.kaiming_normal_(layer.get_parameter("weight"), mode="fan_out")
        zero_biases(self)

    def modulate(self, x: Tensor, context: Tensor | None, expose: Expose) -> Tensor:
        # The profiles are joined end to end so that one set of statistics normalises them all.
        reduced = self.reduce(torch.cat(axis_profiles(x), 1))
        hidden = F.hardswish(self.norm(reduced.transpose(1, 2))).transpose(1, 2)
        parts = hidden.split(list(x.shape[2:]), 1)
        first, second, *others = (
            expose(f"axis{axis}", "axis", along_axis(expand(parts[axis]).sigmoid(), axis, x))
            for axis, expand in enumerate(self.expand)
        )
        # In two steps, so that no gain is as large as x.
        return scale(scale(x, first), math.prod(others, start=second))
