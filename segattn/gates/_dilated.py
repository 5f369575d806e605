"""The dilated convolution with which gates see further than the network does."""

from collections.abc import Sequence

from torch import Tensor, nn

from segattn import layers
from segattn.gates._convolution import convolve_sparse
from segattn.gates._interface import Features


class DilatedBlock(nn.Module):
    """Convolution, norm and ReLU, with the network's kernel and norm. Thick slices are not dilated."""

    def __init__(
        self, features: Features, channels: int, dilation: Sequence[int], *, groups: int = 1, bias: bool = True
    ) -> None:
        super().__init__()
        dims, kernel = features.spatial_dims, features.kernel
        dilation = [step if size > 1 else 1 for step, size in zip(dilation, kernel, strict=True)]
        self.conv = layers.conv(dims, channels, channels, kernel, dilation=dilation, groups=groups, bias=bias)
        self.norm = layers.norm(features.norm, dims, channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(convolve_sparse(self.conv, x)).relu_()
