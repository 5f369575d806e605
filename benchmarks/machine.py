"""What a benchmark says of the machine that it ran on."""

import platform
import re
from pathlib import Path


def describe_machine() -> str:
    # Only now: a command's peak memory would count that of the process which started it.
    import torch

    from segattn.runtime.devices import compute_dtype

    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    bf16 = "with" if compute_dtype(torch.device("cpu"), "auto") == torch.bfloat16 else "without"
    processor = named[1] if named else platform.processor()
    return f"{processor}, {bf16} fast bf16, {torch.get_num_threads()} threads, torch {torch.__version__}"
