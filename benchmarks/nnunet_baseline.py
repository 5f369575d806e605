"""nnU-Net's 3d_fullres on the CPU, with its schedule fitted to a time. Run it with the Python that has nnunetv2.

    python benchmarks/nnunet_baseline.py DATASET SECONDS OUT

DATASET is a single-channel Decathlon folder. It trains on all cases, and writes the masks of imagesTs, without TTA,
to OUT/masks. The seconds count training steps only. The last line that it prints is their number.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

RAW = "raw/Dataset001_Benchmark"


def convert(dataset: Path, raw: Path) -> None:
    for part, suffix in (("imagesTr", "_0000"), ("imagesTs", "_0000"), ("labelsTr", "")):
        (raw / part).mkdir(parents=True)
        for path in (dataset / part).glob("[!.]*.nii.gz"):
            (raw / part / path.name.replace(".nii.gz", f"{suffix}.nii.gz")).symlink_to(path.resolve())
    declared = json.loads((dataset / "dataset.json").read_text())
    description = {
        "channel_names": declared["modality"],
        "labels": {name: int(value) for value, name in declared["labels"].items()},
        "numTraining": len(list((raw / "labelsTr").iterdir())),
        "file_ending": ".nii.gz",
    }
    (raw / "dataset.json").write_text(json.dumps(description))


def environment(out: Path) -> dict[str, str]:
    folders = {f"nnUNet_{part}": str(out.resolve() / part) for part in ("raw", "preprocessed", "results")}
    return folders | {"nnUNet_compile": "false"}


def command(python: str, name: str, *arguments: object) -> list[str]:
    return list(map(str, [Path(python).with_name(f"nnUNetv2_{name}"), "-d", 1, "-c", "3d_fullres", *arguments]))


def predict_command(python: str, out: Path, masks: Path) -> list[str]:
    options = ["-f", "all", "-device", "cpu", "--disable_tta"]
    return command(python, "predict", "-i", out / RAW / "imagesTs", "-o", masks, *options)


def train(seconds: float) -> int:
    import torch
    from nnunetv2.run.run_training import get_trainer_from_args

    # Loader processes would only take the cores from the network. The planner, earlier, refuses this setting.
    os.environ["nnUNet_n_proc_DA"] = "0"  # noqa: SIM112
    trainer = get_trainer_from_args("1", "3d_fullres", "all", device=torch.device("cpu"))
    trainer.on_train_start()
    trainer.on_train_epoch_start()
    steps, deadline = 0, time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        trainer.optimizer.param_groups[0]["lr"] = trainer.initial_lr * (left / seconds) ** 0.9
        trainer.train_step(next(trainer.dataloader_train))
        steps += 1
    trainer.on_train_end()
    return steps


def main(dataset: Path, seconds: float, out: Path) -> None:
    os.environ.update(environment(out))
    convert(dataset, out / RAW)
    subprocess.run(command(sys.executable, "plan_and_preprocess", "-np", 2, "-npfp", 2), check=True)
    steps = train(seconds)
    subprocess.run(predict_command(sys.executable, out, out / "masks"), check=True)
    print(steps)


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), Path(sys.argv[3]))
