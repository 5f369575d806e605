"""The CUDA tests, a short training, and the large case beside MONAI, as a Markdown table. It ends within ten minutes.

    python benchmarks/gpu_check.py [--device cuda] [--time 60s] [the options of large_case.py]

A part that fails is named in the table, and the others still run.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import fmean

import torch
from machine import describe_machine
from processes import script

import segattn
from segattn.runtime.devices import choose_device

DEADLINE = time.monotonic() + 580
REPOSITORY = Path(__file__).parents[1]
SEGATTN = [sys.executable, "-m", "segattn"]


def run(*command: object) -> tuple[float, str]:
    """The seconds that a command takes, and what it prints."""
    started = time.monotonic()
    options = {"cwd": REPOSITORY, "stdout": subprocess.PIPE, "text": True, "timeout": max(0, DEADLINE - started)}
    printed = subprocess.run(list(map(str, command)), check=True, **options).stdout
    return time.monotonic() - started, printed


def cuda_tests() -> str:
    _, printed = run(sys.executable, "-m", "pytest", "-m", "cuda", "--quiet", "--tb=short")
    return printed.splitlines()[-1]


def training(folder: Path, device: str, budget: str) -> str:
    data, out = segattn.make_phantoms(folder / "phantoms", test=0), folder / "run"
    seconds, _ = run(*SEGATTN, "train", data, "--out", out, "--cache", folder, "--time", budget, "--device", device)
    rows = list(csv.DictReader((out / "metrics.csv").read_text().splitlines()))
    waiting = fmean(float(row["data_wait"]) for row in rows)
    dice = json.loads((out / "validation/scores.json").read_text())["mean"]["dice"]
    return f"{seconds:.1f} s, {rows[-1]['step']} steps, validation Dice {dice:.3f}, waiting for data {waiting:.0%}"


def large_case(folder: Path, case_options: list[str]) -> list[Path]:
    """The model and the scan, which are made once."""
    if not (folder / "scan.nii.gz").exists():
        run(*script("large_case.py", folder, *case_options))
    return [folder / "model", folder / "scan.nii.gz"]


def our_prediction(folder: Path, device: str, case_options: list[str], windows: str) -> str:
    options = ["--out", folder / windows, "--device", device, "--windows", windows]
    seconds, _ = run(*SEGATTN, "predict", *large_case(folder, case_options), *options)
    return f"{seconds:.1f} s"


def monai_prediction(folder: Path, device: str, case_options: list[str]) -> str:
    seconds, _ = run(*script("monai_pipeline.py", *large_case(folder, case_options), folder / "monai", device, 0.5))
    return f"{seconds:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--time", default="60s", help="the budget of the training")
    options, case_options = parser.parse_known_args()
    try:
        choose_device(options.device)
    except segattn.InputError as error:
        raise SystemExit(f"There is no GPU to check. {error.problem.cause}") from None

    results, failed = {}, False
    with tempfile.TemporaryDirectory() as name:
        large = Path(name, "large"), options.device, case_options
        scan = " ".join(["Large case", *case_options])
        parts = {
            "CUDA tests": cuda_tests,
            f"Training on phantoms, `--time {options.time}`": partial(
                training, Path(name), options.device, options.time
            ),
            f"{scan}, `segattn predict`": partial(our_prediction, *large, "auto"),
            f"{scan}, `segattn predict --windows overlapping`": partial(our_prediction, *large, "overlapping"),
            f"{scan}, MONAI with an overlap of 0.5": partial(monai_prediction, *large),
        }
        for title, part in parts.items():
            print(f"{title} …", file=sys.stderr)
            try:
                results[title] = part()
            except subprocess.TimeoutExpired:
                results[title], failed = "**Out of time**", True
            except subprocess.CalledProcessError as error:
                print(error.stdout, file=sys.stderr)
                results[title], failed = "**Failed**", True

    gpu = torch.cuda.get_device_name() if options.device == "cuda" else "No GPU"
    print(f"\n{gpu}; {describe_machine()}. Times are those of whole commands, run once.\n")
    print("| Check | Result |\n| --- | --- |")
    for title, result in results.items():
        print(f"| {title} | {result} |")
    sys.exit(failed)


if __name__ == "__main__":
    main()
