"""What reaches the terminal: few messages, and users' text as text."""

import json
import re

import numpy as np
import pytest

from segattn.runtime.progress import Progress
from tests.builders import blob_case, random_model, save, write_dataset

CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
NAME = "a\x1b[2J\r\x9b\x07b"


@pytest.fixture
def with_nans(tmp_path):
    cases = [blob_case(seed, (8, 8, 8)) for seed in range(12)]
    for count, (image, _) in enumerate(cases, start=2):
        image.flat[:count] = np.nan
    return write_dataset(tmp_path / "data", cases)


def test_check_plan_and_predict_tell_one_cause_once(cli, with_nans, tmp_path):
    random_model().save(tmp_path / "model")
    for command in (
        ("check", with_nans),
        ("plan", with_nans, "--steps", 5),
        ("predict", tmp_path / "model", with_nans / "images", "--out", tmp_path / "out"),
    ):
        _, out, err = cli(*command)
        (line,) = [line for line in (out + err).splitlines() if "NaN" in line]
        assert "12 like this, in case00.nii.gz, case01.nii.gz" in line and "7 more" in line


def test_json_loses_no_warning(cli, with_nans):
    assert len(json.loads(cli("check", with_nans, "--json")[1])["problems"]) == 12
    assert cli("plan", with_nans, "--steps", 5, "--json")[2].count("NaN") == 12


def test_predict_names_every_refused_scan_in_json(cli, with_nans, tmp_path):
    random_model().save(tmp_path / "model")
    empty = [with_nans / f"images/empty{number:02}.nii" for number in range(12)]
    for scan in empty:
        scan.touch()
    code, out, err = cli("predict", tmp_path / "model", with_nans / "images", "--out", tmp_path / "out", "--json")
    result = json.loads(out)
    assert (code, err.count("error:"), len(result["written"]), result["skipped"]) == (2, 1, 12, [])
    assert [problem["file"] for problem in result["refused"]] == list(map(str, empty))
    assert sum("NaN" in problem["cause"] for problem in result["problems"]) == 12


def test_evaluate_tells_one_cause_once_and_keeps_them_all_in_json(cli, tmp_path):
    moved = np.eye(4)
    moved[0, 3] = 1
    for seed in range(12):
        save(tmp_path / f"predicted/c{seed}.nii", blob_case(seed)[1])
        save(tmp_path / f"drawn/c{seed}.nii", blob_case(seed)[1], moved)
    folders = tmp_path / "predicted", tmp_path / "drawn"
    _, out, err = cli("evaluate", *folders, "--set", "grid_mismatch=resample", "--json")
    assert err.count("resampled") == 1 and "12 like this" in err
    assert len({problem["file"] for problem in json.loads(out)["problems"]}) == 12


@pytest.mark.parametrize("command", ["check", "plan"])
def test_many_errors_make_a_short_refusal(cli, tmp_path, command):
    rows = [f"image{number}.nii,label{number}.nii" for number in range(200)]
    (tmp_path / "cases.csv").write_text("\n".join(["image,label", *rows]))
    code, out, err = cli(command, tmp_path / "cases.csv")
    assert code == 2 and "image0.nii" in out + err
    assert len((out + err).splitlines()) < 30


def test_control_characters_in_names_never_reach_the_terminal(cli, tmp_path):
    root = write_dataset(tmp_path / NAME, [blob_case(0)] * 2)
    labels = ("--set", f"labels={json.dumps({f'left {NAME}': 1})}")
    for command in (
        ("check", root, *labels),
        ("check", root, *labels, "--json"),
        ("check", root / "missing"),
        ("check", root, f"--{NAME}"),
        ("plan", root, *labels, "--steps", 5),
        ("evaluate", root / "labels", root / "labels", *labels, "--out", tmp_path / "scores"),
    ):
        _, out, err = cli(*command)
        assert "Glyph" not in err
        assert "[2J" in out + err
        assert not CONTROLS.search(out + err)
    assert json.loads(cli("check", root, *labels, "--json")[1])["summary"]["labels"][0]["name"] == f"left {NAME}"


def test_progress_keeps_its_own_lines_and_no_control_character(capsys):
    Progress(True).say(f"  one: {NAME}\n  two")
    assert capsys.readouterr().err == "  one: a?[2J???b\n  two\n"
