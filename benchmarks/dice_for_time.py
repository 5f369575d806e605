"""Test Dice against training time, for segattn, MONAI's AttentionUnet and nnU-Net.

    python benchmarks/dice_for_time.py DATASET --out DIR [--seconds 60 180 600] [--seeds 0 1 2]
                                       [--systems segattn MONAI nnU-Net] [--nnunet PYTHON]

DATASET is a single-channel Decathlon folder with labelsTs. PYTHON is that of an environment with nnunetv2. Results are
added to DIR/results.csv, and DIR/dice_for_time.png plots all that are there. segattn's time is the whole command with a
cold cache, and it keeps cases for validation; the others count their steps only, and train on every case.
"""

import argparse
import csv
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from accuracy import evaluate, segattn, train_cold
from machine import describe_machine
from matplotlib.figure import Figure

COLUMNS = ("system", "budget", "seed", "steps", "dice")
Trial = tuple[int, int, Path]


def run_segattn(options: argparse.Namespace, seed: int, out: Path) -> Iterator[Trial]:
    for budget in options.seconds:
        run = out / str(budget)
        steps, _ = train_cold(options.dataset, run, "--time", f"{budget}s", "--seed", seed, "--device", "cpu")
        segattn("predict", run, options.dataset / "imagesTs", "--out", run / "test")
        yield budget, steps, run / "test"


def run_monai(options: argparse.Namespace, seed: int, out: Path) -> Iterator[Trial]:
    """Its rate is constant, so one run passes through every budget."""
    from monai_baseline import MonaiBaseline

    baseline, steps, spent = MonaiBaseline(options.dataset, options.patch, options.mirror, seed), 0, 0.0
    for budget in sorted(options.seconds):
        while spent < budget:
            started = time.monotonic()
            baseline.step()
            steps, spent = steps + 1, spent + time.monotonic() - started
        baseline.predict(options.dataset / "imagesTs", out / str(budget))
        yield budget, steps, out / str(budget)


def run_nnunet(options: argparse.Namespace, seed: int, out: Path) -> Iterator[Trial]:
    """It takes no seed."""
    for budget in options.seconds:
        script = [options.nnunet, Path(__file__).with_name("nnunet_baseline.py"), options.dataset, str(budget)]
        printed = subprocess.check_output([*script, out / str(budget)], text=True)
        yield budget, int(printed.split()[-1]), out / str(budget) / "masks"


SYSTEMS = {"segattn": run_segattn, "MONAI": run_monai, "nnU-Net": run_nnunet}


def plot(results: Path) -> None:
    """The whole scale of Dice, and beside it the tenth below the best result."""
    scores: dict[str, dict[float, list[float]]] = {}
    for row in csv.DictReader(results.read_text().splitlines(), COLUMNS):
        scores.setdefault(row["system"], {}).setdefault(int(row["budget"]) / 60, []).append(float(row["dice"]))
    figure = Figure((9, 3.4), layout="constrained")
    whole, top = figure.subplots(1, 2)
    for axes in (whole, top):
        for index, system in enumerate(SYSTEMS):
            if points := sorted(scores.get(system, {}).items()):
                minutes, seeds = zip(*points, strict=True)
                axes.plot(minutes, list(map(fmean, seeds)), f"C{index}{'os^'[index]}-", label=system)
        axes.set(xlabel="Minutes", ylabel="Test Dice", xlim=(0, None))
        axes.grid(alpha=0.3)
    best = max(fmean(seeds) for points in scores.values() for seeds in points.values())
    whole.set_ylim(-0.03, 1)
    top.set_ylim(best - 0.09, best + 0.01)
    whole.legend()
    figure.savefig(results.with_name("dice_for_time.png"), dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seconds", type=int, nargs="+", default=[60, 180, 600])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--nnunet", help="the Python that has nnunetv2")
    parser.add_argument("--patch", type=int, nargs=3, default=[32, 48, 32], help="MONAI's patch")
    parser.add_argument("--mirror", type=int, nargs="*", default=[0], help="MONAI's mirror axes, in RAS")
    options = parser.parse_args()
    if "nnU-Net" in options.systems and not options.nnunet:
        parser.error("give --nnunet, or leave nnU-Net out of --systems")

    results = options.out / "results.csv"
    for system in options.systems:
        for seed in options.seeds:
            for budget, steps, masks in SYSTEMS[system](options, seed, options.out / f"{system}-{seed}"):
                dice = evaluate(masks, options.dataset / "labelsTs")["mean"]["dice"]
                print(f"{system}, {budget} s, seed {seed}: {steps} steps, test Dice {dice:.4f}", flush=True)
                with results.open("a", newline="") as file:
                    csv.writer(file).writerow([system, budget, seed, steps, dice])
    plot(results)
    print(describe_machine())


if __name__ == "__main__":
    main()
