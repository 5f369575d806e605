"""What attention maps add to predicting a large scan, in time and in peak memory.

    python benchmarks/attention_maps.py [--rounds N]

The scan is a generated 512×512×300 CT at 0.8×0.8×1.5 mm. The model works at 1.5 mm, with widths 16 to 128, an
attention gate on each of its three skips and 96³ windows; its weights are random, which costs the same. Each run
is a process of its own, timed from reading the scan to holding the result, and then through writing the files.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from machine import describe_machine

import segattn
from segattn.config import NetworkSettings, Plan, TrainingRanges
from segattn.io import write_volume
from segattn.model_folder import ModelSpec

SHAPE = (512, 512, 300)


def prepare(folder: Path) -> None:
    x, y = np.ogrid[-1 : 1 : SHAPE[0] * 1j, -1 : 1 : SHAPE[1] * 1j]
    scan = np.random.default_rng(0).integers(-30, 30, SHAPE[::-1], np.int16).T
    scan += np.where(x**2 + 1.6 * y**2 < 0.7, 40, -1000).astype(np.int16)[..., None]
    write_volume(folder / "scan.nii.gz", segattn.Volume(scan, np.diag([-0.8, -0.8, 1.5, 1])))
    plan = Plan(
        dim=3,
        channels=["CT"],
        labels={"organ": [1], "lesion": [2]},
        normalization=[{"kind": "ct", "low": -200, "high": 300, "mean": 40, "std": 80}],
        spacing_mm=[1.5] * 3,
        slice_axis=None,
        patch_voxels=[96] * 3,
        batch_size=2,
        widths=[16, 32, 64, 128],
        kernels=[[3] * 3] * 4,
        strides=[[2] * 3] * 3,
        mirror_axes=[],
    )
    ranges = TrainingRanges(spacing_mm=[(0.8, 1.5)] * 3, low=[(-1030, -990)], high=[(60, 80)], spread=[(1000, 1100)])
    spec = ModelSpec(gate="attention", network=NetworkSettings(), plan=plan, ranges=ranges)
    segattn.Model(spec, spec.build_network(), torch.device("cpu")).save(folder / "model")


def measure(folder: Path, attention: bool) -> None:
    warnings.simplefilter("ignore", segattn.InputWarning)
    model, started = segattn.load_model(folder / "model", device="cpu"), time.perf_counter()
    result = model.predict(folder / "scan.nii.gz", attention=attention)
    predicted = time.perf_counter()
    result.save(folder / "out", overwrite=True)
    peak_gib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)
    print(json.dumps([predicted - started, time.perf_counter() - predicted, peak_gib]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        job, folder = options.child[0], Path(options.child[1])
        return prepare(folder) if job == "prepare" else measure(folder, job == "attention")

    with tempfile.TemporaryDirectory() as folder:

        def child(job: str) -> str:
            return subprocess.check_output([sys.executable, __file__, "--child", job, folder], text=True)

        child("prepare")
        rounds = [[json.loads(child(job)) for job in ("labels", "attention")] for _ in range(options.rounds)]
    plain, maps = (
        [statistics.median(figure) for figure in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)
    )
    print(describe_machine())
    for name, (predicting, writing, peak) in {"labels": plain, "with maps": maps}.items():
        print(f"{name:10} {predicting:6.1f} s predicting, {writing:5.1f} s writing, {peak:.2f} GiB at the peak")
    print(f"Maps add {maps[0] / plain[0] - 1:+.0%} of time apart from writing, and {maps[2] - plain[2]:+.2f} GiB.")
    return None


if __name__ == "__main__":
    main()
