"""MONAI's SwinUNETR, from Hatamizadeh et al., "Swin UNETR", arXiv:2201.01266."""

from typing import Any

from monai.networks.nets import SwinUNETR
from pydantic import PositiveInt
from torch import nn

# Its attention heads divide a multiple of this width.
_WIDTH_STEP = 12


def swinunetr(
    spatial_dims: int,
    in_channels: int,
    out_channels: int,
    widths: list[int],
    *,
    window: PositiveInt = 7,
    v2: bool = False,
) -> nn.Module:
    """MONAI's SwinUNETR: a transformer encoder of shifted windows, and a convolutional decoder.

    Its first width is the multiple of 12 that is nearest to the plan's. It always halves every axis five times.
    """
    width = _WIDTH_STEP * max(1, round(widths[0] / _WIDTH_STEP))
    network: Any = SwinUNETR(
        in_channels, out_channels, feature_size=width, spatial_dims=spatial_dims, window_size=window, use_v2=v2
    )
    network.size_multiple = 2**5
    return network
