"""How closely an imported model's masks follow those of `nnUNetv2_predict`. Neither uses TTA.

    python benchmarks/nnunet_agreement.py PYTHON OUT... [--scans 6]

PYTHON is the one that has nnunetv2, and each OUT comes from nnunet_narrow.py. nnU-Net gets the first test scans as
they are. segattn gets those too, and copies with every axis reversed and moved. Dice is taken for each scan and label.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
from nnunet_baseline import RAW, environment
from nnunet_narrow import MODEL, NAME

import segattn

TURN = np.array([[2, -1], [0, -1], [1, -1]])


def nnunet_masks(python: Path, out: Path, scans: list[Path]) -> list[np.ndarray]:
    folds = " ".join(fold.name.removeprefix("fold_") for fold in (out / MODEL).glob("fold_*"))
    with tempfile.TemporaryDirectory() as inputs:
        for scan in scans:
            Path(inputs, scan.name).symlink_to(scan.resolve())
        flags = f"-d 1 -c {NAME} -f {folds} -device cpu --disable_tta --disable_progress_bar -npp 0 -nps 0"
        command = [python.with_name("nnUNetv2_predict"), "-i", inputs, "-o", out / "masks", *flags.split()]
        subprocess.run(command, check=True, env=os.environ | environment(out), stdout=subprocess.DEVNULL)
    return [np.asarray(nib.load(out / "masks" / scan.name.replace("_0000.", ".")).dataobj) for scan in scans]


def turned(scan: segattn.Volume) -> nib.Nifti1Image:
    return nib.Nifti1Image(scan.array[0], scan.affine).as_reoriented(TURN)


def dice(masks: list[np.ndarray], references: list[np.ndarray]) -> str:
    scores = [
        2 * np.sum((mask == value) & (reference == value)) / (np.sum(mask == value) + np.sum(reference == value))
        for mask, reference in zip(masks, references, strict=True)
        for value in np.union1d(mask, reference)[1:]
    ]
    return f"{np.mean(scores):.4f} ({np.min(scores):.4f})"


def compare(python: Path, out: Path, count: int) -> list[str]:
    files = sorted((out / RAW / "imagesTs").iterdir())[:count]
    theirs = nnunet_masks(python, out, files)
    like = min((out / RAW / "imagesTr").iterdir())
    model = segattn.import_nnunet(out / MODEL, out / "imported", like=like, overwrite=True)
    scans = list(map(segattn.read_volume, files))
    drawn = [scan.parents[1] / "labelsTs" / scan.name for scan in map(Path.resolve, files)]

    def ours(inputs: list, precision: str) -> list[np.ndarray]:
        return [model.predict(scan, precision=precision).labels.array[0] for scan in inputs]

    return [
        dice(theirs, [segattn.read_volume(file).array[0] for file in drawn]),
        dice(ours(scans, "fp32"), theirs),
        dice(ours(list(map(turned, scans)), "fp32"), [nib.apply_orientation(mask, TURN) for mask in theirs]),
        dice(ours(scans, "auto"), theirs),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", type=Path)
    parser.add_argument("outs", type=Path, nargs="+")
    parser.add_argument("--scans", type=int, default=6)
    options = parser.parse_args()
    print("Mean (lowest) Dice | nnU-Net against the labels | fp32 against nnU-Net | the same, turned | auto precision")
    for out in options.outs:
        print(" | ".join([out.name, *compare(options.python, out, options.scans)]), flush=True)


if __name__ == "__main__":
    main()
