import csv
import json
import shutil

import pytest
import torch
import yaml

import segattn
from segattn import InputError, InputWarning
from segattn.config import Settings
from segattn.data.split_record import SplitRecord
from segattn.runs import device_planning
from segattn.runs.job import Job
from segattn.studies import study
from segattn.studies.arms import gather_arms
from segattn.studies.folder import RunId, StudyFolder
from segattn.studies.request import StudyRequest
from segattn.training.speed import Speed
from tests.builders import blob_case, blob_dataset, save, write_dataset
from tests.processes import Command
from tests.workflows.runs import ONE_STEP, TINY, command, record, train, weights

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")
SHARED = {"validation_fraction": 0.3}


def compare(dataset, out, function=segattn.compare, **options):
    options = {"steps": 3, "seeds": 2, "overrides": TINY | SHARED, "device": "cpu", "progress": False} | options
    return function(dataset, out, **options)


def arguments(dataset, out, *options, name="compare"):
    return [name, *command(dataset, out, *options, steps=3, overrides=SHARED)[1:]]


def rows(file):
    return list(csv.DictReader(file.read_text().splitlines()))


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return blob_dataset(tmp_path_factory.mktemp("data"), 10)


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("unseen"), [blob_case(seed) for seed in (20, 21)])


@pytest.fixture(scope="module")
def finished(dataset, tmp_path_factory):
    out = tmp_path_factory.mktemp("study")
    return out, compare(dataset, out, steps=30, arms={"my_norm": {"gate": "se", "network": {"norm": "group"}}})


@pytest.fixture
def trained(monkeypatch):
    """The names of the units that get trained."""
    names, real = [], study.Study._train
    monkeypatch.setattr(study.Study, "_train", lambda self, unit: names.append(unit.name) or real(self, unit))
    return names


def test_a_run_of_a_study_is_the_run_that_train_makes(finished, dataset, tmp_path):
    out, comparison = finished
    run = train(
        dataset,
        tmp_path,
        steps=30,
        gate="none",
        seed=1,
        overrides=SHARED | {"training.postprocessing": "none", "training.windows": "overlapping"},
    )
    assert weights(out / "runs/none/seed1") == weights(tmp_path) != weights(out / "runs/none/seed0")
    assert 0 < comparison.arms["none"].seed_dice[1] == pytest.approx(run.validation.mean["dice"])
    assert record(out, "runs/my_norm/seed0/split.json") == record(tmp_path, "split.json")


def test_the_results_stand_in_every_file(finished):
    out, comparison = finished
    control, arm = comparison.arms.values()
    assert arm.changes == {"gate": "se", "network.norm": "group"} and arm.parameters > control.parameters
    assert arm.difference.low < arm.difference.mean == pytest.approx(arm.dice - control.dice)
    assert record(out, "results.json")["arms"]["my_norm"]["verdict"] == arm.verdict
    assert float(rows(out / "table.csv")[1]["high"]) == arm.difference.high
    assert len(rows(out / "scores.csv")) == 2 * 2 * 3
    assert f"| my\\_norm | {arm.dice:.4f} |" in (out / "table.md").read_text()
    assert f"my\\_norm & {arm.dice:.4f} &" in (out / "table.tex").read_text()
    page = (out / "report.html").read_text()
    assert arm.verdict in page and page.count("<img") == 8


