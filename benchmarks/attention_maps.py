"""What attention maps add to predicting a large scan, in time and in peak memory.

    python benchmarks/attention_maps.py [--rounds N]

It predicts the case of large_case.py, with three classes. Each run is a process of its own, timed from reading the scan
to holding the result, and then through writing the files.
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

from large_case import large_model, large_scan
from machine import describe_machine

import segattn
from segattn.io import write_volume


def prepare(folder: Path) -> None:
    write_volume(folder / "scan.nii.gz", large_scan())
    large_model(classes=3).save(folder / "model")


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
