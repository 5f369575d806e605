"""A copy of a network that computes the same function with less work, and can no longer be trained."""

from copy import deepcopy
from itertools import pairwise
from typing import Any, TypeVar

from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from segattn.gates._dilated import DilatedBlock
from segattn.layers import Conv2d, Conv3d

Network = TypeVar("Network", bound=nn.Module)
# A subclass may do more, such as standardise its weights or apply an activation.
_CONVOLUTIONS, _NORMS = (nn.Conv2d, nn.Conv3d, Conv2d, Conv3d), (nn.BatchNorm2d, nn.BatchNorm3d)


def folded(network: Network) -> Network:
    """A copy in evaluation mode, in which each batch norm has become part of the convolution before it."""
    copy = deepcopy(network).eval()
    for module in list(copy.modules()):
        # Only in these is it certain that the norm, and nothing else, reads the convolution's output.
        if type(module) in (nn.Sequential, DilatedBlock):
            children: list[tuple[str, Any]] = list(module._modules.items())
            for (first, conv), (second, norm) in pairwise(children):
                if type(conv) in _CONVOLUTIONS and type(norm) in _NORMS and norm.track_running_stats:
                    setattr(module, first, fuse_conv_bn_eval(conv, norm))
                    setattr(module, second, nn.Identity())
    return copy.requires_grad_(False)
