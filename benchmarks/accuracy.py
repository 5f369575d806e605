"""The Dice that a whole `train` command reaches, with a cold cache, and the time that it takes.

    python benchmarks/accuracy.py DATASET --out DIR [the options of train]

It scores DATASET/imagesTs against labelsTs, or test/images against test/masks, where there are such folders.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from machine import describe_machine

TEST_FOLDERS = (("imagesTs", "labelsTs"), ("test/images", "test/masks"))


def segattn(*arguments: object) -> str:
    command = [sys.executable, "-m", "segattn", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def summary(scores: dict) -> str:
    return f"Dice {scores['mean']['dice']:.4f}, HD95 {scores['mean']['hd95_mm']:.2f} mm, {len(scores['cases'])} cases"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    options, train_options = parser.parse_known_args()
    dataset, out = options.dataset, options.out

    with tempfile.TemporaryDirectory() as cache:
        started = time.monotonic()
        printed = segattn("train", dataset, "--out", out, "--cache", cache, *train_options)
        seconds = time.monotonic() - started
    print(describe_machine())
    print(f"{dataset.name} {' '.join(train_options)}: {printed.splitlines()[-1].split(',')[0]}, {seconds:.0f} s")
    if (validation := out / "validation" / "scores.json").exists():
        print("validation:", summary(json.loads(validation.read_text())))
    for images, labels in TEST_FOLDERS:
        if (dataset / labels).is_dir():
            segattn("predict", out, dataset / images, "--out", out / "test")
            print("test:", summary(json.loads(segattn("evaluate", out / "test", dataset / labels, "--json"))))


if __name__ == "__main__":
    main()
