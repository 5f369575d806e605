"""A small model from nnU-Net's own planner and trainer. Run it with the Python that has nnunetv2.

    python benchmarks/nnunet_narrow.py DATASET OUT [--configuration 2d] [--residual] [--regions] [--folds N]
                                                   [--patch 12 112 112] [--seconds N]

DATASET is a single-channel Decathlon folder. The plan is narrowed, and the recipe is AdamW without augmentation, so
that a few minutes on one core give a model that segments. The seconds are those of the processor, for each fold.
Every fold trains on all cases. With `--regions`, each label's region also holds the labels after it.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from nnunet_baseline import RAW, convert, environment

NAME = "narrow"
PLANS = "preprocessed/Dataset001_Benchmark/nnUNetPlans.json"
MODEL = f"results/Dataset001_Benchmark/nnUNetTrainer__nnUNetPlans__{NAME}"
_LEVELS, _RATE = 5, 4e-3


def plan(options: argparse.Namespace) -> None:
    """Preprocess, and add a configuration that inherits all but its sizes from nnU-Net's."""
    convert(options.dataset, options.out / RAW)
    if options.regions:
        nest_labels(options.out / RAW / "dataset.json")
    planner = "nnUNetPlannerResEncM" if options.residual else "ExperimentPlanner"
    flags = f"-d 1 -c {options.configuration} -pl {planner} -overwrite_plans_name nnUNetPlans -np 1 -npfp 1"
    subprocess.run([Path(sys.executable).with_name("nnUNetv2_plan_and_preprocess"), *flags.split()], check=True)
    plans = json.loads((options.out / PLANS).read_text())
    parent = plans["configurations"][options.configuration]
    sizes = {
        key: value[: _LEVELS - key.endswith("decoder")] if isinstance(value, list) else value
        for key, value in parent["architecture"]["arch_kwargs"].items()
    }
    sizes["n_stages"] = len(sizes["strides"])
    sizes["features_per_stage"] = [min(8 << level, 64) for level in range(sizes["n_stages"])]
    plans["configurations"][NAME] = {
        "inherits_from": options.configuration,
        "architecture": parent["architecture"] | {"arch_kwargs": sizes},
        "patch_size": options.patch or parent["patch_size"],
        "batch_size": 8 if options.configuration == "2d" else 2,
    }
    (options.out / PLANS).write_text(json.dumps(plans))


def nest_labels(file: Path) -> None:
    dataset = json.loads(file.read_text())
    values = sorted(dataset["labels"].values())[1:]
    regions = {f"from {value}": values[index:] for index, value in enumerate(values)}
    file.write_text(json.dumps(dataset | {"labels": {"background": 0, **regions}, "regions_class_order": values}))


def train(seconds: float) -> None:
    import torch
    from nnunetv2.run.run_training import get_trainer_from_args

    os.environ["nnUNet_n_proc_DA"] = "0"  # noqa: SIM112
    trainer = get_trainer_from_args("1", NAME, "all", device=torch.device("cpu"))
    trainer.on_train_start()
    trainer.on_train_epoch_start()
    trainer.optimizer = torch.optim.AdamW(trainer.network.parameters(), _RATE)
    losses, deadline = [], time.process_time() + seconds
    while (left := deadline - time.process_time()) > 0:
        trainer.optimizer.param_groups[0]["lr"] = _RATE * min(1, 2 * left / seconds)
        # In the fold `all`, this loader gives the training cases without augmentation.
        losses.append(trainer.train_step(next(trainer.dataloader_val)))
    # An epoch's end puts NumPy's numbers into the checkpoint, as in any real one.
    trainer.on_train_epoch_end(losses)
    with torch.no_grad():
        trainer.on_validation_epoch_end([trainer.validation_step(next(trainer.dataloader_val))])
    trainer.on_train_end()
    print(f"{len(losses)} steps")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--configuration", choices=["2d", "3d_fullres"], default="3d_fullres")
    parser.add_argument("--residual", action="store_true")
    parser.add_argument("--regions", action="store_true")
    parser.add_argument("--folds", type=int, default=1)
    parser.add_argument("--patch", type=int, nargs="+")
    parser.add_argument("--seconds", type=float, default=180)
    options = parser.parse_args()
    os.environ.update(environment(options.out))
    if not (options.out / PLANS).exists():
        plan(options)
    for fold in range(options.folds):
        train(options.seconds)
        (options.out / MODEL / "fold_all").rename(options.out / MODEL / f"fold_{fold}")


if __name__ == "__main__":
    main()
