"""Catching a loss that is not finite, without making the host wait for a GPU in each step."""

import math

import torch
from torch import Tensor

from segattn.errors import TrainingError

_STEPS_BETWEEN_CHECKS = 50


class LossWatch:
    """Keeps the losses on their device, and reads them together. Call `check` before any weights are saved.

    Attributes:
        latest: The last loss that was read.
    """

    def __init__(self) -> None:
        self.latest = math.nan
        self._unread: list[Tensor] = []

    def add(self, loss: Tensor) -> None:
        """Note a step's loss. The first is checked at once, and so is every one on a CPU, where that is free."""
        self._unread.append(loss)
        if loss.is_cpu or math.isnan(self.latest) or len(self._unread) >= _STEPS_BETWEEN_CHECKS:
            self.check()

    def check(self) -> None:
        """Raise `TrainingError` unless every loss so far was finite."""
        if not self._unread:
            return
        for loss in torch.stack(self._unread).tolist():
            if not math.isfinite(loss):
                raise TrainingError(
                    f"The loss is {loss}, so training has stopped. "
                    "Go on with training.precision=fp32, or start again with a lower training.learning_rate."
                )
            self.latest = loss
        self._unread.clear()
