"""The trials are not named `test_*`, so pytest runs them only when `make cluster-check` names them."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

from tests.builders import blob_dataset
from tests.cluster.nodes import two_nodes


@pytest.fixture
def folder():
    """What the nodes share. It lies outside pytest's folders, whose paths can be too long for a socket."""
    with tempfile.TemporaryDirectory(prefix="segattn-cluster-") as name:
        blob_dataset(Path(name, "data/liver"))
        yield Path(name)
        # pytest shows these if the trial has failed.
        for log in sorted([*Path(name).glob("*.log"), *Path(name).glob("*.out")]):
            print(f"--- {log.name}\n{log.read_text()}")


@pytest.fixture
def nodes(folder):
    # On a real cluster, the caller's own job must not reach into the trial.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("SLURM", "SBATCH", "SRUN"))}
    own = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin",
        "SLURM_CONF": str(folder / "slurm.conf"),
        "TMPDIR": str(folder),
        "OMP_NUM_THREADS": "1",
        "CUDA_VISIBLE_DEVICES": "",
    }
    with two_nodes(folder, inherited | own) as nodes:
        yield nodes
