"""A run that is stopped, in whatever way, goes on to the same weights as one that never was."""

import errno
import itertools
import os
import shutil
import signal
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from pytorch_lightning.loggers import CSVLogger

import segattn
from segattn import InputError, InputWarning
from segattn.runs.folder import RunFolder
from segattn.training.module import SegmentationModule
from tests.builders import blob_case, blob_dataset, save
from tests.processes import Command
from tests.workflows.runs import ONE_STEP, command, curves, record, train, weights

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")
EVERY_STEP = {"training.checkpoint_every": ONE_STEP}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return blob_dataset(tmp_path_factory.mktemp("data"))


def count_file_events(folder, on_event):
    counter = itertools.count()

    def hook(event, arguments):
        if event in ("open", "os.rename", "os.remove") and str(arguments[0]).startswith(str(folder)):
            on_event(next(counter))

    sys.addaudithook(hook)


def print_file_events(folder):
    count_file_events(folder, lambda _: print("file event"))


def signal_at_file_event(folder, moment, number):
    count_file_events(folder, lambda count: count == moment and os.kill(os.getpid(), number))


def signal_in_step(step, number):
    original = SegmentationModule.training_step

    def training_step(module, *arguments):
        if module.global_step == step:
            os.kill(os.getpid(), number)
        return original(module, *arguments)

    SegmentationModule.training_step = training_step


