"""Training with too little: cases, shared memory, cores, operators, or memory on the device."""

import math
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from segattn import InputError, InputWarning
from segattn.config.files import load_settings
from segattn.runs import device_planning as planner
from segattn.runs.dataset import load_dataset
from segattn.training.module import SegmentationModule
from segattn.training.patches import RandPatch
from segattn.training.workers import count_workers
from tests.builders import blob_case, blob_dataset, make_plan, save, write_dataset
from tests.processes import PATIENCE, Command
from tests.workflows.runs import command, curves, record, train, weights

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return blob_dataset(tmp_path_factory.mktemp("data"), shape=(40, 40, 40), count=3)


@pytest.mark.parametrize(("count", "message"), [(1, "not scored"), (2, "Validation is weak")])
def test_one_or_two_cases_train_and_say_what_validation_is_worth(tmp_path, count, message):
    with pytest.warns(InputWarning, match=message):
        run = train(blob_dataset(tmp_path / "data", count), tmp_path / "run", steps=1)
    assert weights(run.path)


def test_classes_that_are_never_validated_or_never_predicted_are_named(tmp_path, cli):
    cases = [blob_case(seed) for seed in range(6)]
    for _, mask in cases:
        mask[0, 0, :2] = 2
    cases[3][1][-1, -1, -2:] = 3
    outcome = cli(*command(write_dataset(tmp_path / "data", cases), tmp_path / "run", steps=20))
    assert "never validated: 3" in outcome.err
    assert "never predicted these labels: 2" in outcome.err
    assert math.isfinite(record(tmp_path / "run", "validation/scores.json")["mean"]["dice"])
    assert "nan" not in curves(tmp_path / "run", "val_dice")


def test_workers_are_as_many_as_64_mb_of_shared_memory_can_serve(monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=64 << 20))
    with pytest.warns(InputWarning, match="64 MB of shared memory"):
        counts = [count_workers(None, make_plan(patch_voxels=[side] * 3), "cuda", 16) for side in (16, 64, 128)]
    assert counts == [12, 3, 0]


def test_without_room_for_workers_a_run_trains_alone(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.warns(InputWarning, match="--shm-size"):
        assert train(dataset, tmp_path, overrides={"training.workers": 4}).steps == 6


def kill_workers():
    RandPatch.__call__ = lambda *_: os.kill(os.getpid(), signal.SIGKILL)


def test_a_worker_that_dies_ends_the_run_with_the_cause(dataset, tmp_path):
    outcome = Command(*command(dataset, tmp_path, overrides={"training.workers": 1}), before=kill_workers).wait()
    assert (outcome.code, "error: A loader worker died" in outcome.err) == (1, True), outcome.err


def take_two_of_64_cores():
    os.environ["SLURM_CPUS_PER_TASK"] = "2"
    os.sched_getaffinity = lambda _: set(range(64))
    torch.set_num_threads(64)
    original = SegmentationModule.training_step

    def training_step(module, *arguments):
        print("threads and workers:", torch.get_num_threads() + module.trainer.train_dataloader.num_workers)
        return original(module, *arguments)

    SegmentationModule.training_step = training_step


@pytest.mark.parametrize("workers", [0, 1])
def test_a_job_keeps_to_the_cores_that_it_is_allowed(dataset, tmp_path, workers):
    arguments = command(dataset, tmp_path, steps=1, overrides={"training.workers": workers})
    assert "threads and workers: 2\n" in Command(*arguments, before=take_two_of_64_cores).wait().out
    assert count_workers(None, make_plan(), "cuda", cores=2) == 1


def test_runs_share_a_cold_cache_and_mend_what_is_damaged_or_stale(tmp_path):
    dataset, cache = blob_dataset(tmp_path / "data", 4), tmp_path / "cache"

    def start(name):
        return Command(*command(dataset, tmp_path / name, "--cache", cache, "--fold", "all"))

    assert [job.wait().code for job in [start("a"), start("b")]] == [0, 0]
    for file in cache.glob("*/image.npy"):
        file.write_bytes(file.read_bytes()[:-400] + bytes(400))
    assert start("mended").wait().code == 0
    assert weights(tmp_path / "a") == weights(tmp_path / "b") == weights(tmp_path / "mended")
    for seed in range(4):
        save(dataset / f"images/case{seed:02}.nii.gz", np.sqrt(blob_case(seed)[0]))
    assert start("edited").wait().code == 0
    assert weights(tmp_path / "edited") != weights(tmp_path / "a")


@pytest.mark.slow
def test_a_script_without_a_main_guard_runs_once_where_processes_are_spawned(dataset, tmp_path):
    (tmp_path / "script.py").write_text(
        "import multiprocessing, sys, segattn\n"
        "multiprocessing.set_start_method('spawn', force=True)\n"
        "print('started')\n"
        "segattn.train(*sys.argv[1:], steps=2, overrides={'training.workers': 1})\n"
    )
    script = [sys.executable, tmp_path / "script.py", dataset, tmp_path / "run"]
    assert subprocess.check_output(script, text=True, timeout=PATIENCE) == "started\n"
    assert weights(tmp_path / "run")


@pytest.mark.parametrize("platform", ["win32", "darwin"])
def test_without_fork_there_are_no_workers_unless_asked_for(monkeypatch, platform):
    monkeypatch.setattr("sys.platform", platform)
    assert [count_workers(given, make_plan(), "cuda", 16) for given in (None, 3)] == [0, 3]


@pytest.fixture
def plan_on_a_gpu(dataset, monkeypatch):
    """Plans for a device whose trial step is `step(shape)`."""

    def plan(step, overrides):
        monkeypatch.setattr(planner, "choose_device", lambda name: torch.device("mps" if name == "auto" else name))
        monkeypatch.setattr(planner, "usable_memory", lambda _: math.inf)
        monkeypatch.setattr(planner, "step_seconds", lambda _network, _targets, shape, *__: step(shape))
        settings = load_settings(None, overrides, steps=10_000)
        return planner.plan_for_device(load_dataset(dataset, settings).fingerprint, settings)

    return plan


def test_a_device_that_lacks_an_operator_gives_way_to_the_cpu_unless_it_was_named(plan_on_a_gpu):
    def step(_):
        raise NotImplementedError("The operator 'aten::max_pool3d' is not implemented for the MPS device. Vote.")

    with pytest.warns(InputWarning, match=r"max_pool3d.*The CPU is used instead"):
        assert plan_on_a_gpu(step, {})[0].device == "cpu"
    with pytest.raises(InputError, match="--device cpu"):
        plan_on_a_gpu(step, {"device": "mps"})


def test_a_step_that_does_not_fit_shrinks_the_plan_unless_the_user_fixed_it(plan_on_a_gpu):
    def step(shape):
        if math.prod(shape) > 60_000:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    with pytest.warns(InputWarning, match="The plan shrinks"):
        _, plan = plan_on_a_gpu(step, {})
    assert 20_000 < plan.batch_size * math.prod(plan.patch_voxels) <= 60_000
    with pytest.raises(InputError, match=r"lower plan\.patch_voxels"):
        plan_on_a_gpu(step, {"plan.patch_voxels": [40, 40, 40]})


def test_running_out_of_memory_in_a_run_ends_with_advice(dataset, tmp_path, cli, monkeypatch):
    def training_step(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(SegmentationModule, "training_step", training_step)
    outcome = cli(*command(dataset, tmp_path))
    assert (outcome.code, "ran out of memory. Free the device" in outcome.err) == (1, True)
