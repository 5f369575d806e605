"""A study of several datasets."""

import json
import shutil
from statistics import fmean

import pytest

import segattn
from segattn import InputError
from segattn.studies.tasks import task_names
from tests.builders import blob_case, blob_dataset, write_dataset
from tests.studies.test_studies import arguments, compare, rows

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")
NAMES = ["one_label", "two_b_labels"]


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    return [blob_dataset(root / "one label"), blob_dataset(root / "two <b> labels", values=(1, 2))]


@pytest.fixture(scope="module")
def finished(datasets, tmp_path_factory):
    out = tmp_path_factory.mktemp("study")
    assert not compare(datasets, out, gates=["se"], seeds=1, steps=20, stop_after="0.001s").finished
    assert segattn.status(out).state == "paused"
    return out, compare(datasets, out, gates=["se"], seeds=1, steps=20)


def test_the_verdict_is_over_the_tasks_own_studies(finished, datasets):
    out, pooled = finished
    assert list(pooled.tasks) == NAMES
    for dataset, name in zip(datasets, NAMES, strict=True):
        assert compare(dataset, out / "tasks" / name, gates=["se"], seeds=1, steps=20) == pooled.tasks[name]
    gains = [study.arms["se"].difference.mean for study in pooled.tasks.values()]
    arm = pooled.arms["se"]
    # With two tasks, Student's t is 12.7, and the standard error is half their distance.
    half = 12.7062 * abs(gains[0] - gains[1]) / 2
    assert half > 0
    assert arm.difference.ends == pytest.approx((fmean(gains) - half, fmean(gains) + half), abs=1e-4)
    assert f"worst on {NAMES[gains.index(min(gains))]} ({min(gains):+.4f})" in arm.verdict


def test_the_folder_has_the_results_of_all_tasks(finished):
    out, pooled = finished
    assert json.loads((out / "results.json").read_text()) == json.loads(json.dumps(pooled.to_json()))
    assert [(row["task"], row["arm"]) for row in rows(out / "table.csv")] == [
        (task, arm) for task in ("", *NAMES) for arm in ("none", "se")
    ]
    assert r"one\_label" in (out / "table.tex").read_text()
    assert all(f'href="tasks/{name}/report.html"' in (out / "report.html").read_text() for name in NAMES)
    found = segattn.status(out)
    assert (found.state, len(found.parts)) == ("finished", 4)


def test_a_task_cannot_be_dropped_and_the_two_kinds_of_folder_are_kept_apart(finished, datasets, tmp_path):
    out, _ = finished
    with pytest.raises(InputError, match="also has these tasks: two_b_labels"):
        compare([datasets[0], shutil.copytree(datasets[1], tmp_path / "third")], out, gates=["se"], seeds=1, steps=20)
    with pytest.raises(InputError, match="several datasets"):
        compare(datasets[0], out, overwrite=True)
    with pytest.raises(InputError, match="single dataset"):
        compare(datasets, out / "tasks" / NAMES[0], overwrite=True)
    assert segattn.status(out).state == "finished"


def test_overwrite_leaves_no_old_task_for_a_later_job_to_find(finished, datasets, tmp_path):
    out = shutil.copytree(finished[0], tmp_path / "study")
    assert not compare(datasets, out, overwrite=True, stop_after="0.001s").finished
    assert not (out / "report.html").exists()
    assert not (out / "tasks" / NAMES[1] / "study.json").exists()


def test_a_fault_in_the_last_dataset_is_found_before_anything_is_trained(datasets, tmp_path):
    with pytest.raises(InputError, match="missing"):
        compare([datasets[0], tmp_path / "missing"], tmp_path / "study")
    with pytest.raises(InputError, match="once for each dataset"):
        compare(datasets, tmp_path / "study", test=datasets[0])
    assert not (tmp_path / "study").exists()


def test_the_command_takes_test_cases_and_another_tools_masks_for_each_task(cli, datasets, tmp_path):
    options = [str(datasets[1]), "--seeds=1", f"--predictions=truth={tmp_path / 'masks'}"]
    for name, values in zip(NAMES, [(1,), (1, 2)], strict=True):
        test = write_dataset(tmp_path / name, [blob_case(20, values=values)])
        shutil.copytree(test / "labels", tmp_path / "masks" / name)
        options += ["--test", str(test)]
    outcome = cli(*arguments(datasets[0], tmp_path / "study", *options))
    assert outcome.code == 0, outcome.err
    assert "ahead on 2 of 2 tasks" in outcome.out
    assert [row["dice"] for row in rows(tmp_path / "study" / "table.csv") if row["arm"] == "truth"] == ["1.0"] * 3


def test_tasks_are_named_after_their_folders_where_their_own_names_are_alike():
    assert task_names(["a/train.csv", "b/Train.csv", "c/liver.csv"]) == ["a-train", "b-Train", "liver"]
    with pytest.raises(InputError, match="Two datasets"):
        task_names(["a/train.csv", "b/../a/train.csv"])
