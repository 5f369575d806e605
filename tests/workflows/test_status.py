"""What a script learns of a run, a fold or a study from its folder."""

import json
import os
import shutil
import signal
from datetime import datetime
from functools import partial

import pytest

import segattn
from segattn import InputError, TrainingError
from segattn.training.module import SegmentationModule
from tests.builders import blob_dataset
from tests.processes import Command
from tests.runs.test_resume import signal_in_step
from tests.studies.test_studies import arguments, compare
from tests.workflows.runs import ONE_STEP, command, train

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return blob_dataset(tmp_path_factory.mktemp("data"))


def states(folder):
    status = segattn.status(folder)
    return status.state, [part.state for part in status.parts.values()]


def break_training(monkeypatch):
    def training_step(*_):
        raise TrainingError("The loss is not finite.")

    monkeypatch.setattr(SegmentationModule, "training_step", training_step)


def watch_training(monkeypatch, ask):
    """The list of what `ask` answers in each step."""
    answers, original = [], SegmentationModule.training_step

    def training_step(*arguments):
        answers.append(ask())
        return original(*arguments)

    monkeypatch.setattr(SegmentationModule, "training_step", training_step)
    return answers


def test_a_run_pauses_fails_runs_and_finishes(cli, dataset, tmp_path, monkeypatch):
    train(dataset, tmp_path, steps=2, stop_after=ONE_STEP)
    paused = cli("status", tmp_path)
    assert paused.code == 75 and "paused, with 1 steps saved" in paused.out and "--stop-after" in paused.out

    with monkeypatch.context() as patch, pytest.raises(TrainingError):
        break_training(patch)
        train(dataset, tmp_path, steps=2, resume=True)
    failed = cli("status", tmp_path, "--json")
    assert failed.code == 1
    assert json.loads(failed.out) == {"state": "failed", "reason": "The loss is not finite.", "steps": 1, "parts": {}}

    codes = watch_training(monkeypatch, lambda: cli("status", tmp_path).code)
    train(dataset, tmp_path, steps=2, resume=True)
    assert codes == [3]
    assert cli("status", tmp_path).code == 0
    assert segattn.status(tmp_path) == segattn.Status("finished", steps=2)


@pytest.mark.parametrize("job", [command, arguments], ids=["run", "study"])
def test_a_kill_fails_and_a_later_signal_pauses(dataset, tmp_path, job):
    for number, state in ((signal.SIGKILL, "failed"), (signal.SIGTERM, "paused")):
        Command(*job(dataset, tmp_path, "--resume"), before=partial(signal_in_step, 1, number)).wait()
        assert segattn.status(tmp_path).state == state


def test_a_cross_validation_is_finished_when_every_fold_is_in_its_ensemble(cli, dataset, tmp_path, monkeypatch):
    train(dataset, tmp_path, steps=1, folds=2, fold=1)
    assert states(tmp_path) == ("paused", ["paused", "finished"])
    assert [cli("status", tmp_path, "--fold", fold).code for fold in (0, 1, 2)] == [75, 0, 2]
    assert "has not been begun" in cli("status", tmp_path).out

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("segattn.runs.run.write_ensemble", lambda *_: 1 / 0)
        train(dataset, tmp_path, steps=1, resume=True)
    assert states(tmp_path) == ("failed", ["failed", "finished"])

    train(dataset, tmp_path, steps=1, resume=True)
    assert states(tmp_path) == ("finished", ["finished", "finished"])


def test_a_refused_job_leaves_the_state_and_since_shows_that_it_did_nothing(cli, dataset, tmp_path):
    train(dataset, tmp_path, folds=2, fold=0, stop_after=ONE_STEP)
    for checkpoint in tmp_path.rglob("*.ckpt"):
        os.utime(checkpoint, (0, datetime(2020, 6, 1).timestamp()))
    train(dataset, tmp_path, folds=2, fold=1, stop_after=ONE_STEP)
    assert cli(*command(dataset, tmp_path, "--resume", steps=7)).code == 2

    def code(*options):
        return cli("status", tmp_path, *options).code

    assert code("--fold", 0) == code("--fold", 0, "--since", "2020-01-01T00:00:00+02:00") == 75
    assert code("--fold", 0, "--since", "2021-01-01T00:00:00") == 1
    assert code("--since", "2021-01-01T00:00:00") == 75
    assert code("--since", "noon") == 2


def test_a_run_of_an_earlier_release_has_no_record_of_its_jobs(dataset, tmp_path):
    train(dataset, tmp_path, stop_after=ONE_STEP)
    shutil.rmtree(tmp_path / ".jobs")
    assert segattn.status(tmp_path) == segattn.Status("paused", "No job is working on it.", 1)


def test_a_folder_without_a_run_is_refused_and_not_made(tmp_path):
    with pytest.raises(InputError, match="No run or study"):
        segattn.status(tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_a_study_follows_its_jobs(dataset, tmp_path, monkeypatch):
    study = partial(compare, dataset, tmp_path, steps=2, seeds=1, gates=["se"])
    with monkeypatch.context() as patch, pytest.raises(TrainingError):
        break_training(patch)
        study()
    assert states(tmp_path) == ("failed", ["failed"])

    study(stop_after=ONE_STEP)
    assert states(tmp_path) == ("paused", ["paused"])
    assert segattn.status(tmp_path, since=datetime(2020, 1, 1)).state == "paused"
    assert segattn.status(tmp_path, since=datetime(2999, 1, 1)).state == "failed"

    answers = watch_training(monkeypatch, lambda: states(tmp_path))
    study()
    assert answers[-1] == ("running", ["finished", "running"])
    with pytest.raises(InputError, match="another one"):
        study(steps=3)
    assert states(tmp_path) == ("finished", ["finished", "finished"])

    study(seeds=2, stop_after=ONE_STEP)
    assert segattn.status(tmp_path).state == "paused"


def test_a_selection_is_a_study_too(dataset, tmp_path):
    select = partial(compare, dataset, tmp_path, segattn.select_frequencies, steps=2, seeds=1, candidates="low2")
    select(stop_after=ONE_STEP)
    assert segattn.status(tmp_path).state == "paused"
    select()
    assert segattn.status(tmp_path).state == "finished"
