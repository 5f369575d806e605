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
# The box around a rotated patch may have about this many times its voxels.
_BOX_PER_PATCH = 4
# Roughly the bytes of patches that one worker delivers in a second, in the slowest case of benchmarks/loader.py.
_WORKER_BYTES_PER_SECOND = 2.5e8
_GRACE_SECONDS = 60


def count_workers(given: int | None, plan: Plan, device_type: str, cores: int, processes: int = 1) -> int:
    """The number of loader workers, lowered if their batches do not fit in shared memory.

    By default there are none on a CPU, where they would compete with the network. There are none outside Linux
    either: without `fork`, each would run the user's script again unless it has a main guard.
    """
    if sys.platform != "linux":
        return given or 0
    default = 0 if device_type == "cpu" else _usual_count(cores)
    wanted = default if given is None else given
    if not wanted:
        return 0
    voxel_bytes = _BOX_PER_PATCH * cached_voxel_bytes(len(plan.normalization))
    batch_bytes = plan.batch_size * math.prod(plan.patch_voxels) * voxel_bytes
    free = shutil.disk_usage("/dev/shm").free
    fitting = free // (batch_bytes * _BATCHES_IN_FLIGHT * processes)
    if fitting < wanted:
        warn(
            f"{free >> 20} MB of shared memory hold the batches of {fitting} loader workers, and not of {wanted}.",
            "For more speed, give the container more, as with --shm-size.",
        )
    return min(wanted, fitting)


def loader_speed(given: int | None, channels: int, cores: int) -> float:
    """About how many voxels a second the workers bring to a GPU. With none, the main process has to."""
    workers = _usual_count(cores) if given is None else given
    return max(workers, 0.5) * _WORKER_BYTES_PER_SECOND / cached_voxel_bytes(channels)


def cached_voxel_bytes(channels: int) -> int:
    return 2 * channels + 1


def _usual_count(cores: int) -> int:
    return min(cores - 1, _MAX_WORKERS) if sys.platform == "linux" else 0


def delay_signals(_: int) -> None:
    """Keep a worker alive for a while after a signal to the whole job, so that the step can end and be saved."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: signal.alarm(_GRACE_SECONDS))
