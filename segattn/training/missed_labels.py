"""A term of the loss for the labels that the network keeps missing.

Cross-entropy soon teaches a network that a tiny label is nowhere, and Dice has no gradient at a probability of 0. So
such a label would stay at 0. This term is the mean cross-entropy over a label's own voxels, however few they are. It
fades as the network finds them, and so leaves the outlines to Dice.
"""

from collections.abc import Callable

import torch
from torch import Tensor

# What has been found is remembered for about 30 steps.
_MEMORY = 0.97
# A label that is half found gets a sixteenth of the weight.
_FADING_POWER = 4


class MissedLabels:
    """Weighs each label by the share of its voxels that the recent steps have missed.

    Args:
        weight: The weight of the whole term in the loss.
        reduce: Averages a tensor over the processes, so that all of them remember the same.
    """

    def __init__(self, weight: float, reduce: Callable[[Tensor], Tensor] = lambda sums: sums) -> None:
        self._weight, self._reduce = weight, reduce
        self._recent = torch.zeros(())

    def __call__(self, entropy: Tensor, masks: Tensor) -> Tensor:
        """The term for one batch, from each voxel's cross-entropy (N, 1 or K, *S) and each label's mask (N, K, *S)."""
        voxels, found = _per_label(masks), _per_label(masks * torch.exp(-entropy.detach()))
        self._recent = _MEMORY * self._recent.to(masks.device) + self._reduce(torch.stack([found, voxels]))
        recently_found, recent_voxels = self._recent
        missed = 1 - recently_found / recent_voxels.clamp(min=1)
        terms = missed**_FADING_POWER * _per_label(masks * entropy) / voxels.clamp(min=1)
        return self._weight * terms.sum() / voxels.count_nonzero().clamp(min=1)

    def state_dict(self) -> dict[str, Tensor]:
        return {"recent": self._recent}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._recent = state["recent"]


def _per_label(values: Tensor) -> Tensor:
    return values.flatten(2).sum((0, 2))
