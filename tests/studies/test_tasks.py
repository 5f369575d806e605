"""A study of several datasets."""

import json
import shutil
from statistics import fmean

import numpy as np
import pytest

import segattn
from segattn import InputError, InputWarning
from segattn.studies import study
from segattn.studies.folder import RunId, StudyFolder
from segattn.studies.tasks import task_names
from tests.builders import blob_case, blob_dataset, write_dataset
from tests.studies.test_studies import SHARED, arguments, compare, rows
from tests.workflows.runs import TINY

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


@pytest.fixture(scope="module")
def third(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("data") / "third", [blob_case(seed) for seed in range(30, 36)])


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "study")


def scores_in(out):
    return {path.relative_to(out).as_posix(): path.read_text() for path in out.glob("tasks/*/scores/*/*")}


def while_a_task_begins(monkeypatch, name, other_job):
    """Let another job do its work just before this one reaches a task."""
    real, waiting = study.Study.__init__, [other_job]

    def begin(self, request, *rest):
        if request.out.name == name and waiting:
            waiting.pop()()
        real(self, request, *rest)

    monkeypatch.setattr(study.Study, "__init__", begin)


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


def test_a_refused_overwrite_removes_nothing(copy, datasets):
    before = scores_in(copy)
    for name in NAMES:
        with StudyFolder(copy / "tasks" / name).lock(RunId("se", 0, None)), pytest.raises(InputError, match="Another"):
            compare(datasets, copy, overwrite=True)
    assert scores_in(copy) == before and (copy / "report.html").exists()


def test_overwrite_keeps_what_another_job_has_done_since(copy, datasets, monkeypatch):
    done = {}

    def other_job():
        compare(datasets, copy, seeds=1)
        done.update(scores_in(copy))

    while_a_task_begins(monkeypatch, NAMES[1], other_job)
    compare(datasets, copy, seeds=1, overwrite=True)
    assert len(done) == 4 and scores_in(copy) == done


def test_a_job_with_fewer_tasks_leaves_the_fuller_verdict(copy, datasets, third, monkeypatch):
    options = {"gates": ["se"], "seeds": 1, "steps": 20}
    while_a_task_begins(monkeypatch, NAMES[1], lambda: compare([*datasets, third], copy, **options))
    compare(datasets, copy, **options)
    assert list(json.loads((copy / "results.json").read_text())["tasks"]) == [*NAMES, "third"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"gates": ["se"], "steps": 3}, "`steps` is 3, and was 20"),
        ({"arms": {"se": {"gate": "eca"}}, "steps": 20}, "an arm 'se' already"),
    ],
)
def test_a_refused_command_adds_no_task(copy, finished, datasets, third, options, words):
    with pytest.raises(InputError, match=words):
        compare([third, *datasets], copy, seeds=1, **options)
    assert not (copy / "tasks/third").exists()
    assert compare(datasets, copy, gates=["se"], seeds=1, steps=20) == finished[1]


def test_a_task_without_a_score_can_be_left_out(copy, finished, datasets, third):
    options = {"gates": ["se"], "seeds": 1, "steps": 20}
    assert not compare([*datasets, third], copy, stop_after="0.001s", **options).finished
    assert compare(datasets, copy, **options) == finished[1]


def test_a_task_that_an_earlier_job_scores_later_cannot_be_dropped(copy, datasets, third, monkeypatch):
    options = {"gates": ["se"], "seeds": 1, "steps": 20}
    while_a_task_begins(monkeypatch, "third", lambda: compare(datasets, copy, **options))
    compare([*datasets, third], copy, **options)
    with pytest.raises(InputError, match="also has these tasks: third"):
        compare(datasets, copy, **options)


def test_an_arm_that_does_not_suit_the_last_task_is_refused_before_anything_is_recorded(third, tmp_path):
    slices = write_dataset(tmp_path / "slices", [blob_case(seed) for seed in range(6)], np.diag([1, 1, 5, 1]))
    out, options = tmp_path / "study", {"seeds": 1, "overrides": SHARED | {"plan.widths": [4, 8]}}

    def arms(frequencies):
        return {"fca": {"gate": "fca", "network": {"gate_options": {"fca": {"frequencies": frequencies}}}}}

    with pytest.raises(InputError, match=r"On the task third: .*3D frequencies"):
        compare([slices, third], out, arms=arms("top16"), **options)
    assert not list(out.glob("tasks/*/study.json"))
    assert compare([slices, third], out, arms=arms("low4"), **options).finished


