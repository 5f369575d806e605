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
from tests.processes import PATIENCE, Command, Outcome
from tests.workflows.runs import command, record, train, weights

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")
SCRIPT = Path(__file__).with_name("rank.py")
SIZE = {"plan.widths": [8, 16, 32], "plan.patch_voxels": [32, 32, 16], "validation_fraction": 0.3}
STEPS = 100


@pytest.fixture(scope="module")
def phantoms(tmp_path_factory):
    return segattn.make_phantoms(tmp_path_factory.mktemp("phantoms"), training=16, test=0)


@pytest.fixture(scope="module")
def dice_of_one_process(phantoms, tmp_path_factory):
    run = train(phantoms, tmp_path_factory.mktemp("one"), steps=STEPS, overrides=SIZE | {"plan.batch_size": 4})
    return run.validation.mean["dice"]


class FreshCommand:
    """The script in a new interpreter, which starts and exits just as a user's does, but takes seconds to do so."""

    def __init__(self, *arguments, script, environment):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen([sys.executable, script, *map(str, arguments)], env=environment, **pipes)

    def wait(self):
        out, err = self._process.communicate(timeout=PATIENCE)
        return Outcome(self._process.returncode, out, err)

    def kill(self):
        self._process.kill()


def launch(how, arguments, notes, fresh=(), **variables):
    """The outcomes of the commands that a user would start. They come only once every process has closed its pipes.

    The ranks in `fresh` get a new interpreter, as does any that segattn starts itself. The others are forked.
    """
    notes.mkdir(exist_ok=True)
    shared = os.environ | {"NOTES": str(notes), "OMP_NUM_THREADS": "1"} | variables
    if how == "devices":
        arguments, environments = [*arguments, "--devices", 2], [shared]
    else:
        shared |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "1", "LOCAL_RANK": "0", "TORCHELASTIC_RUN_ID": "test"}
        shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500", "GLOO_SOCKET_IFNAME": "lo"}
        shared |= {"STORE": str(notes / uuid4().hex)}
        environments = [shared | {"RANK": rank, "GROUP_RANK": rank} for rank in "01"]
    jobs = [
        (FreshCommand if rank in fresh else Command)(*arguments, script=SCRIPT, environment=environment)
        for rank, environment in enumerate(environments)
    ]
    try:
        return [job.wait() for job in jobs]
    finally:
        for job in jobs:
            job.kill()


def noted(notes, kind):
    return [(notes / f"{kind}-{rank}").read_text().split() for rank in range(2)]


@pytest.mark.slow
@pytest.mark.parametrize("how", ["devices", "nodes"])
def test_two_processes_stop_and_resume_together_and_train_like_one(phantoms, dice_of_one_process, tmp_path, how):
    run, notes = tmp_path / "run", tmp_path / "notes"
    arguments = command(phantoms, run, "--resume", steps=STEPS, overrides=SIZE)
    stopped = launch(how, arguments, notes, fresh=[0, 1] if how == "nodes" else [], FAULT=f"1 20 {signal.SIGTERM:d}")
    assert {outcome.code for outcome in stopped} == {143}, stopped
    assert [len(samples) for samples in noted(notes, "samples")] == [42, 42]

    outcomes = launch(how, arguments, notes, fresh=[0] if how == "devices" else [])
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
    options = ["--time", "1h", "--stop-after", "30m", "--set", "plan.widths=[4,8]"]
    arguments = ["train", blob_dataset(tmp_path / "data"), "--out", tmp_path / "run", "--device", "cpu", *options]
    outcomes = launch("nodes", arguments, tmp_path / "notes", LONG_STEP="0 20")
    assert [outcome.code for outcome in outcomes] == [75, 0], outcomes
    assert segattn.status(tmp_path / "run").state == "paused"
    first, second = noted(tmp_path / "notes", "weights")
    assert first == second


@pytest.mark.slow
@pytest.mark.parametrize(("how", "rank"), [("devices", 0), ("nodes", 1)])
def test_when_one_process_is_killed_the_other_exits(tmp_path, how, rank):
    arguments = command(blob_dataset(tmp_path / "data"), tmp_path / "run")
    outcomes = launch(how, arguments, tmp_path / "notes", fresh=[1 - rank], FAULT=f"{rank} 2 {signal.SIGKILL:d}")
    assert outcomes[0].code != 0
    assert len(noted(tmp_path / "notes", "samples")[rank]) == 6
    assert weights(tmp_path / "run") is None
    if how == "nodes":
        assert "Another process of this run has gone" in outcomes[0].err
    assert segattn.status(tmp_path / "run").state == "failed"


@pytest.mark.slow
def test_what_has_stopped_a_later_process_is_said(tmp_path):
    arguments = command(blob_dataset(tmp_path / "data"), tmp_path / "run")
    (outcome,) = launch("devices", arguments, tmp_path / "notes", FAULT="1 2 0")
    assert (outcome.code != 0, "ran out of memory" in outcome.err, "Traceback" in outcome.err) == (True, True, False)


@pytest.mark.slow
def test_training_waits_for_the_cache_of_another_node(tmp_path):
    arguments = command(blob_dataset(tmp_path / "data"), tmp_path / "run", steps=1)
    outcomes = launch("nodes", arguments, tmp_path / "notes", SLOW_CACHE="1")
    assert [outcome.code for outcome in outcomes] == [0, 0], outcomes


def test_processes_that_cannot_connect_are_told_what_to_set(cli, tmp_path, monkeypatch):
    def launch(_):
        raise RuntimeError("Gloo connectFullMesh failed with [gloo/transport/tcp/pair.cc] Connection refused")

    monkeypatch.setattr("lightning_fabric.Fabric.launch", launch)
    for name, value in {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "1"}.items():
        monkeypatch.setenv(name, value)
    outcome = cli(*command(blob_dataset(tmp_path / "data", 2), tmp_path / "run"))
    assert outcome.code == 1 and "GLOO_SOCKET_IFNAME" in outcome.err and "Connection refused" in outcome.err


def test_a_slurm_job_of_another_shape_is_refused(tmp_path, monkeypatch):
    for name in ("SLURM_NTASKS", "SLURM_STEP_NUM_TASKS"):
        monkeypatch.setenv(name, "2")
    with pytest.raises(InputError, match="--ntasks-per-node"):
        train(blob_dataset(tmp_path / "data", 2), tmp_path / "run", devices=2)


def test_nodes_that_nobody_has_started_are_refused_and_not_waited_for(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "2")
    with pytest.raises(InputError, match="need 2 processes, not 1"):
        train(blob_dataset(tmp_path / "data", 2), tmp_path / "run", nodes=2)
