"""A run never passes off a damaged result, and leaves nothing half written behind."""

import errno
import os
import resource
import shutil
import signal

import pytest
from pytorch_lightning.loggers import CSVLogger

from segattn import InputError, InputWarning
from segattn.training.module import SegmentationModule
from tests.builders import blob_dataset
from tests.processes import Command
from tests.runtime.test_partial_files import leave_half_written, partial_files
from tests.workflows.runs import ONE_STEP, command, train, weights

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return blob_dataset(tmp_path_factory.mktemp("data"), 3)


@pytest.fixture(scope="module")
def finished(dataset, tmp_path_factory):
    return train(dataset, tmp_path_factory.mktemp("run"), steps=2).path


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("model/weights.safetensors", os.remove),
        ("model/weights.safetensors", lambda file: os.truncate(file, 99)),
        ("model", shutil.rmtree),
        ("validation/scores.json", os.remove),
    ],
)
def test_a_finished_run_that_has_lost_a_file_makes_it_again(dataset, finished, run, name, damage):
    damage(run / name)
    with pytest.warns(InputWarning, match=f"{name}.*made again"):
        assert train(dataset, run, steps=2, resume=True).validation
    assert weights(run) == weights(finished)


def test_without_its_checkpoint_too_it_is_refused_by_name(dataset, run):
    (run / "model/weights.safetensors").unlink()
    shutil.rmtree(run / "checkpoints")
    with pytest.raises(InputError, match=r"weights\.safetensors.*checkpoint is gone"):
        train(dataset, run, steps=2, resume=True)


def test_the_next_command_clears_the_run_and_the_cache_of_half_written_files(dataset, run, tmp_path):
    names = ["run/plan.json", "run/checkpoints/step-9.ckpt", "run/folds/0/model/model.json", "cache/other/image.npy"]
    leave_half_written(*(tmp_path / name for name in names))
    assert len(partial_files(tmp_path)) == 4
    train(dataset, run, steps=2, resume=True, cache=tmp_path / "cache")
    assert not partial_files(tmp_path)


def test_a_run_that_is_refused_while_it_prepares_leaves_no_file(dataset, tmp_path):
    with pytest.raises(InputError, match="leaves nothing of"):
        train(dataset, tmp_path, steps=None, time="0.001s")
    assert not list(tmp_path.iterdir())


def limit_file_size():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))


def test_a_write_that_fails_in_the_cache_names_the_file_the_cause_and_the_remedy(dataset, tmp_path):
    arguments = command(dataset, tmp_path / "run", "--cache", tmp_path / "cache")
    outcome = Command(*arguments, before=limit_file_size).wait()
    last = outcome.err.splitlines()[-1]
    assert outcome.code == 1 and last.startswith(f"error: {tmp_path / 'cache'}")
    assert last.endswith(f"image.npy: {os.strerror(errno.EFBIG)}. Free some space there, or choose another --cache.")


@pytest.mark.parametrize(("fault", "status"), [(None, "success"), (ValueError, "failed")])
def test_loggers_are_told_how_training_ended(dataset, tmp_path, monkeypatch, fault, status):
    def crash(*_):
        raise fault

    logger, statuses = CSVLogger(tmp_path), []
    monkeypatch.setattr(logger, "finalize", statuses.append)
    if fault:
        monkeypatch.setattr(SegmentationModule, "training_step", crash)
        with pytest.raises(fault):
            train(dataset, tmp_path / "run", logger=logger)
    else:
        train(dataset, tmp_path / "run", logger=logger, stop_after=ONE_STEP)
    assert statuses == [status]


def test_a_run_trains_where_the_file_system_has_no_locks(dataset, finished, tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr("fcntl.flock", flock)
    assert weights(train(dataset, tmp_path, steps=2).path) == weights(finished)
