import csv
import json

import nibabel as nib
import numpy as np
import pytest
import torch
from PIL import Image

import segattn
from segattn import InputError, InputWarning
from tests.builders import blob_case, blob_dataset, dice, oblique_affine, save, voxels, write_dataset

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")
SMALL = {"plan.widths": [8, 16], "plan.batch_size": 2}


def train(dataset, out, *, steps=40, overrides=None, **options):
    return segattn.train(dataset, out, steps=steps, overrides=SMALL | (overrides or {}), device="cpu", **options)


def weights(run):
    return (run.path / "model" / "weights.safetensors").read_bytes()


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    cases = [blob_case(seed, values=(100, 1000)) for seed in range(8)]
    return write_dataset(tmp_path_factory.mktemp("data"), cases, oblique_affine((1, -1.2, 1.5)))


@pytest.fixture(scope="module")
def run(dataset, tmp_path_factory):
    return train(dataset, tmp_path_factory.mktemp("run"), steps=80, overrides={"validation_fraction": 0.25})


def test_a_run_folder_holds_what_it_should(run):
    names = {"config.yaml", "plan.json", "split.json", "environment.json", "metrics.csv", "model", "validation"}
    assert {path.name for path in run.path.glob("[!.]*")} == names | {"report.html", "result.json", "checkpoints"}
    split = json.loads((run.path / "split.json").read_text())
    assert (len(split["training"]), split["validation"]) == (6, list(run.validation.cases))
    curves = list(csv.DictReader((run.path / "metrics.csv").read_text().splitlines()))
    assert (run.steps, curves[-1]["step"]) == (80, "80")
    assert sum(bool(row["val_dice"]) for row in curves) == 10
    assert float(curves[-1]["train_loss"]) < float(curves[0]["train_loss"]) / 2


def test_validation_equals_predict_and_evaluate(run, dataset, tmp_path):
    model = segattn.load_model(run, device="cpu")
    for name, scores in run.validation.cases.items():
        mask = model.predict(dataset / "images" / f"{name}.nii.gz").save(tmp_path)
        assert set(np.unique(voxels(mask))) == {0, 100, 1000}
        assert segattn.evaluate(mask, dataset / "labels" / f"{name}.nii.gz").cases[name] == scores
    assert run.validation.mean["dice"] > 0.8


def test_the_config_repeats_the_run_bit_for_bit_and_the_seed_matters(dataset, tmp_path):
    first = train(dataset, tmp_path / "a", steps=4, seed=3)
    assert weights(segattn.train(dataset, tmp_path / "b", config=first.path / "config.yaml")) == weights(first)
    assert weights(train(dataset, tmp_path / "c", steps=4, seed=4)) != weights(first)


def test_the_config_holds_the_patterns_too(dataset, tmp_path):
    first = train(dataset, tmp_path / "a", steps=1, image="t1=images/{case}.nii.gz", label="labels/{case}.nii.gz")
    assert segattn.train(dataset, tmp_path / "b", config=first.path / "config.yaml").plan.channels == ["t1"]


class Awkward(segattn.Gate):
    """With tied weights, a parameter of the wrong rank for channels-last, and an option."""

    def __init__(self, features, *, temperature: float = 2.0):
        super().__init__(features)
        self.temperature, self.mix = temperature, torch.nn.Linear(features.channels, features.channels)
        self.tied = torch.nn.Sequential(self.mix)
        self.offset = torch.nn.Parameter(torch.zeros(features.channels, 1, 1, 1))

    def modulate(self, x, context, expose):
        logits = self.tied(x.mean((2, 3, 4)))[..., None, None, None] + self.offset
        return x * expose("gain", "channel", (logits / self.temperature).sigmoid()).to(x.dtype)


class Broken(segattn.Gate):
    def modulate(self, x, context, expose):
        return x * expose("gain", "channel", x.mean((2, 3, 4)))[..., None, None, None]


def test_a_users_gate_trains_and_is_stored_with_all_its_options(dataset, tmp_path, cli, monkeypatch):
    segattn.register_gate("mine", Awkward)
    assert cli("train", dataset, "--out", tmp_path, "--steps", 2, "--gate", "mine").code == 0
    monkeypatch.setitem(Awkward.__init__.__kwdefaults__, "temperature", 9.0)
    model = segattn.load_model(tmp_path)
    assert model.network.decoder[0].gate[0].gate.temperature == 2
    assert "gain" in model.predict(dataset / "images/case00.nii.gz", attention=True).channel_weights["skip0"]


def test_a_misshapen_map_is_refused_before_any_training(dataset, tmp_path, monkeypatch):
    segattn.register_gate("broken", Broken)
    with pytest.raises(InputError, match="'gain' at skip0 has shape"):
        train(dataset, tmp_path / "run", gate="broken")
    assert not list(tmp_path.glob("run/[!.]*"))


def test_places_that_cannot_take_a_run_or_a_cache_are_refused_at_once(dataset, tmp_path):
    (tmp_path / "run/model").mkdir(parents=True)
    (tmp_path / "run/model/model.json").write_text("theirs")
    with pytest.raises(InputError, match="did not write"):
        train(dataset, tmp_path / "run", overwrite=True)
    assert not (tmp_path / "run/config.yaml").exists()
    with pytest.raises(InputError, match="dataset itself"):
        train(dataset, dataset)
    with pytest.raises(InputError, match="--cache"):
        train(dataset, tmp_path / "other", cache=tmp_path / "run/model/model.json")


