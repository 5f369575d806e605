"""Measuring, on training patches, the ranges that a model needs to run in int8."""

from collections.abc import Sequence

import torch
from torch import nn

from segattn.config import Plan
from segattn.data.cache import CachedCase
from segattn.inference.quantization import measure_ranges, patches_to_measure
from segattn.runtime.devices import autocast, compute_dtype
from segattn.training.patches import RandPatch

# The labelled structures excite a network most, and their voxels matter most.
_FOREGROUND_FRACTION = 0.75


def input_ranges(
    network: nn.Module, plan: Plan, cases: Sequence[CachedCase], device: torch.device
) -> dict[str, tuple[float, float]]:
    cut = RandPatch(plan, _FOREGROUND_FRACTION, strength=0)
    cut.set_random_state(0)
    count = patches_to_measure(plan)
    patches = (cut(cases[index * len(cases) // count])["image"] for index in range(count))
    with autocast(device, compute_dtype(device, "auto")):
        return measure_ranges(network.to(device), (patch[None].to(device) for patch in patches))
