import json
import stat
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import segattn
from segattn import InputError, InputWarning
from tests.builders import blob_dataset, ensemble_of, random_model, smooth_scan, voxels, with_spec
from tests.workflows.runs import record, train

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")
NAME = "<b>lesion</b>"


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return blob_dataset(tmp_path_factory.mktemp("ward7"))


@pytest.fixture(scope="module")
def run(dataset, tmp_path_factory):
    overrides = {"labels": {NAME: 1}, "colours": {NAME: "#ff8800"}, "validation_fraction": 0.3}
    return train(dataset, tmp_path_factory.mktemp("run"), steps=30, overrides=overrides, progress=False)


@pytest.fixture(scope="module")
def packed(run, tmp_path_factory):
    out = tmp_path_factory.mktemp("packed") / "model.zip"
    segattn.pack(run, out)
    return out


def members(file):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_the_card_describes_the_model_and_names_no_case_or_path(run, dataset, packed):
    files = members(packed)
    assert sorted(files) == ["card.html", "card.json", "model.json", "weights.safetensors"]
    card, page = json.loads(files["card.json"]), files["card.html"].decode()
    assert card["labels"] == [{"name": NAME, "value": 1, "colour": "#ff8800", "code": None}]
    assert card["validation"]["cases"] == 2 and card["input"]["spacing_mm"] == run.plan.spacing_mm
    assert 0 < card["validation"]["labels"][NAME]["dice"] == run.validation.mean["dice"]
    assert card["trained_with"] == record(run.path, "environment.json")["packages"]
    assert f"{run.validation.mean['dice']:.3f}" in page and "&lt;b&gt;lesion" in page and NAME not in page
    for secret in ("case0", dataset.name, str(run.path), str(Path(segattn.__file__).parent)):
        assert secret.encode() not in packed.read_bytes()


def test_the_scores_are_found_from_the_model_folder_and_survive_another_packing(cli, run, packed, tmp_path):
    for source in (run.path / "model", packed):
        assert cli("pack", source, "--out", tmp_path / "again.zip", "--overwrite").code == 0
        assert (tmp_path / "again.zip").read_bytes() == packed.read_bytes()
    assert "exists already" in cli("pack", packed, "--out", tmp_path / "again.zip").err
    assert "ends in .zip" in cli("pack", packed, "--out", tmp_path / "model").err


def test_a_fresh_process_predicts_the_same_from_the_zip(run, dataset, packed, tmp_path):
    scan = dataset / "images/case00.nii.gz"
    command = ["predict", packed, scan, "--out", tmp_path, "--device", "cpu"]
    subprocess.run([sys.executable, "-m", "segattn", *command], check=True)
    expected = segattn.load_model(run, device="cpu").predict(scan).labels.array[0]
    assert expected.any()
    np.testing.assert_array_equal(voxels(tmp_path / scan.name), expected)


def test_the_zip_serves_the_other_commands(cli, dataset, packed, tmp_path):
    mask = dataset / "labels/case00.nii.gz"
    assert cli("convert", mask, "--model", packed, "--out", tmp_path / "mask.seg.nrrd").code == 0
    assert NAME.encode() in (tmp_path / "mask.seg.nrrd").read_bytes()
    assert segattn.explain(packed, dataset, progress=False).sites
    tuned = train(dataset, tmp_path / "tuned", steps=1, init=packed, progress=False)
    assert tuned.finished and tuned.plan.normalization == segattn.load_model(packed).plan.normalization


