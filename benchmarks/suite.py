"""The validation Dice of the default plan on seven real tasks and a generated one. Judge a planning rule on all.

    python benchmarks/suite.py DATA --out DIR [--tasks heart retina] [--seeds 0 1] [--time 2m] [other options of train]

DATA holds a folder for each real task. Each run is a whole `train` command with a cold cache. A run that is finished is
not repeated, so the same command goes on after an interruption. No test case is scored.
"""

import argparse
import json
import re
from pathlib import Path
from statistics import fmean

from accuracy import train_cold
from machine import describe_machine
from many_organs import write_dataset

GENERATED = "many_organs"
REAL = ("hippocampus", "sarcoma_pet", "retina", "heart", "head_neck", "fetal_head", "axons")


def dataset(task: str, data: Path, out: Path) -> Path:
    if task != GENERATED:
        return data / task / "train" if (data / task / "train").is_dir() else data / task
    if not (out / "generated" / "dataset.json").exists():
        write_dataset(out / "generated")
    return out / "generated"


def trained(data: Path, run: Path, *options: object) -> Path:
    if not (run / "result.json").exists():
        train_cold(data, run, "--overwrite", *options)
    return run


def validation_scores(data: Path, run: Path) -> dict:
    """The scores of all validation cases. A short run may have had time to score only some."""
    scores = json.loads((run / "validation" / "scores.json").read_text())
    held_out = json.loads((run / "split.json").read_text())["validation"]
    if len(scores["cases"]) == len(held_out):
        return scores
    # Only now: a command's peak memory would count that of the process which started it.
    from segattn import load_model
    from segattn.config.files import load_settings
    from segattn.runs.dataset import load_dataset
    from segattn.runs.validation import score_all

    settings = load_settings(run / "config.yaml")
    checked = load_dataset(data, settings)
    cases = [case for case in checked.cases if case.name in held_out]
    return vars(score_all(load_model(run), cases, checked.read, settings.tolerance_mm))


def table_row(task: str, runs: list[dict]) -> str:
    means = [run["mean"]["dice"] for run in runs]
    labels = {name: fmean(run["labels"][name]["dice"] or 0 for run in runs) for name in runs[0]["labels"]}
    worst = min(labels, key=labels.get)
    seeds = ", ".join(f"{mean:.3f}" for mean in means)
    return f"| {task} | {fmean(means):.3f} | {seeds} | {worst} {labels[worst]:.3f} | {len(runs[0]['cases'])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--tasks", nargs="+", choices=[*REAL, GENERATED], default=[*REAL, GENERATED])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--time", default="2m")
    budget.add_argument("--steps")
    options, train_options = parser.parse_known_args()
    train_options += ["--steps", options.steps] if options.steps else ["--time", options.time]
    # Runs with other options get another folder, or their scores would be taken for these.
    folder = options.out / re.sub(r"[^\w.]+", "_", " ".join(train_options)).strip("_")
    datasets = {task: dataset(task, options.data, options.out) for task in options.tasks}
    runs = {
        task: [trained(data, folder / f"{task}-{seed}", "--seed", seed, *train_options) for seed in options.seeds]
        for task, data in datasets.items()
    }
    rows = [table_row(task, [validation_scores(datasets[task], run) for run in runs[task]]) for task in runs]
    print("| Task | Validation Dice | By seed | Worst label | Cases |", "| --- " * 5 + "|", *rows, sep="\n")
    print(describe_machine())


if __name__ == "__main__":
    main()