def test_patient_text_and_case_names_stay_out_of_the_model(tmp_path):
    folder = blob_dataset(tmp_path / "secret-study", 2)
    for path in folder.rglob("*.nii.gz"):
        image = nib.load(path)
        image = nib.Nifti1Image(np.asarray(image.dataobj), image.affine)
        image.header["descrip"] = b"PATIENT TEXT"
        nib.save(image, path)
    run = train(folder, tmp_path / "run", steps=1)
    assert not [path for path in run.path.rglob("*") if path.is_file() and b"PATIENT" in path.read_bytes()]
    shared = b"".join(path.read_bytes() for path in (run.path / "model").iterdir())
    assert b"case0" not in shared
    assert b"secret-study" not in shared


def test_2d_trains_on_slices_and_predicts_volumes(dataset, tmp_path):
    run = train(dataset, tmp_path, dim=2, steps=120, overrides={"plan.batch_size": 8})
    assert segattn.load_model(run).network.spatial_dims == 2
    assert run.validation.mean["dice"] > 0.8


def test_regions_and_an_ignore_label_train_and_come_back_as_their_values(tmp_path):
    cases = [blob_case(seed, values=(2, 4)) for seed in range(6)]
    for _, mask in cases:
        # Half of each scan is unlabelled. As background, it would teach that bright boxes are background too.
        mask[10:] = 9
    labels = {"whole": [2, 4], "core": [4], "ignore": 9}
    run = train(write_dataset(tmp_path / "data", cases), tmp_path / "run", steps=120, overrides={"labels": labels})
    image, mask = blob_case(50, values=(2, 4))
    predicted = segattn.load_model(run).predict(segattn.Volume(image, np.eye(4))).labels.array[0]
    assert set(np.unique(predicted)) == {0, 2, 4}
    assert min(dice(predicted == value, mask == value) for value in (2, 4)) > 0.7


def test_a_4d_file_and_one_file_a_channel_train_alike(tmp_path):
    for seed in range(2):
        image, mask = blob_case(seed)
        channels = [image, blob_case(seed + 9)[0]]
        save(tmp_path / f"4d/imagesTr/c{seed}.nii.gz", np.stack(channels, -1))
        for index, channel in enumerate(channels):
            save(tmp_path / f"split/imagesTr/c{seed}_000{index}.nii.gz", channel)
        for layout in ("4d", "split"):
            save(tmp_path / f"{layout}/labelsTr/c{seed}.nii.gz", mask)
    runs = [train(tmp_path / layout, tmp_path / f"run-{layout}", steps=2) for layout in ("4d", "split")]
    assert segattn.load_model(runs[0]).network.in_channels == 2
    assert weights(runs[0]) == weights(runs[1])


def test_colour_pictures_train_with_a_grey_one_among_them_and_predict_pngs(tmp_path, cli):
    for seed in range(3):
        image, mask = blob_case(seed, (24, 20))
        pixels = (image[..., None] * ([1, 0.5, 0.2] if seed else [1, 1, 1])).astype(np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"eye{seed}.png")
        Image.fromarray(mask > 0).save(tmp_path / f"mask{seed}.png")
    manifest = tmp_path / "eyes.csv"
    manifest.write_text("photo,label\n" + "".join(f"eye{seed}.png,mask{seed}.png\n" for seed in range(3)))
    run = train(manifest, tmp_path / "run", fold="all")
    assert (run.plan.dim, len(run.plan.normalization)) == (2, 3)
    assert cli("predict", run.path, manifest, "--out", tmp_path / "out").code == 0
    for seed in range(3):
        predicted = np.asarray(Image.open(tmp_path / f"out/eye{seed}.png"))
        assert dice(predicted > 0, blob_case(seed, (24, 20))[1] > 0) > 0.8


def test_nan_voxels_a_constant_image_and_an_empty_mask_all_train(tmp_path):
    cases = [blob_case(seed) for seed in range(3)]
    cases[0][0][:3] = np.nan
    cases[1][0][...], cases[2][1][...] = 5, 0
    with pytest.warns(InputWarning, match="NaN"):
        run = train(write_dataset(tmp_path / "data", cases), tmp_path / "run", steps=6, fold="all")
    assert run.validation is None
    assert len(json.loads((run.path / "split.json").read_text())["training"]) == 3
    assert not (run.path / "validation").exists()


def test_a_non_finite_loss_stops_the_run_without_a_model(dataset, tmp_path, cli):
    outcome = cli("train", dataset, "--out", tmp_path, "--steps", 30, "--set", "training.learning_rate=1e30")
    assert outcome.code == 1
    assert "The loss is nan" in outcome.err
    assert not (tmp_path / "model").exists()


def test_an_earlier_run_is_replaced_only_on_request_and_only_once_the_new_one_can_start(dataset, tmp_path):
    first = train(dataset, tmp_path, steps=1)
    before = weights(first)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        train(dataset, tmp_path, steps=2)
    with pytest.raises(InputError, match="heads"):
        train(dataset, tmp_path, overrides={"network.gate_options.attention.head": 2}, overwrite=True)
    assert weights(first) == before
    assert weights(train(dataset, tmp_path, steps=2, fold="all", overwrite=True)) != before
    assert not list(tmp_path.glob("validation/*"))
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_time_that_preparation_alone_exceeds_is_refused(dataset, tmp_path):
    with pytest.raises(InputError, match="Give more time"):
        segattn.train(dataset, tmp_path / "run", time="0.001s")
    assert not list(tmp_path.glob("run/[!.]*"))


def test_nothing_is_written_into_the_dataset(dataset, tmp_path):
    before = sorted(dataset.rglob("*"))
    train(dataset, tmp_path / "run", steps=1, cache=tmp_path / "cache")
    assert sorted(dataset.rglob("*")) == before
    assert len(list((tmp_path / "cache").iterdir())) == 8
