"""The manual's Slurm scripts, on a cluster of two nodes with two cores each."""

import csv
import re

import pytest

import segattn
from tests.builders import blob_case, random_model, save
from tests.cluster.manual import BRIEF, ENDLESS, script
from tests.cluster.nodes import wait_until
from tests.cluster.slurm import Slurm
from tests.workflows.runs import curves, record, weights

ONE_CORE = {"--gpus-per-node=2 --cpus-per-task=8": "--cpus-per-task=1"}
SCANS = 300


@pytest.fixture
def slurm(nodes):
    return Slurm(nodes)


def outcomes(slurm):
    """The state of each job, and how often it was requeued."""
    return sorted((job["JobState"], int(job["Restarts"])) for job in slurm.jobs())


def test_an_array_pauses_and_requeues_itself_until_the_cross_validation_is_finished(slurm, folder):
    changes = BRIEF | ONE_CORE | {"--folds 5": "--folds 3"}
    run = folder / "scratch/liver"
    slurm.submit(script("Training", changes | {"--array=0-4": "--array=0-1"}))
    slurm.wait()
    assert outcomes(slurm) == [("COMPLETED", 1), ("COMPLETED", 1)]
    assert segattn.status(run).state == "paused"

    # One task at a time. When the last one requeues itself, the one of the finished fold must stay as it is.
    slurm.submit(script("Training", changes | {"--array=0-4": "--array=1-2%1"}))
    slurm.wait()
    assert outcomes(slurm) == [("COMPLETED", 0), *[("COMPLETED", 1)] * 3]
    assert segattn.status(run).state == "finished"
    assert curves(run, "step") == ["1", "2"] * 3
    assert len(weights(run)) == 3
    assert len(record(run, "validation/scores.json")["cases"]) == 6


def test_the_time_limit_requeues_a_job_on_two_nodes_but_scancel_and_a_failure_do_not(slurm, nodes, folder):
    shape = {"--array=0-4": "--array=0", "--nodes=1 --ntasks-per-node=2": "--nodes=2 --ntasks-per-node=1"}
    text = script("Training", ENDLESS | ONE_CORE | shape)
    run, log = folder / "scratch/liver", folder / "slurm-1_0.out"
    job = slurm.submit(text)
    wait_until(lambda: any(run.rglob("step-*.ckpt")))

    # With so little time left, Slurm sends the script's --signal.
    nodes[0].run("scontrol", "update", f"JobId={job}", "TimeLimit=5")
    wait_until(lambda: outcomes(slurm)[0] != ("RUNNING", 0))
    nodes[0].run("scontrol", "update", f"JobId={job}", "TimeLimit=240")
    saved = int(re.search(r"paused, with (\d+) steps saved. A signal", log.read_text())[1])
    wait_until(lambda: segattn.status(run).steps > saved)
    assert f"goes on from step {saved}," in log.read_text()

    nodes[0].run("scancel", job)
    slurm.wait()
    assert outcomes(slurm) == [("CANCELLED", 1)]
    assert segattn.status(run, fold=0).state == "paused"

    (folder / "data").rename(folder / "moved")
    slurm.submit(text)
    slurm.wait()
    assert outcomes(slurm) == [("CANCELLED", 1), ("FAILED", 0)]


def test_an_array_divides_the_scans(slurm, folder):
    random_model().save(folder / "scratch/liver/model")
    for number in range(SCANS):
        save(folder / f"data/new_scans/{number}.nii.gz", blob_case(number)[0])
    smaller = {"--array=0-7": "--array=0-2", "--gpus-per-node=1 --cpus-per-task=8": "--cpus-per-task=1"}
    slurm.submit(script("Prediction", smaller))
    slurm.wait()
    assert outcomes(slurm) == [("COMPLETED", 0)] * 3
    shares = re.findall(r"(\d+) written", "".join(log.read_text() for log in folder.glob("slurm-*.out")))
    assert len(shares) > 1 and sum(map(int, shares)) == SCANS
    table = csv.DictReader((folder / "scratch/masks/volumes.csv").read_text().splitlines())
    assert len({row["case"] for row in table}) == len(list(folder.glob("scratch/masks/*.nii.gz"))) == SCANS
