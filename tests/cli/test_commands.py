import json
import subprocess

import numpy as np
import pytest

import segattn
from tests.builders import blob_case, blob_dataset, save


@pytest.fixture
def dataset(tmp_path):
    return blob_dataset(tmp_path / "data", 3)


def test_train_predict_evaluate(cli, dataset, tmp_path):
    run, out = tmp_path / "run", tmp_path / "out"
    options = [
        "--steps",
        50,
        "--gate",
        "[attention+se]",
        "--set",
        "plan.batch_size=2",
        "--set",
        "training.learning_rate=0.02",
    ]
    trained = cli("train", dataset, "--out", run, *options)
    assert trained.code == 0
    assert "warning: Validation is weak" in trained.err
    assert "50 steps" in trained.out
    assert cli("predict", run, dataset / "images", "--out", out).code == 0
    scores = json.loads(cli("evaluate", out, dataset / "labels", "--json", "--out", tmp_path / "scores").out)
    assert scores["mean"]["dice"] == scores["labels"]["1"]["dice"] > 0.8
    assert scores["cases"]["case02"]["1"]["hd95_mm"] < 3
    assert json.loads((tmp_path / "scores" / "scores.json").read_text()) == scores


def test_plan_gives_reasons_and_writes_nothing(cli, dataset, tmp_path):
    outcome = cli("plan", dataset, "--dim", 2, "--cache", tmp_path / "cache", "--out", "run", "--resume")
    assert "neither --time nor --steps" in outcome.out
    assert "axial slices" in outcome.out
    plan = json.loads(cli("plan", dataset, "--json", "--set", "plan.patch_voxels=[8, 8, 8]").out)
    assert (plan["patch_voxels"], plan["reasons"]["patch_voxels"]) == ([8, 8, 8], "as set")
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_check_exits_2_on_errors_and_takes_patterns(cli, dataset):
    patterns = ["--image", "t1=images/{case}.nii.gz", "--label", "labels/{case}.nii.gz"]
    assert json.loads(cli("check", dataset, *patterns, "--json").out)["ok"]
    outcome = cli("check", dataset, "--set", "labels={a: 2}")
    assert outcome.code == 2
    assert "case00.nii.gz" in outcome.out


def test_the_version_and_completion(cli):
    assert cli("--version").out.strip() == segattn.__version__
    ask = 'COMP_WORDS=(segattn pre); COMP_CWORD=1; _segattn; echo "${COMPREPLY[@]}"'
    assert subprocess.check_output("bash", input=cli("completion", "bash").out + ask, text=True) == "predict\n"


def test_gates_lists_every_gate(cli):
    assert [gate["name"] for gate in json.loads(cli("gates", "--json").out)] == segattn.list_gates()
    assert "heads=1" in cli("gates").out


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: (data / "images/case01.nii.gz").write_bytes(b"\x1f\x8b"), "case01.nii.gz"),
        (lambda data: (data / "labels/case01.nii.gz").unlink(), "case01"),
        (lambda data: save(data / "labels/case01.nii.gz", blob_case(1)[1], np.diag([-1, 1, 1, 1])), "different grids"),
        (lambda data: save(data / "images/case01.nii.gz", np.stack([blob_case(1)[0]] * 2, -1)), "channel"),
    ],
)
def test_bad_data_is_refused_and_leaves_no_run(cli, dataset, tmp_path, spoil, words):
    spoil(dataset)
    outcome = cli("train", dataset, "--out", tmp_path / "run", "--steps", 1)
    assert (outcome.code, outcome.out) == (2, "")
    assert words in outcome.err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--gate", "cbma"], "Did you mean 'cbam'"),
        (["--set", "plan.patch=[8,8,8]"], "patch_voxels"),
        (["--set", "seed"], "KEY=VALUE"),
        (["--set", "network.gate_options.attention.heads=0"], "heads"),
        (["--time", "10"], "90s, 10m or 2h"),
        (["--steps", "0"], "steps"),
        (["--dim", "4"], "dim"),
        (["--config", "missing.yaml"], "missing.yaml"),
        (["--device", "tpu"], "cuda"),
        (["--no-such-option"], "--no-such-option"),
    ],
)
def test_bad_options_are_refused(cli, dataset, tmp_path, options, words):
    outcome = cli("train", dataset, "--out", tmp_path / "run", *options)
    assert (outcome.code, outcome.out) == (2, "")
    assert words in outcome.err
    assert not (tmp_path / "run").exists()


def test_a_device_that_is_not_there_is_refused(cli, dataset, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert "no cuda device" in cli("plan", dataset, "--device", "cuda").err


def test_a_full_disk_is_a_clear_error(cli, dataset, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    outcome = cli("evaluate", dataset / "labels", dataset / "labels", "--out", tmp_path / "scores")
    assert outcome.code == 1
    assert "scores.csv: No space left" in outcome.err
    assert [path.name for path in (tmp_path / "scores").iterdir()] == [".segattn.jsonl"]