def test_a_study_grows_without_training_twice_and_drops_no_arm(finished, dataset, tmp_path, trained):
    out = shutil.copytree(finished[0], tmp_path / "moved")
    shutil.rmtree(out / "runs/my_norm/seed0/model")
    grown = compare(
        dataset, out, steps=30, seeds=1, gates=["eca"], overrides=TINY | SHARED | {"network.head": "single"}
    )
    assert list(grown.arms) == ["none", "my_norm", "eca"] and grown.arms["eca"].changes == {"gate": "eca"}
    assert trained == ["eca/seed0", "eca/seed1"]
    with pytest.raises(InputError, match="`steps` is 3, and was 30"):
        compare(dataset, out)
    with pytest.raises(InputError, match="arm 'my_norm' already"):
        compare(dataset, out, steps=30, arms={"my_norm": "residual"})
    with pytest.raises(InputError, match="dataset cases differ"):
        compare(blob_dataset(tmp_path / "other", 9), out, steps=30)
    with pytest.raises(InputError, match="folder of a study"):
        train(dataset, out, overwrite=True)
    shutil.copytree(out / "runs/eca/seed0", out / "runs/mine/seed0")
    assert list(compare(dataset, out, seeds=1, overwrite=True).arms) == ["none", "attention"]
    assert weights(out / "runs/mine/seed0") and not weights(out / "runs/eca/seed0")


def test_more_seeds_go_to_every_arm_that_was_reported(dataset, tmp_path, trained):
    compare(dataset, tmp_path, seeds=1, gates=["se"])
    assert list(compare(dataset, tmp_path, seeds=2, gates=["eca"]).arms) == ["none", "se", "eca"]
    assert trained[2:] == ["eca/seed0", "none/seed1", "se/seed1", "eca/seed1"]


def test_an_arms_gate_options_lie_over_the_shared_ones():
    shared = Settings(network={"gate_options": {"attention": {"heads": 2}}})
    with pytest.warns(InputWarning, match="names no gate"):
        arms = gather_arms(shared, [], {"mine": {"network": {"gate_options": {"se": {"reduction": 2}}}}})
    assert arms["mine"]["network.gate_options"] == {"attention": {"heads": 2}, "se": {"reduction": 2}}


def test_a_study_that_pauses_ends_as_one_that_does_not(cli, dataset, tmp_path):
    whole = cli(*arguments(dataset, tmp_path / "whole", "--seeds", 1, "--gates", "none, se"))
    assert (whole.code, "one seed cannot tell" in whole.out, "2 runs of 3 steps" in whole.err) == (0, True, True)
    again = arguments(dataset, tmp_path / "paused", "--seeds", 1, "--gates", "se")
    assert [cli(*again, "--stop-after", ONE_STEP).code, cli(*again, "--resume").code] == [75, 0]
    for run in ("runs/none/seed0", "runs/se/seed0"):
        assert weights(tmp_path / "paused" / run) == weights(tmp_path / "whole" / run) is not None


def test_a_run_that_another_job_holds_is_left_to_it(dataset, tmp_path, trained):
    assert not compare(dataset, tmp_path, seeds=1, stop_after=ONE_STEP).finished
    trained.clear()
    with StudyFolder(tmp_path).lock(RunId("none", 0, None)):
        assert not compare(dataset, tmp_path, seeds=1, stop_after=ONE_STEP).finished
        with pytest.raises(InputError, match="Another job"):
            compare(dataset, tmp_path, overwrite=True)
    assert trained == ["attention/seed0"]


def test_folds_score_every_case_once_and_test_cases_replace_them(dataset, unseen, tmp_path):
    compare(dataset, tmp_path / "folds", seeds=1, folds=2)
    cases = [row["case"] for row in rows(tmp_path / "folds/scores.csv") if row["arm"] == "none"]
    assert sorted(cases) == [f"case{index:02}" for index in range(10)]
    assert "2 test case(s)" in compare(dataset, tmp_path / "test", seeds=1, test=unseen, fold="all").design


def test_the_device_is_timed_once_and_no_case_chooses_post_processing(dataset, tmp_path, monkeypatch):
    speeds = iter([1e4])
    monkeypatch.setattr(device_planning, "measure_speed", lambda device, dim, settings: Speed(next(speeds), settings))
    arms = {"sgd": {"training": {"optimizer": "sgd", "postprocessing": "auto", "windows": "auto"}, "time": "1h"}}
    with pytest.warns(InputWarning) as caught:
        comparison = compare(dataset, tmp_path, steps=None, time="4s", seeds=1, arms=arms, overrides=SHARED)
    assert all(any(part in str(each.message) for each in caught) for part in ("not used: time", "no post-processing"))
    assert comparison.arms["sgd"].changes.keys() == {
        "gate",
        "training.optimizer",
        "training.learning_rate",
        "training.weight_decay",
    }
    assert len(rows(tmp_path / "scores.csv")) == 2 * 3


