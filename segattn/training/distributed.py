"""The processes of one run. Lightning launches and connects them, and the main one shares its decisions here."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning_fabric.strategies import DDPStrategy

from segattn.errors import InputError, TrainingError
from segattn.runtime.cores import allowed_cores
from segattn.training.checkpoints import RESUME_ADVICE

T = TypeVar("T")

# This variable names the file through which processes meet. It is set only if segattn has started them itself.
_STORE = "SEGATTN_STORE"
# The other processes wait this long while the main one prepares or validates.
_TIMEOUT = timedelta(days=2)
PROCESS_GONE = "Another process of this run has gone."


class Processes:
    """The processes that train together: one for each device of each node.

    Attributes:
        devices: The number of processes on each node.
        nodes: The number of machines.
        size: The number of processes in all.
        rank: The number of this process. The main one, 0, plans, validates and writes.
        cores: The number of cores that this process may use.
        shared_error: The last error that `on_main` has raised in all the processes.
    """

    def __init__(self, device: torch.device, devices: int | None = None, nodes: int | None = None) -> None:
        torchrun = "RANK" in os.environ and "WORLD_SIZE" in os.environ
        if torchrun:
            world = int(os.environ["WORLD_SIZE"])
            devices = devices or int(os.environ.get("LOCAL_WORLD_SIZE") or world // (nodes or 1))
            nodes = nodes or world // devices
        self.devices, self.nodes = devices or 1, nodes or 1
        self.size = self.devices * self.nodes
        self.rank = 0
        self.cores = allowed_cores()
        self.shared_error: Exception | None = None
        self.environment: ClusterEnvironment = LightningEnvironment()
        if torchrun or self.size > 1:
            self.environment = self._find_environment(torchrun)
        if self.size > 1:
            self._connect(device)

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    @property
    def is_spawned(self) -> bool:
        """Whether segattn started this process. If it fails, Lightning kills the main one before that can say why."""
        return not self.is_main and _STORE in os.environ

    def on_main(self, function: Callable[[], T]) -> T:
        """Call `function` in the main process only, and return its result, or raise its error, in every process."""
        if self.size == 1:
            return function()
        outcome: list[Any] = [None, None]
        if self.is_main:
            try:
                outcome = [function(), None]
            except (InputError, TrainingError, OSError) as error:
                outcome = [None, error]
        self._exchange(dist.broadcast_object_list, outcome, 0)
        result, failure = outcome
        if failure:
            self.shared_error = failure
            raise failure
        return result

    def maximum(self, *values: float) -> list[float]:
        """Each value's maximum over the processes."""
        if self.size == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64)
        self._exchange(dist.all_reduce, tensor, dist.ReduceOp.MAX)
        return tensor.tolist()

    def wait_for_all(self) -> None:
        """Wait here for a slow process. Once training has begun, torch gives up on one after half an hour."""
        self.maximum(0)

    def _exchange(self, collective: Callable[..., Any], *arguments: Any) -> None:
        try:
            collective(*arguments, self._group)
        except RuntimeError as error:
            raise TrainingError(f"{PROCESS_GONE} {RESUME_ADVICE}") from error

    def _find_environment(self, torchrun: bool) -> ClusterEnvironment:
        # Only srun sets SLURM_STEP_NUM_TASKS. SLURM_NTASKS is also set in a batch script that has started no task.
        tasks = int(os.environ.get("WORLD_SIZE" if torchrun else "SLURM_STEP_NUM_TASKS", 1))
        if tasks == 1 and self.nodes == 1 and not torchrun:
            return LightningEnvironment()
        if tasks != self.size:
            raise InputError(
                f"{self.nodes} node(s) of {self.devices} device(s) need {self.size} processes, not {tasks}.",
                "Start one for each device of each node, with torchrun or srun.",
            )
        try:
            environment = TorchElasticEnvironment() if torchrun else SLURMEnvironment(auto_requeue=False)
            environment.validate_settings(self.devices, self.nodes)
        except (RuntimeError, ValueError):
            raise InputError(
                f"The job is not laid out as {self.nodes} node(s) of {self.devices} process(es).",
                "Give Slurm --nodes and --ntasks-per-node, and segattn the same numbers as --nodes and --devices.",
            ) from None
        return environment

    def _connect(self, device: torch.device) -> None:
        present = {"cuda": torch.cuda.device_count(), "mps": 1}.get(device.type, self.devices)
        if self.devices > present or device.type == "mps":
            raise InputError(f"This machine has {present} {device.type} device(s) to train on.", "Lower --devices.")
        if not self.environment.creates_processes_externally:
            _require_a_script()
            os.environ[_STORE] = str(Path(tempfile.mkdtemp(prefix="segattn-")) / "store")
            # The port is not used. Without it, Lightning would bind every interface to look for a free one.
            os.environ.setdefault("MASTER_PORT", "29500")
        if not isinstance(self.environment, SLURMEnvironment):
            self.cores = max(1, self.cores // self.devices)
        strategy = _LoopbackStrategy(cluster_environment=self.environment)
        fabric = Fabric(accelerator=device.type, devices=self.devices, num_nodes=self.nodes, strategy=strategy)
        with _explaining_no_connection():
            fabric.launch()
            self._group = dist.new_group(backend="gloo", timeout=_TIMEOUT)
        self.rank = fabric.global_rank


class _LoopbackStrategy(DDPStrategy):
    """On one machine, processes meet through a file and talk over loopback. Lightning's listen on every interface."""

    def setup_environment(self) -> None:
        if _STORE in os.environ and not dist.is_initialized():
            loopback = "lo" if Path("/sys/class/net/lo").exists() else "lo0"
            for library in ("GLOO", "NCCL"):
                os.environ.setdefault(f"{library}_SOCKET_IFNAME", loopback)
            backend = "nccl" if self.root_device.type == "cuda" else "gloo"
            address = Path(os.environ[_STORE]).as_uri()
            dist.init_process_group(backend, address, rank=self.local_rank, world_size=self.num_processes)
        super().setup_environment()


@contextmanager
def _explaining_no_connection() -> Iterator[None]:
    """Gloo listens at the address of the node's own name, which Debian and Ubuntu set to a loopback address."""
    try:
        yield
    except RuntimeError as error:
        text = str(error).partition("\n")[0].strip()
        if not (isinstance(error, dist.DistError) or "gloo" in text):
            raise
        raise TrainingError(
            "The processes could not connect. On several nodes, set GLOO_SOCKET_IFNAME to the network interface that "
            f"joins them, such as eth0. torch says: {text}"
        ) from error


def _require_a_script() -> None:
    if not hasattr(sys.modules["__main__"], "__file__"):
        raise InputError(
            "Several devices need a command or a script, which is started again for each of them.",
            "Run `segattn train` in a terminal, or leave out `devices`.",
        )
