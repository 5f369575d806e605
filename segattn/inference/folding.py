"""A copy of a network that computes the same function with less work, and can no longer be trained."""

from copy import deepcopy
from itertools import pairwise
from typing import TypeVar

from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from segattn.gates._dilated import DilatedBlock
from segattn.layers import BatchNorm, Conv

Network = TypeVar("Network", bound=nn.Module)


def folded(network: Network) -> Network:
    """A copy in evaluation mode, in which each batch norm has become part of the convolution before it."""
    copy = deepcopy(network).eval()
    for module in list(copy.modules()):
        # Only in these is it certain that the norm, and nothing else, reads the convolution's output.
        if type(module) in (nn.Sequential, DilatedBlock):
            for (first, conv), (second, norm) in pairwise(list(module._modules.items())):
                if isinstance(conv, Conv) and isinstance(norm, BatchNorm) and norm.track_running_stats:
                    setattr(module, first, fuse_conv_bn_eval(conv, norm))
                    setattr(module, second, nn.Identity())
    return copy.requires_grad_(False)
