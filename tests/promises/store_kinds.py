"""`python -m tests.promises.store_kinds FOLDER` adds to what `store` wrote the kinds that came with format 2."""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import segattn
from tests.inference.nnunet_folders import write_folder
from tests.promises.store import BESIDE_A_STUDY, OPTIONS, STUDY, write_phantoms

SCAN = "data/images/phantom0.nii.gz"
# By name, the settings of each model that is trained from the start.
TRAINED = {
    "default": {},
    "overlapping": {"overlaps": "keep"},
    **{
        name: {"network.architecture": name, "plan.widths": [4, 4, 8]}
        for name in ("attentionunet", "dynunet", "segresnet")
    },
}
STYLES = {
    "colours": {"1": "#ff8800"},
    "codes": {"1": {"scheme": "SCT", "value": "52988006", "meaning": "Lesion"}},
}
MODELS = [*TRAINED, "described", "nnunet", "nnunet_with_gates"]


def lesion_probability(model, folder):
    result = segattn.load_model(model, device="cpu").predict(folder / SCAN, probabilities=True, precision="fp32")
    return result.probabilities.array[-1]


def predict_batch(folder, **options):
    model, out = folder / "packed/default.zip", folder / "predictions"
    return segattn.predict(model, folder / "data/images", out=out, device="cpu", precision="fp32", **options)


def compare_tasks(folder, out, **options):
    """A study with the same scans as each of two tasks."""
    tasks = [shutil.copytree(folder / "data", out.with_name(name)) for name in ("one", "other")]
    return segattn.compare(tasks, out, **STUDY, **options)


def store_models(folder, scratch):
    def trained(name, data=folder / "data", **options):
        return segattn.train(data, scratch / name, steps=OPTIONS["steps"], device="cpu", **options).path

    models = {name: trained(name, overrides=OPTIONS["overrides"] | own) for name, own in TRAINED.items()}
    # Five cases are enough for the statistics of the review.
    write_phantoms(scratch / "five", 5)
    models["described"] = trained("described", scratch / "five", overrides=OPTIONS["overrides"] | STYLES)
    labels = {"labels": {"background": 0, "lesion": 1}}
    source = write_folder(scratch / "trainer", residual=True, configuration={"spacing": [6, 4, 4]}, dataset=labels)
    models["nnunet"] = scratch / "nnunet"
    segattn.import_nnunet(source, models["nnunet"], like=folder / SCAN)
    models["nnunet_with_gates"] = trained("tuned", init=models["nnunet"], gate="attention")
    for name, model in models.items():
        segattn.pack(model, folder / "packed" / f"{name}.zip")
    expected = {name: lesion_probability(model, folder).astype(np.float16) for name, model in models.items()}
    np.savez_compressed(folder / "packed_lesions.npz", **expected)


def store_tasks(folder, scratch):
    """Its records, scores and results, with an arm of another tool's masks."""
    for task in ("one", "other"):
        shutil.copytree(folder / "predictions", scratch / "masks" / task)
    compare_tasks(folder, scratch / "study", predictions={"tool": scratch / "masks"})
    shutil.copytree(scratch / "study", folder / "study_of_tasks", ignore=BESIDE_A_STUDY)


def store(folder):
    with tempfile.TemporaryDirectory() as scratch:
        store_models(folder, Path(scratch))
        predict_batch(folder)
        store_tasks(folder, Path(scratch))
    shutil.rmtree(folder / "predictions/.segattn-locks")


if __name__ == "__main__":
    store(Path(sys.argv[1]))