def die_inside_the_third_checkpoint():
    original, counter = Path.write_bytes, itertools.count(1)

    def write_bytes(path, data):
        if path.suffix == ".ckpt" and next(counter) == 3:
            original(path, data[: len(data) // 2])
            os.kill(os.getpid(), signal.SIGKILL)
        return original(path, data)

    Path.write_bytes = write_bytes


@pytest.fixture(scope="module")
def unbroken(dataset, tmp_path_factory):
    """A run that nothing stopped, and how often it touched its own files."""
    run = tmp_path_factory.mktemp("run")
    outcome = Command(*command(dataset, run, overrides=EVERY_STEP), before=partial(print_file_events, run)).wait()
    assert outcome.code == 0, outcome.err
    return run, outcome.out.count("file event")


def resume(dataset, run, unbroken):
    outcome = Command(*command(dataset, run, "--resume")).wait()
    assert outcome.code == 0, outcome.err
    assert weights(run) == weights(unbroken[0])
    assert curves(run, "train_loss") == curves(unbroken[0], "train_loss")
    assert (run / "report.html").exists()
    return outcome


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEGATTN_TEST_KILLS", 4))))
def test_a_kill_at_any_moment_loses_nothing(dataset, unbroken, tmp_path, seed):
    number, moment = (signal.SIGKILL, signal.SIGTERM)[seed % 2], np.random.default_rng(seed).integers(unbroken[1])
    fault = partial(signal_at_file_event, tmp_path, moment, number)
    outcome = Command(*command(dataset, tmp_path, overrides=EVERY_STEP), before=fault).wait()
    assert outcome.code == {signal.SIGKILL: -9, signal.SIGTERM: 143}[number]
    resume(dataset, tmp_path, unbroken)


def test_a_kill_inside_a_checkpoint_leaves_the_one_before(dataset, unbroken, tmp_path):
    arguments = command(dataset, tmp_path, overrides=EVERY_STEP)
    assert Command(*arguments, before=die_inside_the_third_checkpoint).wait().code == -9
    assert "goes on from step 2" in resume(dataset, tmp_path, unbroken).err
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir()) == [f"step-{n:09}.ckpt" for n in (5, 6)]


@pytest.mark.parametrize(("number", "workers"), [(signal.SIGINT, 0), (signal.SIGTERM, 1)])
def test_a_signal_saves_the_step_and_is_not_passed_off_as_success(dataset, unbroken, tmp_path, number, workers):
    arguments = command(dataset, tmp_path, overrides={"training.workers": workers})
    outcome = Command(*arguments, before=partial(signal_in_step, 2, number)).wait()
    assert (outcome.code, weights(tmp_path)) == (128 + number, None)
    assert "Traceback" not in outcome.err and "saved at step 3. Go on with --resume" in outcome.err
    (checkpoint,) = (tmp_path / "checkpoints").iterdir()
    assert torch.load(checkpoint, weights_only=True)["step"] == 3
    if not workers:
        resume(dataset, tmp_path, unbroken)


@pytest.mark.parametrize("recipe", [None, "large_budget"])
def test_resume_starts_goes_on_or_says_that_the_run_is_finished(dataset, tmp_path, cli, recipe):
    options = ["--config", recipe] if recipe else []
    arguments = command(dataset, tmp_path / "run", "--resume", *options, steps=3)
    assert [cli(*arguments, "--stop-after", ONE_STEP).code for _ in range(3)] == [75, 75, 0]
    seconds = [*map(float, curves(tmp_path / "run", "seconds")), record(tmp_path / "run", "result.json")["seconds"]]
    assert seconds == sorted(seconds)
    again = cli("train", dataset, "--out", tmp_path / "run", "--resume")
    assert (again.code, "finished already" in again.err, "Dice" in again.out) == (0, True, True)
    assert weights(tmp_path / "run") == weights(train(dataset, tmp_path / "whole", steps=3, config=recipe).path)


def test_the_time_is_summed_over_resumes(dataset, tmp_path, monkeypatch):
    now, original = 0, SegmentationModule.training_step

    def training_step(*arguments):
        nonlocal now
        now += 100
        return original(*arguments)

    monkeypatch.setattr("time.monotonic", lambda: now)
    monkeypatch.setattr(SegmentationModule, "training_step", training_step)
    assert not train(dataset, tmp_path, steps=None, time="1h", stop_after="20m", fold="all").finished
    now += 86_400
    run = segattn.train(dataset, tmp_path, resume=True)
    assert run.finished
    assert run.seconds == 100 * run.steps
    assert 0.9 * 3600 <= run.seconds <= 3600


@pytest.mark.parametrize("damage", [lambda data: data[:999], lambda data: data[:9000] + b"????" + data[9004:]])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(dataset, tmp_path, damage):
    for _ in range(2):
        train(dataset, tmp_path / "run", resume=True, stop_after=ONE_STEP)
    older, newest = sorted((tmp_path / "run/checkpoints").iterdir())
    newest.write_bytes(damage(newest.read_bytes()))
    shutil.copytree(tmp_path / "run", tmp_path / "worse")
    with pytest.warns(InputWarning, match="damaged, so the run goes on from step 1"):
        train(dataset, tmp_path / "run", resume=True)
    assert weights(tmp_path / "run") == weights(train(dataset, tmp_path / "whole").path)
    (tmp_path / "worse/checkpoints" / older.name).write_bytes(b"")
    with pytest.raises(InputError, match="Every checkpoint is damaged"):
        train(dataset, tmp_path / "worse", resume=True)


@pytest.mark.parametrize("last_whole", ["config.yaml", "checkpoints/step-000000002.ckpt", "model/weights.safetensors"])
def test_a_full_disk_is_named_and_the_run_goes_on_once_there_is_room(dataset, tmp_path, cli, monkeypatch, last_whole):
    def fsync(_):
        if (tmp_path / "run" / last_whole).exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    arguments = command(dataset, tmp_path / "run", "--resume", overrides=EVERY_STEP)
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", fsync)
        outcome = cli(*arguments)
    assert outcome.code == 1
    assert f"error: {tmp_path}" in outcome.err
    assert "No space left on device" in outcome.err
    assert cli(*arguments).code == 0
    assert weights(tmp_path / "run") == weights(train(dataset, tmp_path / "whole").path)


def test_a_resume_with_other_settings_or_data_is_refused_with_the_difference(tmp_path):
    dataset, run = blob_dataset(tmp_path / "data"), tmp_path / "run"
    train(dataset, run, stop_after=ONE_STEP)
    with pytest.raises(InputError, match="--resume"):
        train(dataset, run)
    with pytest.raises(InputError, match=r"`gate` is se, and was attention.*`steps` is 9, and was 6"):
        train(dataset, run, resume=True, gate="se", steps=9)
    moved = shutil.copytree(dataset, tmp_path / "moved")
    save(dataset / "labels/case01.nii.gz", blob_case(9)[1])
    for kind in ("images", "labels"):
        (dataset / kind / "case02.nii.gz").unlink()
    with pytest.raises(InputError, match=r"cases are gone: case02.*masks have changed: case01"):
        train(dataset, run, resume=True)
    assert train(moved, run, resume=True).steps == 6


def test_a_resume_notices_new_names_and_patients_but_may_change_its_precision(tmp_path):
    dataset, run = blob_dataset(tmp_path / "data") / "cases.csv", tmp_path / "run"

    def describe(channel, patients):
        rows = (f"images/case0{n}.nii.gz,labels/case0{n}.nii.gz,{patient}\n" for n, patient in enumerate(patients))
        dataset.write_text(f"{channel},label,group\n" + "".join(rows))

    describe("t1", "abcdef")
    train(dataset, run, stop_after=ONE_STEP)
    describe("t2", "aaaaaa")
    with pytest.raises(InputError, match=r"channels are \['t2'\].*patient a is now on both sides"):
        train(dataset, run, resume=True)
    describe("t1", "abcdef")
    assert train(dataset, run, resume=True, overrides={"training.precision": "fp32"}).finished


@pytest.mark.parametrize("option", ["--resume", "--overwrite"])
def test_a_second_process_on_a_run_is_refused(dataset, tmp_path, option):
    train(dataset, tmp_path, stop_after=ONE_STEP)
    with RunFolder(tmp_path).occupying([None]):
        outcome = Command(*command(dataset, tmp_path, option)).wait()
    assert (outcome.code, "Another process is training this run" in outcome.err) == (2, True)
    assert list((tmp_path / "checkpoints").iterdir())


def test_loggers_get_each_value_once_across_a_resume(dataset, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    logger = CSVLogger(tmp_path, name="log", version="")
    for stop in (ONE_STEP, None):
        train(dataset, tmp_path / "run", resume=True, stop_after=stop, tensorboard=True, logger=logger)
    losses = [float(loss) for loss in curves(tmp_path / "run", "train_loss")]
    assert [float(loss) for loss in curves(tmp_path / "log", "train_loss") if loss] == losses
    events = EventAccumulator(str(tmp_path / "run/tensorboard")).Reload()
    assert [event.value for event in events.Scalars("train_loss")] == pytest.approx(losses)
    assert events.Scalars("val_dice")[-1].step == 6
