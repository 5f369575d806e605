"""MONAI's SwinUNETR, from Hatamizadeh et al., "Swin UNETR", arXiv:2201.01266."""

from typing import Any

from monai.networks.nets import SwinUNETR
from pydantic import PositiveInt
from torch import nn

# Its attention heads divide a multiple of this width.
_WIDTH_STEP = 12
# MONAI's window suits its own width and patches of 96 voxels. On a small plan's patches, it would be mostly padding.
_USUAL_WIDTH, _USUAL_WINDOW, _SMALL_WINDOW = 24, 7, 4


def swinunetr(
    spatial_dims: int,
    in_channels: int,
    out_channels: int,
    widths: list[int],
    *,
    window: PositiveInt | None = None,
    v2: bool = False,
) -> nn.Module:
    """MONAI's SwinUNETR: a transformer encoder of shifted windows, and a convolutional decoder.

    Its first width is the multiple of 12 that is nearest to the plan's. It always halves every axis five times.
    """
    width = _WIDTH_STEP * max(1, round(widths[0] / _WIDTH_STEP))
    window = window or (_USUAL_WINDOW if width >= _USUAL_WIDTH else _SMALL_WINDOW)
    network: Any = SwinUNETR(
        in_channels, out_channels, feature_size=width, spatial_dims=spatial_dims, window_size=window, use_v2=v2
    )
    network.size_multiple = 2**5
    return network
