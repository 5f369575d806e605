"""`python -m tests.promises.store FOLDER` stores what users of this release would have. Never change an old one."""

import shutil
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np

import segattn
from segattn.data.phantoms import make_phantom
from tests.workflows.runs import ONE_STEP, TINY

STEPS = 40
OPTIONS = {"steps": STEPS, "gate": "attention+se", "overrides": TINY | {"training.precision": "fp32"}, "device": "cpu"}
STUDY = {"gates": ["se"], "seeds": 2, "steps": STEPS, "overrides": OPTIONS["overrides"], "device": "cpu"}
BESIDE_A_STUDY = shutil.ignore_patterns("runs", ".locks", ".jobs", "*.html", "*.csv", "table.*")


def lesion_probability(model, folder):
    scan = folder / "data/images/phantom0.nii.gz"
    result = segattn.load_model(model, device="cpu").predict(scan, probabilities=True, precision="fp32")
    return result.probabilities.array[1]


def store_model(folder, name, **options):
    with tempfile.TemporaryDirectory() as finished:
        segattn.train(folder / "data", finished, **OPTIONS, **options)
        shutil.copytree(Path(finished, "model"), folder / name)
    np.save(folder / f"{name}_lesion.npy", lesion_probability(folder / name, folder).astype(np.float16))


def store_study(folder):
    """Its record, scores and results. Its runs are ordinary ones."""
    with tempfile.TemporaryDirectory() as study:
        segattn.compare(folder / "data", study, **STUDY)
        shutil.copytree(study, folder / "study", ignore=BESIDE_A_STUDY)


def write_phantoms(data, count):
    for seed in range(count):
        for part, volume in zip(("images", "labels"), make_phantom(seed), strict=True):
            (data / part).mkdir(parents=True, exist_ok=True)
            image = nib.Nifti1Image(volume.array[0].astype(np.int16), volume.affine).slicer[::2, ::2, ::2]
            nib.save(image, data / part / f"phantom{seed}.nii.gz")


def store(folder):
    write_phantoms(folder / "data", 3)
    for _ in range(2):
        segattn.train(folder / "data", folder / "run", resume=True, stop_after=ONE_STEP, **OPTIONS)
    shutil.rmtree(folder / "run/.locks")
    store_model(folder, "model")
    store_model(folder, "ensemble", folds=2)
    store_study(folder)


if __name__ == "__main__":
    store(Path(sys.argv[1]))
