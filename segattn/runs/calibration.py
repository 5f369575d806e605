"""Measuring a network for prediction: how fast it is, and the ranges that it needs to run in int8."""

import math
import timeit
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from segattn.config import Plan
from segattn.data.cache import CachedCase
from segattn.inference.covering import CPU_BATCH
from segattn.inference.model_folder import ModelSpec
from segattn.inference.options import PredictOptions
from segattn.inference.predictor import Predictor
from segattn.inference.quantization import measure_ranges, patches_to_measure
from segattn.inference.tiling import tile
from segattn.runtime.devices import autocast, compute_dtype
from segattn.training.augmentation import FinishedPatches
from segattn.training.samples import PatchDataset

# The labelled structures excite a network most, and their voxels matter most.
_FOREGROUND_FRACTION = 0.75
# The first pass sets up kernels and memory.
_TIMINGS = 3


def voxels_per_second(spec: ModelSpec, network: nn.Module) -> float:
    """How fast prediction passes windows through the network, from a row of them that fills about one batch."""
    patch = spec.plan.window_voxels
    shape = (*patch[:2], patch[2] * math.ceil(CPU_BATCH / 2 / math.prod(patch)))
    image = np.random.default_rng(0).standard_normal((len(spec.plan.normalization), *shape), np.float32)
    predictor = Predictor(spec, network, PredictOptions())
    seconds = min(timeit.repeat(lambda: predictor.working_mask(image), number=1, repeat=_TIMINGS))
    return tile(shape, spec.plan, spec.windows).work / seconds


def input_ranges(
    network: nn.Module, plan: Plan, cases: Sequence[CachedCase], device: torch.device
) -> dict[str, tuple[float, float]]:
    count = patches_to_measure(plan)
    spread = ([cases[number * len(cases) // count]] for number in range(count))
    samples = (PatchDataset(case, plan, _FOREGROUND_FRACTION, 0, seed) for seed, case in enumerate(spread))
    patches = (FinishedPatches(each, 1)[0]["image"][None].to(device) for each in samples)
    with autocast(device, compute_dtype(device, "auto")):
        return measure_ranges(network.to(device), patches)