def test_a_gate_of_ones_own_is_an_arm(dataset, tmp_path, monkeypatch):
    class Halving(segattn.Gate):
        def modulate(self, x, context, expose):
            return x * expose("spatial", "spatial", torch.full_like(x[:, :1], 0.5))

    segattn.register_gate("halving", Halving)
    assert compare(dataset, tmp_path, seeds=1, gates=["halving"]).arms["halving"].changes == {"gate": "halving"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--gates", "cbma"], "Did you mean 'cbam'"),
        (["--gates", "none"], "nothing to compare"),
        (["--arm", "residual"], "NAME=FILE"),
        (["--arm", "../up=residual"], "cannot be named"),
        (["--arm", "None=residual"], "two arms"),
        (["--arm", "a=missing.yaml"], "neither a file nor a preset"),
        (["--networks", "segresnt"], "Did you mean 'segresnet'"),
        (["--networks", "unet", "--gate", "none"], "nothing to compare"),
        (["--networks", "dynunet", "--arm", "DynUNet=residual"], "two arms"),
        (["--predictions", "masks"], "NAME=DIR"),
        (["--predictions", "../up=masks"], "cannot be named"),
        (["--predictions", "se=masks", "--gates", "se"], "two arms"),
        (["--predictions", "a=missing"], "no such file"),
        (["--seeds", "0"], "from 1 to 100"),
        (["--devices", "2"], "once for each device"),
        (["--fold", "all"], "--test"),
    ],
)
def test_refusals(cli, dataset, tmp_path, options, message):
    outcome = cli(*arguments(dataset, tmp_path / "out", *options))
    assert (outcome.code, message in outcome.err, (tmp_path / "out").exists()) == (2, True, False), outcome.err


def test_test_cases_that_are_trained_on_are_refused(dataset, tmp_path):
    with pytest.raises(InputError, match="'case01', or its patient, is in the dataset"):
        compare(dataset, tmp_path / "out", test=write_dataset(tmp_path / "test", [blob_case(20), blob_case(3)]))


@pytest.mark.slow
def test_two_jobs_share_a_study(dataset, tmp_path):
    jobs = [Command(*arguments(dataset, tmp_path, "--gates", "se,eca")) for _ in range(2)]
    (code, out, err), (other_code, other_out, other_err) = [job.wait() for job in jobs]
    assert [code, other_code] == [0, 0], err + other_err
    assert out == other_out and (err + other_err).count(" of 9: ") == 9


@pytest.mark.parametrize("candidates", ["low1", "[[0,0],[0,1]]", "[1,2]", "7", "top4"])
def test_bad_candidates_are_refused(cli, dataset, tmp_path, candidates):
    outcome = cli(*arguments(dataset, tmp_path, "--candidates", candidates, name="select-frequencies"))
    assert outcome.code == 2 and ("candidate" in outcome.err or "frequenc" in outcome.err), outcome.err


@pytest.mark.parametrize(("dim", "runs"), [(2, (49 + 6) * 3), (3, (32 + 6) * 3)])
def test_a_selection_states_its_time_first(cli, dataset, tmp_path, monkeypatch, dim, runs):
    def pause(*_):
        raise study.Paused

    monkeypatch.setattr(study.Study, "complete", pause)
    outcome = cli("select-frequencies", dataset, "--out", tmp_path, "--time", "2m", "--dim", dim)
    assert outcome.code == 75 and f"{runs} runs of 2m, {runs // 30}:{runs % 30 * 2}:00 in all" in outcome.err


