"""MONAI's DynUNet, which is the network of Isensee et al., "nnU-Net", Nature Methods 2021."""

from monai.networks.nets import DynUNet
from torch import Tensor, nn

from segattn.errors import InputError

_FEWEST_LEVELS = 3


def dynunet(
    spatial_dims: int,
    in_channels: int,
    out_channels: int,
    widths: list[int],
    kernels: list[list[int]],
    strides: list[list[int]],
    *,
    residual: bool = False,
    deep_supervision: bool = True,
) -> nn.Module:
    """MONAI's DynUNet: nnU-Net's network, with instance norm. It has the plan's widths, kernels and strides."""
    if len(widths) < _FEWEST_LEVELS:
        cause = f"DynUNet needs {_FEWEST_LEVELS} levels, and the plan has {len(widths)}."
        raise InputError(cause, "List more in plan.widths.")
    return _DynUNet(
        spatial_dims,
        in_channels,
        out_channels,
        kernel_size=kernels,
        strides=[[1] * spatial_dims, *strides],
        upsample_kernel_size=strides,
        filters=widths,
        res_block=residual,
        deep_supervision=deep_supervision,
        deep_supr_num=len(widths) - 2,
        deep_supr_output="list",
    )


class _DynUNet(DynUNet):
    """MONAI's holds on to its last coarse outputs and their graph, and could then not be copied."""

    def forward(self, x: Tensor) -> Tensor | list[Tensor]:
        logits = super().forward(x)
        self.heads[:] = [head.new_empty(0) for head in self.heads]
        return logits
