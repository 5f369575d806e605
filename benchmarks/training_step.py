"""A whole training step, data loading included: segattn beside MONAI's AttentionUnet.

    python benchmarks/training_step.py DATASET

DATASET is a single-channel 3D dataset. Both sides train widths 16 to 128 on batches of two 32×48×32 patches, in
alternating rounds. segattn runs as `train` does, under Lightning. MONAI's network runs in a bare loop as its
tutorials train it: fp32, AdamW and DiceCELoss, on cases held in memory, with one resampling a sample.
"""

import argparse
import logging
import statistics
import tempfile
import time
import warnings

import numpy as np
import torch
import torch.nn.functional as F
from machine import describe_machine
from monai.losses import DiceCELoss
from monai.networks.nets import AttentionUnet

import segattn
from segattn.config import TrainingSettings
from segattn.devices import compute_dtype
from segattn.training.budget import StepBudget
from segattn.training.fitting import fit

WIDTHS, PATCH, BATCH = [16, 32, 64, 128], [32, 48, 32], 2
CPU = torch.device("cpu")


def segattn_round(data: segattn.SegmentationDataModule, steps: int, precision: str) -> list[float]:
    stamps: list[float] = []
    fit(
        data.build_network(),
        data,
        TrainingSettings(),
        StepBudget(steps),
        CPU,
        compute_dtype(CPU, precision),
        update=lambda *_: stamps.append(time.perf_counter()),
        on_curves=lambda _: None,
    )
    return list(np.diff(stamps))


def monai_round(cases: list[tuple[torch.Tensor, torch.Tensor]], classes: int, steps: int) -> list[float]:
    network = AttentionUnet(3, 1, classes, WIDTHS, (2, 2, 2))
    optimizer = torch.optim.AdamW(network.parameters(), 1e-3, weight_decay=1e-5)
    loss = DiceCELoss(include_background=False, to_onehot_y=True, softmax=True, batch=True)
    rng, stamps = np.random.default_rng(0), []
    for _ in range(steps):
        images, labels = [], []
        for index in rng.integers(len(cases), size=BATCH):
            image, label = cases[index]
            warp = torch.eye(3, 4) + 0.1 * torch.randn(3, 4)
            grid = F.affine_grid(warp[None], [1, 1, *PATCH], align_corners=False)
            images.append(F.grid_sample(image, grid, align_corners=False) * rng.uniform(0.9, 1.1) + rng.normal(0, 0.05))
            labels.append(F.grid_sample(label, grid, "nearest", align_corners=False))
        optimizer.zero_grad()
        loss(network(torch.cat(images)), torch.cat(labels)).backward()
        optimizer.step()
        stamps.append(time.perf_counter())
    return list(np.diff(stamps))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=20)
    options = parser.parse_args()
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")

    with tempfile.TemporaryDirectory() as cache:
        plan = {"widths": WIDTHS, "patch_voxels": PATCH, "batch_size": BATCH}
        config = {"plan": plan, "fold": "all", "device": "cpu"}
        data = segattn.SegmentationDataModule(options.dataset, config=config, cache=cache)
        cases = [
            (torch.tensor(case.load("image")).float()[None], torch.tensor(case.load("codes")).float()[None, None])
            for case in data.train_dataloader().dataset.data
        ]
        arms = {
            "MONAI": lambda: monai_round(cases, data.plan.label_map.outputs, options.steps),
            "segattn": lambda: segattn_round(data, options.steps, "auto"),
            "segattn, fp32": lambda: segattn_round(data, options.steps, "fp32"),
        }
        seconds: dict[str, list[float]] = {name: [] for name in arms}
        for _ in range(options.rounds):
            for name, arm in arms.items():
                seconds[name] += arm()[2:]

    print(describe_machine())
    for name, times in seconds.items():
        ratio = statistics.median(seconds["MONAI"]) / statistics.median(times)
        print(f"{name:14} {1000 * statistics.median(times):5.0f} ms a step, {ratio:.2f} times MONAI's speed")


if __name__ == "__main__":
    main()
