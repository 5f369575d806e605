"""Two processes under DDP, which meet through a file and talk over loopback only."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from uuid import uuid4

import pytest

import segattn
from segattn import InputError
from tests.builders import blob_dataset
from tests.processes import PATIENCE, Outcome
from tests.workflows.runs import command, record, train, weights

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")
SIZE = {"plan.widths": [8, 16, 32], "plan.patch_voxels": [32, 32, 16], "validation_fraction": 0.3}
STEPS = 100


@pytest.fixture(scope="module")
def phantoms(tmp_path_factory):
    return segattn.make_phantoms(tmp_path_factory.mktemp("phantoms"), training=16, test=0)


@pytest.fixture(scope="module")
def dice_of_one_process(phantoms, tmp_path_factory):
    run = train(phantoms, tmp_path_factory.mktemp("one"), steps=STEPS, overrides=SIZE | {"plan.batch_size": 4})
    return run.validation.mean["dice"]


def launch(how, arguments, notes, fault=None):
    """The outcomes of the commands that a user would start. They come only once every process has closed its pipes."""
    notes.mkdir(exist_ok=True)
    shared = os.environ | {"NOTES": str(notes), "OMP_NUM_THREADS": "1"} | ({"FAULT": fault} if fault else {})
    if how == "devices":
        arguments, environments = [*arguments, "--devices", 2], [shared]
    else:
        shared |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "1", "LOCAL_RANK": "0", "TORCHELASTIC_RUN_ID": "test"}
        shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500", "GLOO_SOCKET_IFNAME": "lo"}
        shared |= {"STORE": str(notes / uuid4().hex)}
        environments = [shared | {"RANK": rank, "GROUP_RANK": rank} for rank in "01"]
    script = [sys.executable, Path(__file__).with_name("rank.py"), *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen(script, env=environment, **pipes) for environment in environments]
    try:
        texts = [process.communicate(timeout=PATIENCE) for process in processes]
    finally:
        for process in processes:
            process.kill()
    return [Outcome(process.returncode, *text) for process, text in zip(processes, texts, strict=True)]


def noted(notes, kind):
    return [(notes / f"{kind}-{rank}").read_text().split() for rank in range(2)]


@pytest.mark.slow
@pytest.mark.parametrize("how", ["devices", "nodes"])
def test_two_processes_stop_and_resume_together_and_train_like_one(phantoms, dice_of_one_process, tmp_path, how):
    run, notes = tmp_path / "run", tmp_path / "notes"
    arguments = command(phantoms, run, "--resume", steps=STEPS, overrides=SIZE)
    stopped = launch(how, arguments, notes, fault=f"1 20 {signal.SIGTERM:d}")
    assert {outcome.code for outcome in stopped} == {143}, stopped
    assert [len(samples) for samples in noted(notes, "samples")] == [42, 42]

    outcomes = launch(how, arguments, notes)
    assert {outcome.code for outcome in outcomes} == {0}, outcomes
    assert "".join(outcome.out for outcome in outcomes).count("Report:") == 1
    first, second = noted(notes, "samples")
    assert len(set(first + second)) == len(first + second) == 4 * STEPS
    first, second = noted(notes, "weights")
    assert first == second
    dice = record(run, "validation/scores.json")["mean"]["dice"]
    assert dice > max(0.8, dice_of_one_process - 0.03)


@pytest.mark.slow
def test_under_a_time_the_processes_keep_one_schedule(tmp_path):
    options = ["--time", "1h", "--stop-after", "15s", "--set", "plan.widths=[4,8]"]
    arguments = ["train", blob_dataset(tmp_path / "data"), "--out", tmp_path / "run", "--device", "cpu", *options]
    assert [outcome.code for outcome in launch("nodes", arguments, tmp_path / "notes")] == [75, 0]
    first, second = noted(tmp_path / "notes", "weights")
    assert first == second


@pytest.mark.slow
@pytest.mark.parametrize(("how", "rank"), [("devices", 0), ("nodes", 1)])
def test_when_one_process_is_killed_the_other_exits(tmp_path, how, rank):
    arguments = command(blob_dataset(tmp_path / "data"), tmp_path / "run")
    outcomes = launch(how, arguments, tmp_path / "notes", fault=f"{rank} 2 {signal.SIGKILL:d}")
    assert outcomes[0].code != 0
    assert weights(tmp_path / "run") is None
    if how == "nodes":
        assert "Another process of this run has gone" in outcomes[0].err


@pytest.mark.slow
def test_what_has_stopped_a_later_process_is_said(tmp_path):
    arguments = command(blob_dataset(tmp_path / "data"), tmp_path / "run")
    (outcome,) = launch("devices", arguments, tmp_path / "notes", fault="1 2 0")
    assert (outcome.code != 0, "ran out of memory" in outcome.err, "Traceback" in outcome.err) == (True, True, False)


def test_a_slurm_job_of_another_shape_is_refused(tmp_path, monkeypatch):
    for name in ("SLURM_NTASKS", "SLURM_STEP_NUM_TASKS"):
        monkeypatch.setenv(name, "2")
    with pytest.raises(InputError, match="--ntasks-per-node"):
        train(blob_dataset(tmp_path / "data", 2), tmp_path / "run", devices=2)


def test_nodes_that_nobody_has_started_are_refused_and_not_waited_for(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "2")
    with pytest.raises(InputError, match="need 2 processes, not 1"):
        train(blob_dataset(tmp_path / "data", 2), tmp_path / "run", nodes=2)
