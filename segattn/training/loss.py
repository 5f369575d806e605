"""Dice plus cross-entropy, in fp32, for classes or regions, without ignored voxels and labels that were not drawn."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from monai.losses import DiceLoss
from torch import Tensor

from segattn.training.missed_labels import MissedLabels
from segattn.volumes.targets import Targets

# The loss at one scale, with the arguments of `segmentation_loss`.
ScaleLoss = Callable[..., Tensor]

# Dice is taken over the whole batch, since a single patch often lacks a class.
_dice = DiceLoss(batch=True, reduction="none")
# This keeps a logarithm finite.
_LEAST_PROBABILITY = 1e-30


def foreground_masks(label: Tensor, targets: Targets) -> Tensor:
    """One mask (N, K, *S) for each class but the background, or for each region."""
    if targets.regions:
        return label.bool()
    classes = torch.arange(1, targets.channels, device=label.device)
    return label == classes.view(1, -1, *[1] * (label.ndim - 2))


def per_label(drawn: Tensor, masks: Tensor) -> Tensor:
    """Booleans (N, K) in a shape that goes with masks (N, K, *S)."""
    return drawn.bool().view(*drawn.shape, *[1] * (masks.ndim - 2))


def segmentation_loss(
    logits: Tensor,
    label: Tensor,
    targets: Targets,
    valid: Tensor | None = None,
    missed: MissedLabels | None = None,
    drawn: Tensor | None = None,
) -> Tensor:
    """The loss of logits (N, C, *S) against class indices (N, 1, *S) or region masks (N, C, *S).

    `valid` (N, 1, *S) says which voxels count, and `drawn` (N, K) which of each sample's labels do.
    """
    logits = logits.float().contiguous()
    masks = foreground_masks(label, targets).float()
    drawn = None if drawn is None else per_label(drawn, masks)
    if targets.regions:
        probabilities = logits.sigmoid()
        entropy = F.binary_cross_entropy_with_logits(logits, masks, reduction="none")
        if drawn is not None:
            entropy = entropy * drawn
    else:
        log_probabilities = logits.log_softmax(1)
        probabilities = log_probabilities[:, 1:].exp()
        entropy = -log_probabilities.gather(1, label.long())
        if drawn is not None:
            is_drawn = (masks * drawn).sum(1, keepdim=True) > 0
            entropy = entropy.where(is_drawn, _marginal_entropy(log_probabilities[:, :1], probabilities * ~drawn))
    if valid is None:
        mean_entropy = entropy.mean()
    else:
        probabilities, masks = probabilities * valid, masks * valid
        mean_entropy = (entropy.mean(1, keepdim=True) * valid).sum() / valid.sum().clamp(min=1)
    if drawn is None:
        dice = _dice(probabilities, masks).mean()
    else:
        probabilities, masks = probabilities * drawn, masks * drawn
        # A label that is drawn in no sample of the batch has a loss of 0.
        dice = _dice(probabilities, masks).sum() / drawn.any(0).sum().clamp(min=1)
    loss = dice + mean_entropy
    return loss + missed(entropy, probabilities, masks) if missed else loss


def _marginal_entropy(log_background: Tensor, not_drawn: Tensor) -> Tensor:
    """The cross-entropy of one merged class: the background, and the probabilities of the classes `not_drawn`."""
    others = not_drawn.sum(1, keepdim=True).clamp(min=_LEAST_PROBABILITY)
    return -torch.logaddexp(log_background, others.log())


def supervised_loss(
    scales: list[Tensor],
    label: Tensor,
    targets: Targets,
    valid: Tensor | None = None,
    missed: MissedLabels | None = None,
    drawn: Tensor | None = None,
    loss: ScaleLoss = segmentation_loss,
) -> Tensor:
    """Deep supervision: the mean of the loss at each scale, finest first, with weights that halve at each scale.

    Only the finest scale has the term for `missed` labels, since the smallest ones vanish from the others.
    """
    weights = [0.5**level for level in range(len(scales))]
    losses = []
    for weight, logits in zip(weights, scales, strict=True):
        counted = None if valid is None else _shrink_to(logits, valid)
        losses.append(weight * loss(logits, _shrink_to(logits, label), targets, counted, missed, drawn))
        missed = None
    return torch.stack(losses).sum() / sum(weights)


def _shrink_to(logits: Tensor, mask: Tensor) -> Tensor:
    size = logits.shape[2:]
    return mask if mask.shape[2:] == size else F.interpolate(mask.float(), size, mode="nearest-exact")