@pytest.mark.parametrize(
    "names",
    [("liver/{}", "__MACOSX/liver/._{}"), ("{}", "__MACOSX/._{}"), ("liver/{}",), ("model/{}",), ("liver\\{}",)],
    ids=["Finder", "Finder, of the files", "Explorer", "a folder named model", "PowerShell"],
)
def test_a_zip_that_was_unpacked_and_zipped_again_is_the_same_model(packed, tmp_path, names):
    with zipfile.ZipFile(tmp_path / "liver.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for file, content in members(packed).items():
            for name in names:
                archive.writestr(name.format(file), b"" if "._" in name else content)
    segattn.pack(tmp_path / "liver.zip", tmp_path / "again.zip")
    assert (tmp_path / "again.zip").read_bytes() == packed.read_bytes()


def test_an_ensemble_is_packed_whole(tmp_path):
    folds = [random_model(), random_model()]
    folds[1].network.heads[0].weight.data.sub_(0.3)
    ensemble = ensemble_of(*folds)
    card = segattn.pack(ensemble, tmp_path / "folds.zip")
    assert (card["network"]["folds"], card["validation"]) == (2, None) and "No validation" in str(card["limits"])
    ours, theirs = (
        model.predict(smooth_scan(), probabilities=True).probabilities.array
        for model in (ensemble, segattn.load_model(tmp_path / "folds.zip", device="cpu"))
    )
    np.testing.assert_array_equal(ours, theirs)
    del ensemble._networks[1]
    assert "only 1 of its 2 folds" in str(segattn.pack(ensemble, tmp_path / "part.zip")["limits"])
    with pytest.warns(InputWarning, match=r"part\.zip.*lacks fold 1"):
        segattn.load_model(tmp_path / "part.zip")


def test_a_run_with_folds_gives_the_scores_of_all_folds_or_of_one(dataset, tmp_path):
    run = train(dataset, tmp_path / "run", steps=1, folds=2, progress=False)
    whole, one = (segattn.pack(run.path / part, tmp_path / "model.zip", overwrite=True) for part in ("", "folds/1"))
    assert [(card["network"]["folds"], card["validation"]["cases"]) for card in (whole, one)] == [(2, 6), (1, 3)]
    assert "ensemble itself has not been scored" in str(whole["limits"]) and one["trained_with"]


def test_a_model_of_format_1_is_packed(tmp_path):
    stored = Path(__file__).parents[1] / "promises/format1/model"
    segattn.pack(stored, tmp_path / "old.zip")
    assert segattn.load_model(tmp_path / "old.zip")._spec == segattn.load_model(stored)._spec


def test_the_card_of_an_imported_model_says_what_is_unknown(tmp_path):
    model = random_model(normalization=[{"kind": "zscore_all"}])
    ranges = model._spec.ranges.model_copy(update={"low": [], "high": [], "spread": []})
    card = segattn.pack(with_spec(model, ranges=ranges), tmp_path / "model.zip")
    assert card["input"]["channels"][0]["intensities"] is None and "imported" in str(card["limits"])


def with_entry(name, content=b"", *, mode=stat.S_IFREG, method=zipfile.ZIP_DEFLATED, stated_size=None):
    def add(archive):
        entry = zipfile.ZipInfo(name)
        entry.external_attr = mode << 16
        archive.writestr(entry, content, method)
        entry.file_size = stated_size or entry.file_size

    return add


@pytest.mark.parametrize(
    ("change", "message"),
    [
        *((with_entry(name), "leaves its folder") for name in ("../up", "a/../../up", "/up", "..\\up", "C:up")),
        (with_entry("link", b"model.json", mode=stat.S_IFLNK), "is a link"),
        (with_entry("large", stated_size=5 << 30), "past the limit of 4 GiB"),
        (with_entry("large", stated_size=1 << 30), "100 times its own size"),
        (with_entry("understated", bytes(1 << 20), stated_size=10), "damaged"),
        (with_entry("other", method=zipfile.ZIP_BZIP2), "another method"),
        (lambda archive: [archive.writestr(str(number), "") for number in range(1000)], "past the limit of 1,000"),
    ],
)
def test_a_zip_that_is_not_plain_is_refused_and_leaves_nothing(packed, tmp_path, monkeypatch, change, message):
    file, scratch = tmp_path / "model.zip", tmp_path / "scratch"
    file.write_bytes(packed.read_bytes())
    with zipfile.ZipFile(file, "a") as archive:
        change(archive)
    scratch.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    with pytest.raises(InputError, match=rf"model\.zip: .*{message}"):
        segattn.load_model(file)
    assert sorted(tmp_path.rglob("*")) == [file, scratch]


def test_a_damaged_zip_and_one_without_a_model_are_named(packed, tmp_path):
    (tmp_path / "cut.zip").write_bytes(packed.read_bytes()[:2000])
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("notes.txt", "")
    for name, message in (("cut", "damaged"), ("other", "no model.json")):
        with pytest.raises(InputError, match=rf"{name}\.zip: .*{message}"):
            segattn.load_model(tmp_path / f"{name}.zip")
