"""Project and excite."""

import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from segattn import layers
from segattn.gates._bottleneck import hidden_width
from segattn.gates._broadcast import along_axis, scale
from segattn.gates._interface import Expose, Features, Gate
from segattn.gates._pooling import axis_profiles


class ProjectExcite(Gate):
    """Weighs every channel at every position, from the profiles z: for each axis, the mean over the others.

        y = σ(MLP(z_0 + z_1 + z_2)) ⊙ x

    From Rickmann et al., "'Project & Excite' Modules for Segmentation of Volumetric Medical Scans",
    arXiv:1906.04649. The published form is `min_hidden=1`. The map is "full".

    Departures: the hidden layer has a least width. Only 3D is published; 2D adds two profiles.

    Args:
        features: What the gate is built for.
        reduction: The channels for each hidden unit.
        min_hidden: The least number of hidden units.
    """

    paper = "Rickmann et al. 2019, arXiv:1906.04649"
    attends_to = "channels and positions, from axis profiles"

    def __init__(self, features: Features, *, reduction: PositiveInt = 2, min_hidden: PositiveInt = 8) -> None:
        super().__init__(features)
        hidden = hidden_width(features.channels, reduction, min_hidden)
        self.reduce = nn.Linear(features.channels, hidden)
        self.expand = layers.conv(features.spatial_dims, hidden, features.channels)

    def modulate(self, x: Tensor, context: Tensor | None, expose: Expose) -> Tensor:
        # The first layer is linear, so it can take the short profiles before they are added into a volume.
        first, *others = axis_profiles(x)
        hidden = along_axis(self.reduce(first), 0, x)
        for axis, profile in enumerate(others, 1):
            hidden = hidden + along_axis(F.linear(profile, self.reduce.weight), axis, x)
        return scale(x, expose("full", "full", self.expand(hidden.relu_()).sigmoid()))
