"""The Dice that a model expects of its own mask, gathered plane by plane as a prediction streams."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from segattn.volumes.targets import Targets

# The CPU sums planes in batches of about this many values, since small ones would cost more in calls than in sums.
_BATCH_VALUES = 1 << 18
# A smaller probability counts as 0. Over a large background, such traces would outweigh a small label.
_TRACE = 0.05


class Confidence:
    """If the probabilities p of a label are true, its mask M has a Dice of about 2 Σ_M p / (|M| + Σ p).

    The sums run over a regular sample, which is thinner the more classes there are, so that they cost the same for any
    model. They stay on the planes' device until the end.
    """

    def __init__(self, targets: Targets, *, logits: bool = False) -> None:
        self._regions, self._logits = targets.regions, logits
        self._step = targets.channels
        self._samples: list[Tensor] = []
        self._sums = torch.zeros(())

    def watching(self, planes: Iterator[list[Tensor]]) -> Iterator[list[Tensor]]:
        """Pass on the results of `Covering.planes`, whose first is (y, x, channels) of probabilities or `logits`."""
        for z, outputs in enumerate(planes):
            # The sample moves on by a voxel in each plane, so that it leaves no column of the scan out.
            self._samples.append(outputs[0].flatten(0, 1)[z % self._step :: self._step])
            if not outputs[0].is_cpu or len(self._samples) * outputs[0].numel() > _BATCH_VALUES:
                self._add_samples()
            yield outputs

    def expected_dice(self) -> np.ndarray:
        """For each label; NaN for one of which the model saw no trace."""
        self._add_samples()
        agreeing, total = self._sums.cpu().numpy()[:, 0 if self._regions else 1 :]
        return np.divide(2 * agreeing, total, out=np.full(len(total), np.nan), where=total > 0)

    def _add_samples(self) -> None:
        if not self._samples:
            return
        scores = torch.cat([sample.T for sample in self._samples], 1).float()  # (channels, voxels)
        self._samples.clear()
        if self._logits:
            scores = scores.sigmoid_() if self._regions else scores.softmax(0)
        total = torch.threshold_(scores, _TRACE, 0).sum(1)
        agreeing = torch.threshold_(scores, 0.5, 0).sum(1)
        self._sums = self._sums + torch.stack([agreeing, total + scores.ceil_().sum(1)])
