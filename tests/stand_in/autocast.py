"""The types that CUDA's autocast gives, for the operations that segattn uses. The lists are in ATen/autocast_mode.h."""

import torch

_IN_HALF = {"conv1d", "conv2d", "conv3d", "conv_transpose2d", "conv_transpose3d", "linear", "matmul", "einsum", "bmm"}
_IN_FLOAT = {"group_norm", "layer_norm", "interpolate", "softmax", "log_softmax", "logsumexp", "sum", "exp", "pow"}


def with_autocast(name, function, args, kwargs):
    """Call a function. Half precision is computed in float32 and then rounded, which is quick on any CPU."""
    if name not in _IN_HALF | _IN_FLOAT or not torch.is_autocast_enabled("cuda"):
        return function(*args, **kwargs)
    result = function(*map(_as_float, args), **kwargs)
    return result.to(torch.get_autocast_dtype("cuda")) if name in _IN_HALF else result


def _as_float(value):
    is_half = isinstance(value, torch.Tensor) and value.dtype in (torch.float16, torch.bfloat16)
    return value.float() if is_half else value
