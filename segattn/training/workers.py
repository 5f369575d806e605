"""Loader workers: how many to start, and what they do on a signal."""

import math
import shutil
import signal
import sys

from segattn.config import Plan
from segattn.errors import warn

_MAX_WORKERS = 12
# Each worker keeps two batches ready in shared memory, and a third may be on its way.
_BATCHES_IN_FLIGHT = 3
_GRACE_SECONDS = 60


def count_workers(given: int | None, plan: Plan, device_type: str, cores: int, processes: int = 1) -> int:
    """The number of loader workers, lowered if their batches do not fit in shared memory.

    By default there are none on a CPU, where they would compete with the network. There are none outside Linux
    either: without `fork`, each would run the user's script again unless it has a main guard.
    """
    if sys.platform != "linux":
        return given or 0
    default = 0 if device_type == "cpu" else min(cores - 1, _MAX_WORKERS)
    wanted = default if given is None else given
    if not wanted:
        return 0
    voxel_bytes = 4 * len(plan.normalization) + max(8, plan.label_map.targets.channels) + 1
    batch_bytes = plan.batch_size * math.prod(plan.patch_voxels) * voxel_bytes
    free = shutil.disk_usage("/dev/shm").free
    fitting = free // (batch_bytes * _BATCHES_IN_FLIGHT * processes)
    if fitting < wanted:
        warn(
            f"{free >> 20} MB of shared memory hold the batches of {fitting} loader workers, and not of {wanted}.",
            "For more speed, give the container more, as with --shm-size.",
        )
    return min(wanted, fitting)


def delay_signals(_: int) -> None:
    """Keep a worker alive for a while after a signal to the whole job, so that the step can end and be saved."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: signal.alarm(_GRACE_SECONDS))
