"""How many patches a second one loader worker brings from the cache, with augmentation left to the device.

    python benchmarks/loader.py [--strength 2] [--seconds 10]

The cases are generated. There are more of them than the loader keeps in memory, so it reads the cache's files.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from machine import describe_machine
from torch.utils.data import DataLoader

from segattn import Volume
from segattn.config import Plan
from segattn.data.cache import cached_case
from segattn.training.samples import PatchDataset, SampleNumbers

CASES, SHAPE = 6, (256, 256, 256)
# By name, the channels, the patch and the batch size.
KINDS = {"128³": (1, [128] * 3, 2), "128³, four channels": (4, [128] * 3, 2), "256² slices": (1, [256] * 2, 32)}


def make_plan(channels: int, patch: list[int], batch_size: int) -> Plan:
    dim = len(patch)
    return Plan(
        dim=dim,
        channels=[],
        labels={"organ": [1]},
        normalization=[{"kind": "zscore"}] * channels,
        spacing_mm=[1] * 3,
        slice_axis=2 if dim == 2 else None,
        patch_voxels=patch,
        batch_size=batch_size,
        widths=[8, 8],
        kernels=[[3] * dim] * 2,
        strides=[[2] * dim],
        mirror_axes=[0, 1, 2],
    )


def patches_a_second(plan: Plan, cache: Path, strength: float, seconds: float) -> float:
    scan = Volume(np.random.default_rng(0).integers(0, 99, (len(plan.normalization), *SHAPE), np.int16), np.eye(4))
    mask = np.pad(np.ones(np.subtract(SHAPE, 128), np.uint8), 64)
    cases = [cached_case(cache, str(number), plan, lambda: (scan, mask)) for number in range(CASES)]
    samples = PatchDataset(cases, plan, 0.5, strength, 0)
    loader = DataLoader(
        samples, plan.batch_size, sampler=SampleNumbers(10**9), collate_fn=lambda cuts: cuts, num_workers=1
    )
    batches = iter(loader)
    next(batches)
    started, patches = time.monotonic(), 0
    while time.monotonic() < started + seconds:
        patches += len(next(batches).samples)
    return patches / (time.monotonic() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--strength", type=float, default=2)
    parser.add_argument("--seconds", type=float, default=10)
    options = parser.parse_args()
    for name, kind in KINDS.items():
        with tempfile.TemporaryDirectory() as cache:
            rate = patches_a_second(make_plan(*kind), Path(cache), options.strength, options.seconds)
        print(f"{name:20} {rate:7.1f} patches a second", flush=True)
    print(describe_machine())


if __name__ == "__main__":
    main()
