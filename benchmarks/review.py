"""How well `concern` ranks the true error, on real scans that are plain, degraded, or of other anatomy.

    python benchmarks/review.py DATA --out DIR [--tasks heart head_neck] [--steps 300] [--cases validation]

DATA holds a folder for each real task. A model that DIR holds already is not trained again. Each case is predicted
plain, and once with each degradation of degraded.py. The true error is 1 − Dice, as a mean over the labels. Judge a
change on the validation cases, and score the test cases once.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from degraded import DEGRADATIONS, Pair, disguised_anatomy, other_anatomy, plain
from scipy.stats import spearmanr
from suite import trained

import segattn
from segattn.errors import without_warnings
from segattn.evaluation.scores import mean_dice
from segattn.io import case_name, read_mask
from segattn.runtime.outputs import csv_text

TASKS = ("hippocampus", "heart", "head_neck", "fetal_head", "sarcoma_pet")
STRANGERS = (other_anatomy, disguised_anatomy)
STRANGERS_PER_TASK = 4


class Result(NamedTuple):
    """`warned` leaves out the warning that only a largest part was kept, which `pruned` stands for."""

    kind: str
    error: float
    concern: float
    warned: bool
    pruned: bool


def canonical_floats(volume: segattn.Volume) -> segattn.Volume:
    return volume.with_array(volume.array.astype(np.float32)).canonical()


def labelled_scans(task: Path, run: Path, part: str) -> Iterator[Pair]:
    ending = "Ts" if part == "test" else "Tr"
    held_out = json.loads((run / "split.json").read_text())["validation"]
    masks = {case_name(file): file for file in (task / f"labels{ending}").iterdir()}
    for file in sorted((task / f"images{ending}").iterdir()):
        name = case_name(file).removesuffix("_0000")
        if part == "test" or name in held_out:
            scan = segattn.read_volume(file)
            yield canonical_floats(scan), scan.with_array(read_mask(masks[name]).array).canonical()


def other_scans(data: Path, task: str, part: str, *, flat: bool) -> Iterator[segattn.Volume]:
    """A few scans of each other task. A model of volumes gets no pictures, which its warnings would catch at once."""
    for other in (name for name in TASKS if name != task):
        files = sorted((data / other / ("imagesTs" if part == "test" else "imagesTr")).iterdir())
        # Neighbouring files are often one patient's.
        for file in files[: 2 * STRANGERS_PER_TASK : 2]:
            scan = canonical_floats(segattn.read_volume(file))
            if flat or 1 not in scan.grid.shape:
                yield scan


def reviewed(model: segattn.Model, kind: str, scan: segattn.Volume, mask: segattn.Volume | None) -> Result:
    with without_warnings() as problems:
        prediction = model.predict(scan)
    dice = mean_dice(prediction.labels.array[0], mask.array[0], model.plan.label_map, ()) if mask else 0
    of_pruning = ["largest part" in problem.cause for problem in problems if problem.severity == "warning"]
    return Result(kind, 1 - dice, prediction.concern, not all(of_pruning), any(of_pruning))


def results_of(data: Path, task: str, run: Path, part: str) -> list[Result]:
    model, rng, results = segattn.load_model(run), np.random.default_rng(0), []
    for scan, mask in labelled_scans(data / task, run, part):
        results += [reviewed(model, spoil.__name__, *spoil(scan, mask, rng)) for spoil in (plain, *DEGRADATIONS)]
    for other in other_scans(data, task, part, flat=1 in scan.grid.shape):
        results += [reviewed(model, make.__name__, make(other, scan), None) for make in STRANGERS]
    return results


def table_row(task: str, results: list[Result]) -> str:
    def of(*makers: object) -> list[Result]:
        return [result for result in results if result.kind in [make.__name__ for make in makers]]

    def correlation(rows: list[Result]) -> str:
        return f"{spearmanr([row.concern for row in rows], [row.error for row in rows])[0]:.2f} ({len(rows)})"

    def share(flags: list[bool]) -> str:
        return f"{sum(flags)} of {len(flags)}"

    highest = max(row.concern for row in of(plain))
    cells = [task, f"{1 - np.mean([row.error for row in of(plain)]):.3f}"]
    cells += [correlation(of(plain, *DEGRADATIONS)), correlation(of(plain)), share([row.warned for row in of(plain)])]
    cells += [share([row.warned or row.pruned for row in of(plain)])]
    for rows in map(of, STRANGERS):
        cells += [share([row.concern > highest for row in rows]), share([row.warned for row in rows])]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--steps", default="300")
    parser.add_argument("--cases", choices=("validation", "test"), default="test")
    options = parser.parse_args()
    columns = ["Task", "Plain Dice", "Spearman (scans)", "Plain alone", "Plain warned", "With pruning"]
    columns += [f"{kind} {what}" for kind in ("Other", "Disguised") for what in ("above all plain", "warned")]
    print(f"| {' | '.join(columns)} |", "| --- " * len(columns) + "|", sep="\n")
    for task in options.tasks:
        manifest = options.data / task / "training.csv"
        run = trained(manifest if manifest.exists() else manifest.parent, options.out / task, "--steps", options.steps)
        with without_warnings():
            results = results_of(options.data, task, run, options.cases)
        (options.out / f"{task}-{options.cases}.csv").write_text(csv_text(Result._fields, results))
        print(table_row(task, results), flush=True)


if __name__ == "__main__":
    main()
