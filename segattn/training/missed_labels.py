"""A term of the loss for the labels that the network keeps missing.

Cross-entropy soon teaches a network that a tiny label is nowhere, and Dice has no gradient at a probability of 0. So
such a label would stay at 0. This term is the mean cross-entropy over a label's own voxels, however few they are. It
fades as the label's Dice rises, and so leaves the outlines to Dice.
"""

from collections.abc import Callable

import torch
from torch import Tensor

# Each label's Dice is taken over about the last 30 steps.
_MEMORY = 0.97
# A label with a Dice of 0.5 gets a sixteenth of the weight.
_FADING_POWER = 4


class MissedLabels:
    """Weighs each label by how far its soft Dice in the recent steps falls short of 1.

    Args:
        weight: The weight of the whole term in the loss.
        reduce: Averages a tensor over the processes, so that all of them remember the same.
    """

    def __init__(self, weight: float, reduce: Callable[[Tensor], Tensor] = lambda sums: sums) -> None:
        self._weight, self._reduce = weight, reduce
        self._recent = torch.zeros(())

    def __call__(self, entropy: Tensor, probabilities: Tensor, masks: Tensor) -> Tensor:
        """The term for one batch. `probabilities` and `masks` are (N, K, *S), and `entropy` is (N, 1 or K, *S)."""
        predicted, voxels = probabilities.detach(), _per_label(masks)
        sums = torch.stack([2 * _per_label(predicted * masks), _per_label(predicted) + voxels])
        self._recent = _MEMORY * self._recent.to(masks.device, non_blocking=masks.is_cuda) + self._reduce(sums)
        overlap, total = self._recent
        missed = 1 - overlap / total.clamp(min=1)
        terms = missed**_FADING_POWER * _per_label(masks * entropy) / voxels.clamp(min=1)
        return self._weight * terms.sum() / voxels.count_nonzero().clamp(min=1)

    def state_dict(self) -> dict[str, Tensor]:
        return {"recent": self._recent}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._recent = state["recent"]


def _per_label(values: Tensor) -> Tensor:
    return values.flatten(2).sum((0, 2))
