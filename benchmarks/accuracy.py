"""The Dice that a whole `train` command reaches with a cold cache, and the time and the memory that it takes.

    python benchmarks/accuracy.py DATASET --out DIR [--test IMAGES LABELS] [the options of train]

By default it scores DATASET/imagesTs against labelsTs, or test/images against test/masks, where there are such folders.
"""

import argparse
import csv
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

from machine import describe_machine

TEST_FOLDERS = (("imagesTs", "labelsTs"), ("test/images", "test/masks"))


def segattn(*arguments: object) -> str:
    command = [sys.executable, "-m", "segattn", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def evaluate(predictions: Path, labels: Path) -> dict:
    return json.loads(segattn("evaluate", predictions, labels, "--json"))


def summary(scores: dict) -> str:
    labels = ", ".join(f"{name} {label['dice']:.4f}" for name, label in scores["labels"].items())
    return f"Dice {scores['mean']['dice']:.4f} ({labels}), {len(scores['cases'])} cases"


def train_cold(dataset: Path, out: Path, *options: object) -> tuple[int, float]:
    """The steps and the seconds of one command."""
    with tempfile.TemporaryDirectory() as cache:
        started = time.monotonic()
        segattn("train", dataset, "--out", out, "--cache", cache, *options)
        seconds = time.monotonic() - started
    rows = list(csv.DictReader((out / "metrics.csv").read_text().splitlines()))
    waiting = fmean(float(row["data_wait"]) for row in rows)
    # The first row is written a hundredth of the way in.
    training = (float(rows[-1]["seconds"]) - float(rows[0]["seconds"])) / 0.99
    gib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    print(f"{dataset.name} {' '.join(map(str, options))}: {rows[-1]['step']} steps, {seconds:.1f} s, {gib:.2f} GiB")
    print(f"outside training {seconds - training:.0f} s, waiting for data {waiting:.1%}")
    if (validation := out / "validation" / "scores.json").exists():
        print("validation:", summary(json.loads(validation.read_text())), flush=True)
    return int(rows[-1]["step"]), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--test", type=Path, nargs=2)
    options, train_options = parser.parse_known_args()
    train_cold(options.dataset, options.out, *train_options)
    for images, labels in [options.test] if options.test else [map(options.dataset.joinpath, p) for p in TEST_FOLDERS]:
        if labels.is_dir():
            segattn("predict", options.out, images, "--out", options.out / "test")
            print("test:", summary(evaluate(options.out / "test", labels)))
    print(describe_machine())


if __name__ == "__main__":
    main()
