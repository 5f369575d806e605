"""What it costs when some labels are not drawn in each case: full labels against `not_drawn`, in the same time.

    python benchmarks/partial_labels.py DATASET --out DIR [--left-out 2] [--seeds 0 1] [--time 4m] [--test]
        [--arms full not_drawn as_background] [other options of train]

DATASET is a fully labelled Decathlon folder. Each case loses some labels from its mask, and each label is lost equally
often. The arm `not_drawn` lists those in its manifest, and the arm `as_background` does not. All arms have one split,
and are scored against the full labels: on the validation cases or, with --test, on the test cases.

Each run is a whole `train` command with a cold cache, pinned to one core, which needs Linux. As many arms as there are
cores run side by side, and they change cores from seed to seed. A run that is finished is not repeated.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, cycle
from pathlib import Path
from statistics import fmean

import nibabel as nib
import numpy as np
from accuracy import segattn
from machine import describe_machine

ARMS = ("full", "not_drawn", "as_background")
VALIDATION_SHARE = 0.2


def scans(data: Path, part: str) -> list[Path]:
    return sorted((data / f"images{part}").glob("[!.]*.nii.gz"))


def declared_labels(data: Path) -> dict[str, int]:
    names = json.loads((data / "dataset.json").read_text())["labels"]
    return {name: int(value) for value, name in names.items() if int(value)}


def write_manifests(data: Path, out: Path, left_out: int) -> list[Path]:
    """Write the thinned masks and each arm's manifest, and return the validation scans."""
    labels, rng = declared_labels(data), np.random.default_rng(0)
    images = scans(data, "Tr")
    images = [images[index] for index in rng.permutation(len(images))]
    validation = images[: round(VALIDATION_SHARE * len(images))]
    choices = list(combinations(labels, left_out))
    rng.shuffle(choices)
    rows: dict[str, list[list[object]]] = {arm: [] for arm in ARMS}
    (out / "thinned").mkdir(parents=True, exist_ok=True)
    for image, names in zip(images, cycle(choices)):
        full, thinned = data / "labelsTr" / image.name, out / "thinned" / image.name
        mask = nib.load(full)
        values = np.asanyarray(mask.dataobj)
        kept = np.where(np.isin(values, [labels[name] for name in names]), 0, values)
        nib.save(nib.Nifti1Image(kept, mask.affine, mask.header), thinned)
        split = "validation" if image in validation else "train"
        rows["full"].append([image, full, split, ""])
        rows["not_drawn"].append([image, thinned, split, ", ".join(names)])
        rows["as_background"].append([image, thinned, split, ""])
    for arm in ARMS:
        with (out / f"{arm}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["ct", "label", "split", "not_drawn"], *rows[arm]])
    return validation


def train(manifest: Path, run: Path, core: int, options: list[str]) -> None:
    if (run / "result.json").exists():
        return
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "segattn", "train", manifest, "--out", run, "--cache", cache, "--overwrite"]
        subprocess.run(["taskset", "--cpu-list", str(core), *command, *options], check=True, stdout=subprocess.DEVNULL)


def dice_by_label(run: Path, images: list[Path], references: Path, setting: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as predictions:
        segattn("predict", run, *images, "--out", predictions)
        scores = json.loads(segattn("evaluate", predictions, references, "--set", setting, "--json"))
    return {name: label["dice"] for name, label in scores["labels"].items()}


def table_row(arm: str, runs: list[Path], dice: list[dict[str, float]]) -> str:
    means = [fmean(each.values()) for each in dice]
    by_label = [f"{fmean(each[name] for each in dice):.3f}" for name in dice[0]]
    steps = fmean(json.loads((run / "result.json").read_text())["steps"] for run in runs)
    cells = [arm, f"{fmean(means):.3f}", ", ".join(f"{mean:.3f}" for mean in means), *by_label, f"{steps:.0f}"]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--left-out", type=int, default=2)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS[:2])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--test", action="store_true")
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--time", default="4m")
    budget.add_argument("--steps")
    options, train_options = parser.parse_known_args()
    data, out, labels = options.dataset.resolve(), options.out.resolve(), declared_labels(options.dataset)
    setting = f"labels={json.dumps(labels)}"
    train_options += ["--set", setting, *(["--steps", options.steps] if options.steps else ["--time", options.time])]
    validation = write_manifests(data, out, options.left_out)

    cores = sorted(os.sched_getaffinity(0))
    runs = {arm: [out / f"{arm}-{seed}" for seed in options.seeds] for arm in options.arms}
    for turn, seed in enumerate(options.seeds):
        for first in range(0, len(options.arms), len(cores)):
            with ThreadPoolExecutor(len(cores)) as pool:
                jobs = []
                for place, arm in enumerate(options.arms[first : first + len(cores)]):
                    core, seeded = cores[(place + turn) % len(cores)], [*train_options, "--seed", str(seed)]
                    jobs.append(pool.submit(train, out / f"{arm}.csv", runs[arm][turn], core, seeded))
                for job in jobs:
                    job.result()

    images, references = (scans(data, "Ts"), data) if options.test else (validation, out / "full.csv")
    dice = {arm: [dice_by_label(run, images, references, setting) for run in runs[arm]] for arm in runs}
    print(f"Dice on {len(images)} {'test' if options.test else 'validation'} cases, against the full labels")
    print(f"| Arm | Dice | By seed | {' | '.join(labels)} | Steps |", "| --- " * (4 + len(labels)) + "|", sep="\n")
    print(*(table_row(arm, runs[arm], dice[arm]) for arm in runs), describe_machine(), sep="\n")


if __name__ == "__main__":
    main()
