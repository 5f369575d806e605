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


def whole_rows(values: Tensor, x: Tensor) -> Tensor:
    """`values`, channels-last, written out along the channels and the last axis of `x`.

    The CPU vectorises bfloat16 only along runs of 64 values, and a broadcast along either of those axes ends
    a run after the channels of one voxel.
    """
    rows, channels = values.movedim(1, -1), x.shape[1]
    if _has_short_runs(x) and rows.shape[-1] == 1 and rows.shape[-2] % 4 == 0:
        # Copying has the same trouble, so let a matrix product repeat the values, four voxels at a time.
        repeat = torch.eye(4, dtype=rows.dtype).repeat_interleave(channels, 1)
        rows = (rows.reshape(-1, 4) @ repeat).view(*rows.shape[:-1], channels)
    return rows.expand(*[-1] * (x.ndim - 2), x.shape[-1], channels).contiguous().movedim(-1, 1)


def scale(x: Tensor, gain: Tensor) -> Tensor:
    """`x * gain`, in the type and the layout of `x`."""
    gain = gain.to(x.dtype)
    if not _has_short_runs(x):
        return x * gain
    # Flat rows also close the gaps in the gradient, which arrives as a slice of a concatenation.
    rows, gains = (factor.movedim(1, -1).flatten(-2) for factor in (x, whole_rows(gain, x)))
    return (rows * gains).unflatten(-1, (x.shape[-1], x.shape[1])).movedim(-1, 1)


def _has_short_runs(x: Tensor) -> bool:
    return x.is_cpu and x.dtype == torch.bfloat16 and x.stride(1) == 1
