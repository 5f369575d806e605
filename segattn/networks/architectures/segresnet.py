"""MONAI's SegResNet, from Myronenko, "3D MRI brain tumor segmentation using autoencoder regularization", 2018."""

import math
from typing import Annotated, Any

from monai.networks.nets import SegResNet
from pydantic import Field
from torch import nn

# MONAI's default has the first four of these levels.
_BLOCKS_DOWN = (1, 2, 2, 4, 4)
_GROUPS = 8


def segresnet(
    spatial_dims: int,
    in_channels: int,
    out_channels: int,
    widths: list[int],
    *,
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0,
) -> nn.Module:
    """MONAI's SegResNet: a deep residual encoder and a light decoder, with group norm.

    Each of its levels halves every axis and doubles the width, so it ends where the plan's widths stop growing.
    """
    blocks = _BLOCKS_DOWN[: max(2, len(set(widths)))]
    network: Any = SegResNet(
        spatial_dims,
        widths[0],
        in_channels,
        out_channels,
        dropout_prob=dropout or None,
        norm=("group", {"num_groups": math.gcd(widths[0], _GROUPS)}),
        blocks_down=blocks,
        blocks_up=(1,) * (len(blocks) - 1),
    )
    network.size_multiple = 2 ** (len(blocks) - 1)
    return network
