"""Laying weights over features (N, C, *S)."""

import torch
from torch import Tensor


def per_channel(values: Tensor, x: Tensor) -> Tensor:
    """Shape (…, C) as (…, C, 1, …), with a 1 for each spatial axis of `x`."""
    return values.reshape(*values.shape, *[1] * (x.ndim - 2))


def along_axis(profile: Tensor, axis: int, x: Tensor) -> Tensor:
    """Shape (N, length, C) as (N, C, …), with that length on one spatial axis of `x` and 1 on the others."""
    size = [profile.shape[1] if other == axis else 1 for other in range(x.ndim - 2)]
    return profile.unflatten(1, size).movedim(-1, 1)


def scale(x: Tensor, gain: Tensor) -> Tensor:
    """`x * gain`, in the type and the layout of `x`."""
    gain = gain.to(x.dtype)
    if not (x.is_cpu and x.dtype == torch.bfloat16 and x.stride(1) == 1):
        return x * gain
    # The CPU vectorises bfloat16 only along runs of 64 values, and a broadcast ends a run after one voxel's
    # channels. So write the gain out for a whole row of voxels, and multiply rows.
    row = (x.shape[-1], x.shape[1])
    gains = gain.movedim(1, -1).expand(*[-1] * (x.ndim - 2), *row).contiguous()
    return (x.movedim(1, -1).flatten(-2) * gains.flatten(-2)).unflatten(-1, row).movedim(-1, 1)
