"""The networks of several folds as one."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from segattn.networks._interface import Network
from segattn.volumes.targets import Targets


class Ensemble(nn.ModuleDict):
    """Networks by name. Like one of them it returns logits: those of the mean of their probabilities.

    With `mean_of_logits` it averages the logits themselves, as nnU-Net does.
    """

    def __init__(self, members: Mapping[int, Network], targets: Targets, *, mean_of_logits: bool = False) -> None:
        super().__init__({f"fold{fold}": network for fold, network in members.items()})
        self._targets, self._mean_of_logits = targets, mean_of_logits

    def forward(self, x: Tensor) -> Tensor:
        logits = torch.stack([member(x).float() for member in self.values()])
        if self._mean_of_logits:
            return logits.mean(0)
        if self._targets.regions:
            return logits.sigmoid().mean(0).logit(eps=1e-7)
        return logits.log_softmax(2).logsumexp(0).log_softmax(1)
