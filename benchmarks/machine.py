"""What a benchmark says of the machine that it ran on."""

import platform
import re
from pathlib import Path

import torch


def describe_machine() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    bf16 = "with" if torch.cpu._is_avx512_bf16_supported() else "without"
    processor = named[1] if named else platform.processor()
    return f"{processor}, {bf16} bf16, {torch.get_num_threads()} threads, torch {torch.__version__}"
