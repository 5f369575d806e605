"""A whole training step, data loading included: segattn beside MONAI's AttentionUnet.

    python benchmarks/training_step.py DATASET

DATASET is a single-channel Decathlon folder. Both sides train widths 16 to 128 on batches of two 32×48×32 patches, in
alternating rounds. segattn runs through `train`, and MONAI's network as monai_baseline.py describes.
"""

import argparse
import csv
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from machine import describe_machine
from monai_baseline import BATCH, PATCH, WIDTHS, MonaiBaseline

import segattn


def segattn_round(dataset: Path, folder: Path, steps: int, precision: str) -> list[float]:
    """With no more than a hundred steps, each has its row in the curves."""
    plan = {"widths": WIDTHS, "patch_voxels": PATCH, "batch_size": BATCH}
    config = {"plan": plan, "training": {"precision": precision, "augmentation": 1}, "fold": "all", "device": "cpu"}
    segattn.train(dataset, folder, steps=steps, config=config, cache=folder / "cache", overwrite=True, progress=False)
    rows = csv.DictReader((folder / "metrics.csv").read_text().splitlines())
    return list(np.diff([float(row["seconds"]) for row in rows]))


def monai_round(baseline: MonaiBaseline, steps: int) -> list[float]:
    stamps = []
    for _ in range(steps):
        baseline.step()
        stamps.append(time.perf_counter())
    return list(np.diff(stamps))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=20, choices=range(5, 101), metavar="5..100")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    with tempfile.TemporaryDirectory() as folder:
        baseline = MonaiBaseline(options.dataset)
        arms = {
            "MONAI": lambda: monai_round(baseline, options.steps),
            "segattn": lambda: segattn_round(options.dataset, Path(folder), options.steps, "auto"),
            "segattn, fp32": lambda: segattn_round(options.dataset, Path(folder), options.steps, "fp32"),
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
