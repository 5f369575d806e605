"""Time `segattn check` beside a process that only imports nibabel and reads the same files.

    python benchmarks/check.py DATASET [--repeats N]

DATASET holds NIfTI files. It is also checked through a manifest that lists each case ten times. Each figure
is the median over whole processes that take turns. Exits with 1 if a target is missed. Needs Linux or macOS.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

_COPIES = 10
_READ_WITH_NIBABEL = """
import json, sys
import nibabel, numpy
for path in json.load(open(sys.argv[1])):
    numpy.asanyarray(nibabel.load(path, mmap=False).dataobj)
"""
# A child's peak memory starts from its parent's, so this process leaves importing segattn to another.
_LIST_CASES = """
import json, sys
from segattn.data.layouts import find_dataset
cases = [case for case in find_dataset(sys.argv[1]).cases if case.split != "test"]
print(json.dumps([[str(path.resolve()) for path in (*case.images, case.mask)] for case in cases]))
"""


def run(command: list[str]) -> tuple[float, float, float]:
    """A process's wall time and processor time in seconds, and its peak memory in MiB."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    peak_mib = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    return seconds, usage.ru_utime + usage.ru_stime, peak_mib


def write_enlarged(cases: list[list[str]], manifest: Path) -> None:
    with manifest.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["case", *(f"channel{index}" for index in range(len(cases[0]) - 1)), "label"])
        writer.writerows([number, *paths] for number, paths in enumerate(cases * _COPIES))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    cases = json.loads(subprocess.check_output([sys.executable, "-c", _LIST_CASES, options.dataset]))
    check = [str(Path(sys.executable).with_name("segattn")), "check"]

    with tempfile.TemporaryDirectory() as folder:
        files, enlarged = Path(folder, "files.json"), Path(folder, "enlarged.csv")
        files.write_text(json.dumps([path for paths in cases for path in paths]))
        write_enlarged(cases, enlarged)
        commands = {
            f"nibabel, {len(cases)} cases": [sys.executable, "-c", _READ_WITH_NIBABEL, str(files)],
            f"check, {len(cases)} cases": [*check, options.dataset],
            f"check, {_COPIES * len(cases)} cases": [*check, str(enlarged)],
        }
        run([*check, options.dataset])  # Fills the file cache for all of them.
        rounds = [[run(command) for command in commands.values()] for _ in range(options.repeats)]

    medians = [[median(values) for values in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)]
    for name, (seconds, processor_seconds, peak_mib) in zip(commands, medians, strict=True):
        print(f"{name:<22}{seconds:6.2f} s wall{processor_seconds:7.2f} s processor{peak_mib:6.0f} MiB")
    nibabel, once, tenfold = medians
    targets = [
        ("time, check / nibabel", once[0] / nibabel[0], 2),
        ("time, ten times the cases", tenfold[0] / once[0], 11),
        ("memory, ten times the cases", tenfold[2] / once[2], 1.2),
    ]
    for name, ratio, most in targets:
        print(f"{name:<30}{ratio:5.2f}   at most {most}: {'met' if ratio <= most else 'MISSED'}")
    return int(any(ratio > most for _, ratio, most in targets))


if __name__ == "__main__":
    sys.exit(main())
