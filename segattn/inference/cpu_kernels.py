"""Quicker ways to the same results, for the two operations that torch is slow at when it predicts on a CPU."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode


class CpuKernels(TorchFunctionMode):
    """While this is open, those operations take the quicker way. They have no gradient then."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is torch.conv3d and _suits_one_dnn(args):
            # torch overlooks the last axis when it judges a window too small for oneDNN, and takes three times as long.
            x, weight, bias, stride, padding, dilation, groups = args
            return torch.mkldnn_convolution(x, weight, bias, padding, stride, dilation, groups)
        if function is F.group_norm and args[0].ndim > 3 and args[0].movedim(1, -1).is_contiguous():
            return _group_norm(*args, **kwargs)
        return function(*args, **kwargs)


def _suits_one_dnn(args: tuple[Any, ...]) -> bool:
    in_float32 = not torch.is_autocast_enabled("cpu") and torch.backends.mkldnn.is_available()
    return in_float32 and len(args) == 7 and all(isinstance(sizes, tuple) for sizes in args[3:6])


def _group_norm(x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    """`F.group_norm` for channels-last features.

    torch's own works voxel by voxel, and a voxel has too few channels to fill the processor's vectors. This takes a
    whole row of voxels at a time, as the columns of a batch norm.
    """
    samples, channels, *_, length = x.shape
    # Each sample has statistics of its own, which also become columns.
    rows = x.movedim(1, -1).reshape(samples, -1, length * channels)
    results = []
    for sample in rows:
        unused = torch.zeros(length * channels)
        means, variances = torch.batch_norm_update_stats(sample, unused, unused.clone(), 0)
        means, variances = (values.view(length, groups, -1) for values in (means, variances))
        mean = means.mean((0, 2), keepdim=True)
        variance = (variances + (means - mean) ** 2).mean((0, 2), keepdim=True)
        statistics = (values.expand_as(means).flatten() for values in (mean, variance))
        scale, shift = (None if values is None else values.repeat(length) for values in (weight, bias))
        results.append(F.batch_norm(sample, next(statistics), next(statistics), scale, shift, eps=eps))
    joined = results[0] if samples == 1 else torch.stack(results)
    return joined.view(x.movedim(1, -1).shape).movedim(-1, 1)