def test_a_new_task_gets_the_arms_and_seeds_that_were_reported(datasets, third, tmp_path, capsys):
    compare(datasets, tmp_path, gates=["se"], seeds=2)
    pooled = compare([third, *datasets], tmp_path, gates=["eca"], seeds=1, progress=True)
    assert "Over all tasks, the study has 18 runs of 3 steps" in capsys.readouterr().err
    for comparison in (pooled, *pooled.tasks.values()):
        assert {name: len(arm.seed_dice) for name, arm in comparison.arms.items()} == {"none": 2, "se": 2, "eca": 2}
    assert "2 seeds, at 3 steps a run, and is scored on each task's validation cases" in pooled.design


def test_a_single_study_can_become_a_task(finished, datasets, tmp_path):
    shutil.copytree(finished[0] / "tasks" / NAMES[0], tmp_path / "tasks" / NAMES[0])
    before = scores_in(tmp_path)
    compare(datasets, tmp_path, gates=["se"], seeds=1, steps=20)
    assert len(before) == 2 and before.items() < scores_in(tmp_path).items()


def test_a_change_on_only_some_tasks_is_reported(datasets, tmp_path):
    arms = {"named": {"gate": "none", "training": {"foreground_fraction": 0.5}}}
    pooled = compare(datasets, tmp_path, arms=arms, seeds=1)
    assert [bool(each.arms["named"].changes) for each in pooled.tasks.values()] == [False, True]
    for file in ("table.md", "report.html"):
        assert "training.foreground_fraction=(varies by task)" in (tmp_path / file).read_text()


def test_tasks_that_share_scans_are_warned_of(datasets, tmp_path):
    twin = shutil.copytree(datasets[0], tmp_path / "twin")
    with pytest.warns(InputWarning, match="one_label and twin share scans"):
        compare([datasets[0], twin], tmp_path / "study", stop_after="0.001s")


def test_a_fault_in_the_last_dataset_is_found_before_anything_is_trained(datasets, tmp_path):
    with pytest.raises(InputError, match="missing"):
        compare([datasets[0], tmp_path / "missing"], tmp_path / "study")
    with pytest.raises(InputError, match=r"small: There are 3 folds for 2"):
        compare([datasets[0], blob_dataset(tmp_path / "small", 2)], tmp_path / "study", folds=3)
    with pytest.raises(InputError, match="once for each dataset"):
        compare(datasets, tmp_path / "study", test=datasets[0])
    assert not (tmp_path / "study").exists()


def test_the_command_takes_test_cases_and_another_tools_masks_for_each_task(cli, datasets, third, tmp_path):
    options = [str(datasets[1]), "--seeds=1", f"--predictions=truth={tmp_path / 'masks'}"]
    for name, values in zip(NAMES, [(1,), (1, 2)], strict=True):
        test = write_dataset(tmp_path / name, [blob_case(20, values=values)])
        shutil.copytree(test / "labels", tmp_path / "masks" / name)
        options += ["--test", str(test)]
    outcome = cli(*arguments(datasets[0], tmp_path / "study", *options))
    assert outcome.code == 0, outcome.err
    for words in ("ahead on 2 of 2 tasks", "seed noise is unknown", "cannot check their budget", "task's test cases"):
        assert words in outcome.out
    assert [row["dice"] for row in rows(tmp_path / "study" / "table.csv") if row["arm"] == "truth"] == ["1.0"] * 3
    tests = [tmp_path / name for name in (*NAMES, NAMES[0])]
    with pytest.raises(InputError, match="no masks of it for the task third"):
        segattn.compare(
            [*datasets, third], tmp_path / "study", test=tests, steps=3, overrides=TINY | SHARED, device="cpu"
        )


def test_a_tasks_name_depends_on_its_own_path_alone(tmp_path):
    (tmp_path / "nice").symlink_to(tmp_path, target_is_directory=True)
    paths = ["a/train.csv", "b/Train", "c/liver.csv", tmp_path / "nice"]
    assert task_names(paths) == [task_names([path])[0] for path in paths] == ["a-train", "b-Train", "liver", "nice"]
    with pytest.raises(InputError, match="Two datasets"):
        task_names(["a/liver.csv", "b/Liver"])
