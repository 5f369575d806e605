"""Statistics of features (N, C, *S). They are summed in float32, and returned in the type of the features.

They reduce a channels-last view from its outermost axis inwards. Every step then adds long runs of memory,
and the gradient comes back channels-last, which that of `Tensor.mean` does not.
"""

import math

import torch
from torch import Tensor


def precise(x: Tensor) -> Tensor:
    """`x` in float32, unless it is wider already."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def channel_means(x: Tensor) -> Tensor:
    """Each channel's mean, (N, C)."""
    sums = _sum(x.movedim(1, -1), 1).flatten(1, -2).sum(1)
    return (sums / math.prod(x.shape[2:])).to(x.dtype)


def channel_maxima(x: Tensor) -> Tensor:
    """Each channel's maximum, (N, C)."""
    return maximum(maximum(x.movedim(1, -1), 1).flatten(1, -2), 1)


def maximum(x: Tensor, axis: int) -> Tensor:
    # amax is the quicker forwards, but its gradient searches the input again, where max kept the indices.
    return x.max(axis).values if x.requires_grad else x.amax(axis)


def axis_profiles(x: Tensor) -> list[Tensor]:
    """For each spatial axis, the mean over the other axes, (N, length, C)."""
    rest, sums = x.movedim(1, -1), []
    while rest.ndim > 3:
        sums.append(_sum(rest, 2).unsqueeze(2).flatten(2, -2).sum(2))
        rest = _sum(rest, 1)
    positions = math.prod(x.shape[2:])
    return [(profile * (profile.shape[1] / positions)).to(x.dtype) for profile in (*sums, rest)]


def _sum(x: Tensor, axis: int) -> Tensor:
    # bfloat16 is accumulated in float32 and has its range, so it needs no copy of the features. float16 does.
    return precise(x.sum(axis)) if x.dtype == torch.bfloat16 else precise(x).sum(axis)
