"""Dice plus cross-entropy, in fp32, for classes or regions, with ignored voxels left out."""

import torch
import torch.nn.functional as F
from monai.losses import DiceLoss
from torch import Tensor

# Over the whole batch, since a patch often lacks a class.
_dice = DiceLoss(batch=True)


def is_regions(logits: Tensor, label: Tensor) -> bool:
    """Whether there is a mask for each logit, as opposed to one map of class indices."""
    return label.shape[1] == logits.shape[1]


def foreground_masks(logits: Tensor, label: Tensor) -> Tensor:
    """One mask (N, K, *S) for each class but the background, or for each region."""
    if is_regions(logits, label):
        return label.bool()
    classes = torch.arange(1, logits.shape[1], device=label.device)
    return label == classes.view(1, -1, *[1] * (label.ndim - 2))


def segmentation_loss(logits: Tensor, label: Tensor, valid: Tensor | None = None) -> Tensor:
    """The loss of logits (N, K, *S) against class indices (N, 1, *S) or region masks (N, K, *S)."""
    logits = logits.float().contiguous()
    masks = foreground_masks(logits, label).float()
    if is_regions(logits, label):
        probabilities = logits.sigmoid()
        entropy = F.binary_cross_entropy_with_logits(logits, masks, reduction="none").mean(1, keepdim=True)
    else:
        log_probabilities = logits.log_softmax(1)
        probabilities, entropy = log_probabilities[:, 1:].exp(), -log_probabilities.gather(1, label.long())
    if valid is None:
        return _dice(probabilities, masks) + entropy.mean()
    return _dice(probabilities * valid, masks * valid) + (entropy * valid).sum() / valid.sum().clamp(min=1)


def supervised_loss(scales: list[Tensor], label: Tensor, valid: Tensor | None = None) -> Tensor:
    """The weighted mean of the loss at each scale, finest first, with weights that halve."""

    def at_scale(target: Tensor, logits: Tensor) -> Tensor:
        same = target.shape[2:] == logits.shape[2:]
        return target if same else F.interpolate(target.float(), logits.shape[2:], mode="nearest-exact")

    weights = [0.5**level for level in range(len(scales))]
    losses = [
        weight * segmentation_loss(logits, at_scale(label, logits), None if valid is None else at_scale(valid, logits))
        for weight, logits in zip(weights, scales, strict=True)
    ]
    return torch.stack(losses).sum() / sum(weights)
