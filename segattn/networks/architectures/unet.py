"""segattn's own U-Net, with its gates and variants."""

from typing import Any

from segattn.networks.unet import UNet


def unet(
    spatial_dims: int,
    in_channels: int,
    out_channels: int,
    widths: list[int],
    kernels: list[list[int]],
    strides: list[list[int]],
    gate: str | list[str],
    variant: dict[str, Any],
) -> UNet:
    """The U-Net whose skips carry gates."""
    sizes: dict[str, Any] = {"widths": widths, "kernels": kernels, "strides": strides}
    return UNet(spatial_dims, in_channels, out_channels, gate=gate, **sizes, **variant)
