"""Dice, HD95 and surface Dice for 25 labels on a 512×512×300 scan: MONAI's metric classes, and `segattn evaluate`.

    python benchmarks/metrics.py [--rounds N] [--strays]

The labels are ellipsoids 20 to 130 mm across, which the prediction moves and stretches by a few millimetres. Both are
whole commands, from the files. MONAI takes one label at a time, since all 25 as channels would fill the memory.
segattn computes all its other metrics too.

With --strays, segattn is compared with itself, in CPU time, on the same prediction with 125 stray voxels: five of each
label, anywhere in the scan.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

import nibabel as nib
import numpy as np
from machine import describe_machine
from processes import compare, measure, script

SHAPE, SPACING_MM, LABELS = (512, 512, 300), (0.8, 0.8, 1.5), 25
MASKS = ("predicted/case.nii.gz", "reference/case.nii.gz")
STRAYS, WITH_STRAYS = 125, "strays.nii.gz"


def generate(folder: Path) -> None:
    from whole_body import paint

    rng = np.random.default_rng(0)
    centres, radii = rng.uniform(-140, 140, (LABELS, 3)), np.sort(rng.uniform(10, 65, (LABELS, 3)), axis=0)[::-1]
    for name, error_mm in zip(MASKS, (2, 0), strict=True):
        mask = np.zeros(SHAPE, np.uint8)
        for value, shape in enumerate(zip(centres, radii, strict=True), start=1):
            paint(mask, *(shape + rng.normal(0, error_mm, (2, 3))), value)
        (folder / name).parent.mkdir()
        nib.save(nib.Nifti1Image(mask, np.diag([*SPACING_MM, 1])), folder / name)
    predicted = nib.load(folder / MASKS[0])
    mask = np.asanyarray(predicted.dataobj)
    mask[tuple(rng.integers(0, SHAPE, (STRAYS, 3)).T)] = 1 + np.arange(STRAYS) % LABELS
    nib.save(nib.Nifti1Image(mask, predicted.affine), folder / WITH_STRAYS)


def evaluate(folder: str, prediction: str) -> list[object]:
    return [sys.executable, "-m", "segattn", "evaluate", Path(folder, prediction), Path(folder, MASKS[1])]


def cpu_seconds(command: list[object]) -> float:
    before = os.times()
    measure(command)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def compare_strays(folder: str, rounds: int) -> None:
    runs = [[cpu_seconds(evaluate(folder, name)) for name in (MASKS[0], WITH_STRAYS)] for _ in range(rounds)]
    clean, strays = map(median, zip(*runs, strict=True))
    print(f"{clean:.1f} s of CPU without strays, and {strays:.1f} s with them: {strays / clean:.2f} times as long")


def monai(folder: Path) -> None:
    import torch
    from monai.metrics import DiceMetric, HausdorffDistanceMetric, SurfaceDiceMetric

    masks = [torch.from_numpy(np.ascontiguousarray(nib.load(folder / name).dataobj))[None, None] for name in MASKS]
    dice, hd95, surface = DiceMetric(), HausdorffDistanceMetric(True, percentile=95), SurfaceDiceMetric([2], True)
    for value in range(1, LABELS + 1):
        pair = [mask == value for mask in masks]
        print(dice(*pair), hd95(*pair, spacing=SPACING_MM), surface(*pair, spacing=SPACING_MM))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--strays", action="store_true")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return {"generate": generate, "monai": monai}[options.child[0]](Path(options.child[1]))
    with tempfile.TemporaryDirectory() as folder:
        measure(script("metrics.py", "--child", "generate", folder))
        if options.strays:
            compare_strays(folder, options.rounds)
        else:
            theirs = script("metrics.py", "--child", "monai", folder)
            compare({"MONAI": theirs, "segattn": evaluate(folder, MASKS[0])}, options.rounds)
    return print(describe_machine())


if __name__ == "__main__":
    main()