@pytest.mark.parametrize("split", [{}, {"folds": 3, "fold": 2}])
def test_a_selection_uses_only_training_cases_and_train_takes_its_config(dataset, unseen, tmp_path, split):
    overrides = TINY | SHARED | {"plan.patch_voxels": [16, 16]}
    options = {"candidates": [[0, 0], [1, 0]], "seeds": 1, "dim": 2, "overrides": overrides, "test": unseen}
    selection = compare(dataset, tmp_path / "out", segattn.select_frequencies, **options, **split)
    assert not selection.above_noise and "cannot be judged" in selection.verdict
    segattn.train(dataset, tmp_path / "run", config=tmp_path / "out/config.yaml", steps=2)
    gate = segattn.load_model(tmp_path / ("run/folds/2" if split else "run")).network.decoder[0].gate[0].gate
    assert set(gate.frequencies) == set(selection.frequencies)
    used = record(tmp_path, "out/runs/alone-10/seed0/split.json")["content_hashes"]
    assert list(used) == list(SplitRecord.read(tmp_path / "run").folds[split.get("fold", 0)].training)
    assert [arm[:4] for arm in record(tmp_path, "out/comparison/results.json")["arms"]] == ["none", "best"]


@pytest.mark.slow
def test_a_small_real_selection(cli, real_data, tmp_path):
    data, small = real_data / "sarcoma_pet", ["--set", "plan.widths=[4, 8]", "--set", "plan.patch_voxels=[16, 16, 16]"]
    outcome = cli(
        "select-frequencies",
        data,
        "--out",
        tmp_path / "out",
        "--candidates",
        "low2",
        "--seeds",
        2,
        "--steps",
        40,
        *small,
    )
    assert outcome.code == 0 and "the noise (p = " in outcome.out, outcome
    assert (
        cli("train", data, "--out", tmp_path / "run", "--config", tmp_path / "out/config.yaml", "--steps", 5).code == 0
    )
    stored = yaml.safe_load((tmp_path / "run/config.yaml").read_text())["network"]["gate_options"]["fca"]
    assert stored["frequencies"] == record(tmp_path, "out/results.json")["frequencies"]


def test_a_paused_study_that_recorded_a_relative_splits_path_goes_on_after_a_move(dataset, tmp_path, monkeypatch):
    names = [f"case{index:02}" for index in range(10)]
    before = tmp_path / "before"
    before.mkdir()
    (before / "splits.json").write_text(json.dumps([{"train": names[2:], "val": names[:2]}]))
    monkeypatch.chdir(before)
    options = {"seeds": 1, "steps": 2, "splits": "splits.json"}
    assert not compare(dataset, "study", stop_after=ONE_STEP, **options).finished
    # 0.1.0 stores the path as it was typed in these two files.
    for file in (before / "study/study.json", before / "study/runs/none/seed0/environment.json"):
        file.write_text(file.read_text().replace(f"{before.resolve()}/", ""))
    monkeypatch.chdir(before.rename(tmp_path / "after"))
    assert compare(dataset, "study", **options).finished


def test_test_cases_whose_names_suggest_a_known_patient_get_a_warning(tmp_path):
    names = {"data": ["p1_ED", "p1_ES", "p2_ED", "p2_ES"], "test": ["p2_ED", "p2_ES", "p3_ED", "p3_ES"]}
    cases = [(folder, name) for folder in names for name in names[folder]]
    for seed, (folder, name) in enumerate(cases):
        for part, array in zip(("images", "labels"), blob_case(seed), strict=True):
            save(tmp_path / folder / part / f"{name}.nii.gz", array)
    request = StudyRequest(tmp_path / "data", tmp_path / "out", Settings(), Job(), 1, tmp_path / "test")
    with pytest.warns(InputWarning, match=r"of patients in the dataset: p2_ED, p2_ES\."):
        request.load_datasets()
