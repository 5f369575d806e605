"""Which device to use, and the precision and memory format that it gains from."""

from contextlib import AbstractContextManager
from typing import Any, get_args

import torch

from segattn.config import DeviceName, Precision
from segattn.errors import InputError, unknown_name


def choose_device(name: str) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        return torch.device(next(kind for kind, present in available.items() if present))
    if name not in available:
        raise unknown_name("device", name, get_args(DeviceName))
    if not available[name]:
        raise InputError(f"This machine, or this build of torch, has no {name} device.", "Use --device cpu or auto.")
    return torch.device(name)


def compute_dtype(device: torch.device, precision: str) -> torch.dtype:
    """A half precision only where the hardware has it: emulated, it is slower than fp32."""
    if precision not in get_args(Precision):
        raise unknown_name("precision", precision, get_args(Precision))
    if precision == "auto" and device.type == "cuda":
        major = torch.cuda.get_device_capability(device)[0]
        return torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else torch.float32
    if precision == "auto" and device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> AbstractContextManager[Any]:
    half = dtype != torch.float32
    return torch.autocast(device.type, dtype if half else None, enabled=half)


def memory_format(device: torch.device, spatial_dims: int) -> torch.memory_format:
    """Channels-last, which oneDNN and cuDNN convolve without reordering. Apple GPUs gain nothing from it."""
    if device.type == "mps":
        return torch.contiguous_format
    return torch.channels_last if spatial_dims == 2 else torch.channels_last_3d


def set_memory_format(network: torch.nn.Module, device: torch.device, spatial_dims: int) -> None:
    """Convert the convolutions' weights. `Module.to` would fail on a gate's parameter of another rank."""
    for parameter in network.parameters():
        if parameter.ndim == spatial_dims + 2:
            parameter.data = parameter.data.to(memory_format=memory_format(device, spatial_dims))
