"""MONAI's AttentionUnet, after Oktay et al., "Attention U-Net", arXiv:1804.03999."""

from typing import Annotated, Any

from monai.networks.nets import AttentionUnet
from pydantic import Field
from torch import nn


def attentionunet(
    spatial_dims: int,
    in_channels: int,
    out_channels: int,
    widths: list[int],
    strides: list[Any],
    *,
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0,
) -> nn.Module:
    """MONAI's AttentionUnet, with batch norm. It has the plan's widths and strides, and shows no maps."""
    return AttentionUnet(spatial_dims, in_channels, out_channels, widths, strides, dropout=dropout)
