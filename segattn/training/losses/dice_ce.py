"""The default loss."""

from torch import Tensor

from segattn.training.loss import segmentation_loss
from segattn.volumes.targets import Targets


def dice_ce(logits: Tensor, target: Tensor, *, regions: bool) -> Tensor:
    """Dice over the whole batch, plus cross-entropy."""
    label = target if regions else target.argmax(1, keepdim=True)
    return segmentation_loss(logits, label, Targets(logits.shape[1], regions))
