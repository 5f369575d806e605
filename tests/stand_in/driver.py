"""What torch and Lightning ask about a GPU, answered for the stand-in."""

import threading
import warnings
from contextlib import contextmanager

import pytest
import torch

from tests.stand_in.device import CUDA, StandIn


@contextmanager
def plugged_in():
    """Give this thread, and those that it starts, one CUDA device: a new stand-in."""
    device = StandIn()
    total = device.capacity
    answers = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "get_device_name": lambda *_: "Stand-in",
        "get_device_capability": lambda *_: device.capability,
        "get_arch_list": lambda: ["sm_70", "sm_80", "sm_90"],
        "is_bf16_supported": lambda *_, **__: device.capability >= (8, 0),
        "is_current_stream_capturing": lambda: False,
        "set_device": lambda _: None,
        "get_rng_state": lambda *_: torch.empty(0),
        "set_rng_state": lambda *_: None,
        "synchronize": lambda *_: device.syncs.append("synchronize"),
        "mem_get_info": lambda *_: (total - device.used, total),
        "memory_reserved": lambda *_: device.used,
        "memory_allocated": lambda *_: device.used,
        "max_memory_allocated": lambda *_: device.peak,
        "reset_peak_memory_stats": lambda *_: setattr(device, "peak", device.used),
        "set_per_process_memory_fraction": lambda share: setattr(device, "capacity", share * total),
    }
    run_thread, group_tensors = threading.Thread.run, torch._C._group_tensors_by_device_and_dtype

    def run_with_device(thread):
        with device:
            run_thread(thread)

    def group_by_device(lists, *options):
        """The optimisers and the clipping of gradients sort their tensors in C++, which sees only the CPU."""
        groups = group_tensors(lists, *options).items()
        return {(group[0][0][0].device, dtype): group for (_, dtype), group in groups}

    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(), device:
        warnings.filterwarnings("ignore", "'pin_memory' argument")
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, answer)
        patch.setattr(torch.accelerator, "synchronize", answers["synchronize"])
        # Or a CUDA build of torch would have its loaders pin memory, which takes a real driver.
        patch.setattr(torch.accelerator, "is_available", lambda: False)
        patch.setattr(torch, "Generator", _Generator)
        patch.setattr(torch._C, "_group_tensors_by_device_and_dtype", group_by_device)
        patch.setattr(threading.Thread, "run", run_with_device)
        yield device


class _Generator(torch.Generator):
    """A generator of the CPU that says it belongs to the device that it was made for."""

    device = torch.device("cpu")

    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        if torch.device(device).type == "cuda":
            generator.device = CUDA
        return generator
