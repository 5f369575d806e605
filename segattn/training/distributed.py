"""The processes of one run. Lightning launches and connects them; here they agree on what the first one decides."""

import os
import tempfile
from collections.abc import Callable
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

T = TypeVar("T")

# Set only where segattn has started the processes itself, on one machine.
_STORE = "SEGATTN_STORE"
# The others wait this long while the first process prepares or validates.
_PATIENCE = timedelta(days=2)
GONE = "Another process of this run has gone."


class Processes:
    """One process, or one for each device of each node.

    Attributes:
        devices: The processes on each node.
        rank: This one's number. The first, 0, plans, validates and writes.
        cores: The cores that this one may use.
        shared_error: What `decide` has last raised in all of them.
    """

    def __init__(self, device: torch.device, devices: int | None = None, nodes: int | None = None) -> None:
        torchrun = "RANK" in os.environ and "WORLD_SIZE" in os.environ
        if torchrun:
            world = int(os.environ["WORLD_SIZE"])
            devices = devices or int(os.environ.get("LOCAL_WORLD_SIZE") or world // (nodes or 1))
            nodes = nodes or world // devices
        self.devices, self.nodes, self.rank = devices or 1, nodes or 1, 0
        self.size, self.cores = self.devices * self.nodes, allowed_cores()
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
        """Whether segattn started this process. Its failure would make Lightning kill the first one unheard."""
        return not self.is_main and _STORE in os.environ

    def on_main(self, function: Callable[[], T]) -> T:
        """What `function` returns or raises in the first process, in all of them."""
        if self.size == 1:
            return function()
        outcome: list[Any] = [None, None]
        if self.is_main:
            try:
                outcome[0] = function()
            except (InputError, TrainingError, OSError) as error:
                outcome[1] = error
        self._exchange(dist.broadcast_object_list, outcome, 0)
        if outcome[1]:
            self.shared_error = outcome[1]
            raise outcome[1]
        return outcome[0]

    def maximum(self, *values: float) -> list[float]:
        """Each value's maximum over the processes."""
        if self.size == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64)
        self._exchange(dist.all_reduce, tensor, dist.ReduceOp.MAX)
        return tensor.tolist()

    def _exchange(self, collective: Callable[..., Any], *arguments: Any) -> None:
        try:
            collective(*arguments, self._group)
        except RuntimeError as error:
            raise TrainingError(f"{GONE} --resume goes on from the last checkpoint.") from error

    def _find_environment(self, torchrun: bool) -> ClusterEnvironment:
        # Only srun sets this one. SLURM_NTASKS is also there in a batch script that has started nothing.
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
            # Unused, but without one Lightning would bind a port on every interface to find a free one.
            os.environ.setdefault("MASTER_PORT", "29500")
        if not isinstance(self.environment, SLURMEnvironment):
            self.cores = max(1, self.cores // self.devices)
        strategy = _Strategy(cluster_environment=self.environment)
        fabric = Fabric(accelerator=device.type, devices=self.devices, num_nodes=self.nodes, strategy=strategy)
        fabric.launch()
        self.rank = fabric.global_rank
        self._group = dist.new_group(backend="gloo", timeout=_PATIENCE)


class _Strategy(DDPStrategy):
    """On one machine the processes meet through a file and talk over loopback; the default listens everywhere."""

    def setup_environment(self) -> None:
        if _STORE in os.environ and not dist.is_initialized():
            loopback = "lo" if Path("/sys/class/net/lo").exists() else "lo0"
            for library in ("GLOO", "NCCL"):
                os.environ.setdefault(f"{library}_SOCKET_IFNAME", loopback)
            backend = "nccl" if self.root_device.type == "cuda" else "gloo"
            address = Path(os.environ[_STORE]).as_uri()
            dist.init_process_group(backend, address, rank=self.local_rank, world_size=self.num_processes)
        super().setup_environment()


def _require_a_script() -> None:
    import __main__

    if not hasattr(__main__, "__file__"):
        raise InputError(
            "Several devices need a command or a script, which is started again for each of them.",
            "Run `segattn train` in a terminal, or leave out `devices`.",
        )
