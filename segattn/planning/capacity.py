"""What a budget buys on a device, and how large a training step it affords."""

import math
from dataclasses import dataclass

from segattn.config import Plan

# More work buys both more steps and larger ones. The voxels of a step grow as a power of the work, from what is
# best for minutes on a CPU (2 × 32³ voxels) to nnU-Net's 250,000 steps of 2 × 128³.
SHORT_RUN_WORK = 2**26
_SHORT_RUN_STEP_VOXELS = 2 * 32**3
_STEP_POWER = 0.39
_MIN_STEP_VOXELS = 2 * 24**3
# After a plan has run out of memory, the next may take this share of what it was expected to need.
_RETRY_SHARE = 0.6
# The cases may take this share of a device's memory. Other jobs may be using it too.
CASES_SHARE = 1 / 3


@dataclass(frozen=True)
class Capacity:
    """What a budget buys on a device.

    Attributes:
        work: The voxels that a network of first width 16 could train on.
        memory: The bytes that a step may take.
    """

    work: float
    memory: float = math.inf

    @property
    def rounded_work(self) -> float:
        """The work to the nearest power of two, so that noise in a measured speed seldom changes a plan."""
        return 2.0 ** round(math.log2(max(self.work, 1)))

    def step_voxels(self, dim: int, outputs: int) -> tuple[float, str]:
        """The voxels that a batch may hold, and whether the "budget" or the "memory" sets that limit."""
        by_budget = _SHORT_RUN_STEP_VOXELS * (self.rounded_work / SHORT_RUN_WORK) ** _STEP_POWER
        by_memory = self.memory / _voxel_bytes(dim, outputs)
        return min((max(_MIN_STEP_VOXELS, by_budget), "budget"), (by_memory, "memory"))

    def below(self, plan: Plan) -> "Capacity":
        """The capacity of a device on which this plan has run out of memory."""
        return Capacity(self.work, _RETRY_SHARE * _step_bytes(plan))

    def room_for_cases(self, plan: Plan) -> float:
        """The bytes of training cases that may stay on the device."""
        return min(CASES_SHARE * self.memory, self.memory - _step_bytes(plan))


def _step_bytes(plan: Plan) -> int:
    voxels = plan.batch_size * math.prod(plan.patch_voxels)
    return voxels * _voxel_bytes(plan.dim, plan.label_map.targets.channels)


def _voxel_bytes(dim: int, outputs: int) -> int:
    """The memory that one voxel of a step takes, at the greatest widths and in half precision."""
    return (3300 if dim == 2 else 2200) + 24 * outputs
