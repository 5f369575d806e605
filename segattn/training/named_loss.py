"""The loss that the settings name, applied so that ignored voxels and labels that were not drawn do not count.

A plug-in knows nothing of those. So before it sees the logits, they are made to agree there with the target, and to
carry no gradient.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from segattn.config.settings import DEFAULT_LOSS
from segattn.errors import InputError
from segattn.runtime.registry import Plugin
from segattn.training.loss import ScaleLoss, foreground_masks, per_label, segmentation_loss
from segattn.training.losses import LOSSES
from segattn.training.losses._monai_checks import require_suited, takes_class_indices
from segattn.training.missed_labels import MissedLabels
from segattn.volumes.targets import Targets

# A logit that leaves no doubt, and whose exponential still fits in float32.
_CERTAIN = 20.0


def named_loss(name: str, options: Mapping[str, Any]) -> ScaleLoss:
    bound = {regions: LOSSES.bound(name, options, regions=regions) for regions in (False, True)}
    # The default leaves out by itself what does not count, with less work.
    return segmentation_loss if LOSSES.spelled(name) == DEFAULT_LOSS else _PluginLoss(name, LOSSES.get(name), bound)


@dataclass
class _PluginLoss:
    name: str
    plugin: Plugin
    by_regions: Mapping[bool, Plugin]

    def __call__(
        self,
        logits: Tensor,
        label: Tensor,
        targets: Targets,
        valid: Tensor | None = None,
        missed: MissedLabels | None = None,
        drawn: Tensor | None = None,
    ) -> Tensor:
        logits, target = _as_they_count(logits.float().contiguous(), label, targets, valid, drawn)
        require_suited(self.name, self.plugin, targets.regions)
        if isinstance(self.plugin, nn.Module):
            self.plugin.to(logits.device)
        truth = target.argmax(1, keepdim=True) if takes_class_indices(self.plugin) else target
        with torch.autocast(logits.device.type, enabled=False):
            loss = self.by_regions[targets.regions](logits, truth)
        if not isinstance(loss, Tensor) or loss.numel() != 1 or loss.requires_grad != logits.requires_grad:
            found = f"a tensor of shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else repr(loss)
            remedy = "Return one number, as a tensor that has a gradient with respect to the logits."
            raise InputError(f"The loss {self.name!r} returns {found}.", remedy)
        return loss.reshape(()) + (_missed_term(missed, logits, target, targets) if missed else 0)


def _as_they_count(
    logits: Tensor, label: Tensor, targets: Targets, valid: Tensor | None, drawn: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The logits, and the target with a mask for each of their channels."""
    masks = foreground_masks(label, targets)
    if valid is not None:
        masks = masks & valid.bool()
    if drawn is not None:
        drawn = per_label(drawn, masks)
        masks = masks & drawn
        logits = logits.where(drawn, -_CERTAIN) if targets.regions else _merged_with_background(logits, drawn)
    target = masks if targets.regions else torch.cat([~masks.any(1, keepdim=True), masks], 1)
    if valid is not None:
        logits = logits.where(valid.bool(), _CERTAIN * (2 * target.float() - 1))
    return logits, target.float()


def _merged_with_background(logits: Tensor, drawn: Tensor) -> Tensor:
    """Give the background the probability of the classes that were not drawn."""
    logits = logits.log_softmax(1)
    background, classes = logits[:, :1], logits[:, 1:]
    merged = torch.cat([background, classes.masked_fill(drawn, -torch.inf)], 1).logsumexp(1, keepdim=True)
    return torch.cat([merged, classes.where(drawn, -2 * _CERTAIN)], 1)


def _missed_term(missed: MissedLabels, logits: Tensor, target: Tensor, targets: Targets) -> Tensor:
    if targets.regions:
        return missed(-F.logsigmoid(logits), logits.sigmoid(), target)
    log_probabilities = logits.log_softmax(1)[:, 1:]
    return missed(-log_probabilities, log_probabilities.exp(), target[:, 1:])
