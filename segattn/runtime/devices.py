"""Which device to use, and the precision and memory format that it gains from."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, get_args

import torch

from segattn.errors import InputError, unknown_name, warn
from segattn.runtime.choices import DeviceName, Precision

MEMORY_ADVICE = "Free the device, or start again with a lower plan.patch_voxels, plan.batch_size or plan.widths."
# cudaErrorMemoryAllocation, which comes where CUDA itself needs memory, and not torch's allocator.
_CUDA_ALLOCATION_FAILED = 2
# torch has no exception of its own for Apple GPUs, cuBLAS and cuDNN, so their messages must tell.
_UNTYPED_SIGNS = re.compile(r"MPS backend out of memory|CU(BLAS|DNN)_STATUS_\w*ALLOC(ATION)?_FAILED")


def choose_device(name: str) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name in ("auto", "cuda") and available["cuda"] and not _has_cuda_kernels():
        major, minor = torch.cuda.get_device_capability()
        cause = f"This build of torch has no kernels for the GPU, whose compute capability is {major}.{minor}."
        remedy = "Install one that has them, from https://pytorch.org/get-started."
        if name == "cuda":
            raise InputError(cause, f"{remedy} Or use --device cpu.")
        warn(cause, f"The CPU is used instead. {remedy}")
        available["cuda"] = False
    if name == "auto":
        return torch.device(next(kind for kind, present in available.items() if present))
    if name not in available:
        raise unknown_name("device", name, get_args(DeviceName))
    if not available[name]:
        raise InputError(f"This machine, or this build of torch, has no {name} device.", "Use --device cpu or auto.")
    return torch.device(name)


def _has_cuda_kernels() -> bool:
    """Whether torch was built for the GPU. Trying a kernel would make every process of a run occupy the first GPU.

    Machine code ("sm_86") runs on later GPUs of its own generation, and PTX ("compute_86") on all later ones.
    """
    major, minor = torch.cuda.get_device_capability()
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    for kind, built_major, built_minor in builds:
        is_old_enough = (int(built_major), int(built_minor)) <= (major, minor)
        if is_old_enough and (kind == "compute" or int(built_major) == major):
            return True
    return not builds  # A build for AMD's GPUs has other names.


def compute_dtype(device: torch.device, precision: str) -> torch.dtype:
    """A half precision only where the hardware has it: emulated, it is slower than fp32."""
    if precision not in get_args(Precision):
        raise unknown_name("precision", precision, get_args(Precision))
    if precision == "fp32":
        return torch.float32
    if device.type == "cuda":
        major = torch.cuda.get_device_capability(device)[0]
        if major >= 7:
            return torch.bfloat16 if major >= 8 else torch.float16
    return torch.bfloat16 if device.type == "cpu" and _cpu_gains_from_bf16() else torch.float32


def precision_name(device: torch.device, precision: str) -> str:
    return str(compute_dtype(device, precision)).removeprefix("torch.")


def _cpu_gains_from_bf16() -> bool:
    """Intel CPUs need AMX, since their AVX-512 BF16 is slower than fp32. SSE4a identifies AMD, where it is faster."""
    cpu = torch.cpu.get_capabilities()
    return bool(cpu.get("amx_bf16") or (cpu.get("avx512_bf16") and cpu.get("sse4a")))


def cpu_has_int8() -> bool:
    """Whether the processor sums products of bytes in one instruction: VNNI or AMX on x86, and dot products on Arm."""
    cpu = torch.cpu.get_capabilities()
    return any(cpu.get(name) for name in ("avx512_vnni", "avx_vnni", "amx_int8", "dot"))


def autocast(device: torch.device, dtype: torch.dtype) -> AbstractContextManager[Any]:
    half = dtype != torch.float32
    return torch.autocast(device.type, dtype if half else None, enabled=half)


@contextmanager
def exact_float32() -> Iterator[None]:
    """Convolve float32 at full precision. By default cuDNN uses TF32, which keeps only ten bits of the mantissa."""
    cudnn: Any = torch.backends.cudnn
    before = cudnn.conv.fp32_precision
    cudnn.conv.fp32_precision = "ieee"
    try:
        yield
    finally:
        cudnn.conv.fp32_precision = before


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy a tensor to a device. On CUDA, the host does not wait for the work that is queued there."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def is_out_of_memory(error: BaseException) -> bool:
    """Whether a GPU ran out of memory."""
    if isinstance(error, torch.AcceleratorError):
        return getattr(error, "error_code", None) == _CUDA_ALLOCATION_FAILED
    return isinstance(error, torch.OutOfMemoryError) or bool(_UNTYPED_SIGNS.search(str(error)))


@contextmanager
def refusing_full_device(what: str) -> Iterator[None]:
    """Refuse to go on if a GPU runs out of memory. `what` begins the sentence that says so."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(f"{what} does not fit in the GPU's memory.", "Free the GPU, or use --device cpu.") from None


def memory_format(device: torch.device, spatial_dims: int, channels_last: bool | None = None) -> torch.memory_format:
    """By default channels-last, which oneDNN and cuDNN convolve without reordering. Apple GPUs gain nothing from it."""
    if channels_last is None:
        channels_last = device.type != "mps"
    if not channels_last:
        return torch.contiguous_format
    return torch.channels_last if spatial_dims == 2 else torch.channels_last_3d


def set_memory_format(network: torch.nn.Module, layout: torch.memory_format) -> None:
    """Convert the convolutions' weights. `Module.to` would fail on a gate's parameter of another rank."""
    ranks = {torch.channels_last: [4], torch.channels_last_3d: [5]}.get(layout, [4, 5])
    for parameter in network.parameters():
        if parameter.ndim in ranks:
            parameter.data = parameter.data.to(memory_format=layout)


@contextmanager
def using_cores(cores: int) -> Iterator[None]:
    """Hold torch to this many threads. By itself it counts the machine's cores, and not a container's or a job's."""
    before = torch.get_num_threads()
    torch.set_num_threads(max(1, min(before, cores)))
    try:
        yield
    finally:
        torch.set_num_threads(before)
