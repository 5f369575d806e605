import json

import numpy as np
import pytest

import segattn
from segattn import InputError, InputWarning
from segattn.runs.folder import RunFolder
from tests.builders import blob_dataset
from tests.processes import Command
from tests.workflows.runs import ONE_STEP, command, curves, record, train, weights

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")
GATE = "attention+se"


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    """Six patients of two scans each."""
    folder = blob_dataset(tmp_path_factory.mktemp("data"), 12)
    rows = (f"images/case{n:02}.nii.gz,labels/case{n:02}.nii.gz,p{n // 2}\n" for n in range(12))
    (folder / "cases.csv").write_text("image,label,group\n" + "".join(rows))
    return folder / "cases.csv"


@pytest.fixture(scope="module")
def run(manifest, tmp_path_factory):
    overrides = {"training.postprocessing": "none"}
    return train(manifest, tmp_path_factory.mktemp("run"), folds=3, gate=GATE, steps=20, overrides=overrides)


def test_every_case_is_scored_by_the_fold_that_has_not_seen_it(run, manifest, tmp_path):
    assert len(run.validation.cases) == 12
    for index, fold in enumerate(record(run.path, "split.json")["folds"]):
        name = fold["validation"][0]
        member = segattn.load_model(run.path / "folds" / str(index), device="cpu")
        mask = member.predict(manifest.parent / "images" / f"{name}.nii.gz").save(tmp_path)
        scores = segattn.evaluate(mask, manifest.parent / "labels" / f"{name}.nii.gz")
        assert scores.cases[name] == run.validation.cases[name]
    assert set(curves(run.path, "fold")) == {"0", "1", "2"}
    assert "Out of fold" in (run.path / "report.html").read_text(encoding="utf-8")


def test_the_ensemble_averages_probabilities_and_maps_and_keeps_channel_weights_apart(run, tmp_path):
    # One window, so that the mean over folds is not mixed with the blending of windows.
    scan = segattn.Volume(np.random.default_rng(0).normal(size=(16, 16, 8)), np.eye(4))
    options = {"attention": True, "probabilities": True, "precision": "fp32"}
    segattn.load_model(run).save(tmp_path)
    assert sorted(file.name for file in tmp_path.glob("w*")) == [f"weights-{n}.safetensors" for n in range(3)]
    whole = segattn.load_model(tmp_path).predict(scan, **options)
    members = [segattn.load_model(run.path / "folds" / str(n)).predict(scan, **options) for n in range(3)]
    for get in (lambda result: result.probabilities.array, lambda result: result.attention["skip0"].array):
        assert not np.allclose(get(members[0]), get(members[1]), atol=0.01)
        np.testing.assert_allclose(get(whole), np.mean([get(member) for member in members], axis=0), atol=5e-3)
    for index, member in enumerate(members):
        for name, values in member.channel_weights["skip0.1"].items():
            np.testing.assert_allclose(
                whole.channel_weights["skip0.1"][f"{name}.fold{index}"].mean, values.mean, atol=1e-5
            )


def test_three_folds_that_start_at_once_on_a_cold_cache_make_one_run(manifest, tmp_path):
    options = ["--folds", 3, "--cache", tmp_path / "cache"]
    jobs = [Command(*command(manifest, tmp_path / "run", "--fold", fold, *options)) for fold in range(3)]
    outcomes = [job.wait() for job in jobs]
    assert [outcome.code for outcome in outcomes] == [0, 0, 0], outcomes
    assert sum("patch_voxels" in outcome.err for outcome in outcomes) == 1
    for fold in record(tmp_path / "run", "split.json")["folds"]:
        training, validation = ({int(name[-2:]) // 2 for name in fold[side]} for side in ("training", "validation"))
        assert (len(training), len(validation), training & validation) == (4, 2, set())
    assert len(record(tmp_path / "run", "validation/scores.json")["cases"]) == 12
    assert Command(*command(manifest, tmp_path / "in-turn", *options)).wait().code == 0
    assert len(set(weights(tmp_path / "run"))) == 3
    assert weights(tmp_path / "run") == weights(tmp_path / "in-turn")


def test_an_ensemble_that_lacks_a_fold_says_so_until_a_resume_fills_it(manifest, tmp_path, recwarn):
    train(manifest, tmp_path, folds=3, fold=1, steps=2)
    with pytest.warns(InputWarning, match="lacks fold 0, 2"):
        segattn.load_model(tmp_path)
    with pytest.raises(InputError, match="Fold 1 has been begun"):
        train(manifest, tmp_path, folds=3, fold=1, steps=2)
    with pytest.raises(InputError, match="`seed` is 5"):
        train(manifest, tmp_path, folds=3, fold=0, steps=2, seed=5)
    (first,) = weights(tmp_path)
    assert len(segattn.train(manifest, tmp_path, resume=True).validation.cases) == 12
    assert weights(tmp_path)[1] == first
    recwarn.clear()
    segattn.load_model(tmp_path)
    assert not recwarn


def test_one_fold_is_overwritten_without_the_others_and_never_at_their_cost(manifest, tmp_path):
    train(manifest, tmp_path, folds=2, steps=2)
    before = weights(tmp_path)
    with pytest.raises(InputError, match="`seed` is 5"):
        train(manifest, tmp_path, folds=2, fold=0, steps=2, seed=5, overwrite=True)
    train(manifest, tmp_path, folds=2, fold=0, steps=2, overwrite=True)
    assert weights(tmp_path) == before


def test_a_second_process_on_a_fold_is_refused_and_one_on_another_is_not(manifest, tmp_path):
    train(manifest, tmp_path, folds=2, fold=0, stop_after=ONE_STEP)
    with RunFolder(tmp_path).occupying([0]):
        same, other = (Command(*command(manifest, tmp_path, "--resume", "--fold", fold)).wait() for fold in range(2))
    assert (same.code, other.code) == (2, 0)
    assert "Another process is training fold 0" in same.err


def test_more_folds_than_patients_are_refused_before_anything_is_prepared(manifest, tmp_path):
    with pytest.raises(InputError, match="7 folds for 6 patient"):
        train(manifest, tmp_path / "run", folds=7, cache=tmp_path / "cache")
    assert not list(tmp_path.iterdir())


def test_the_folds_of_nnunet_are_trained(manifest, tmp_path, cli):
    names = [f"case{n:02}" for n in range(12)]
    entries = [{"train": names[:8], "val": names[8:]}, {"train": names[4:], "val": names[:4]}]
    (tmp_path / "splits_final.json").write_text(json.dumps(entries))
    assert cli(*command(manifest, tmp_path / "run", "--splits", tmp_path / "splits_final.json", steps=1)).code == 0
    assert list(record(tmp_path / "run", "validation/scores.json")["cases"]) == names[:4] + names[8:]
