"""MONAI's focal loss, from Lin et al., "Focal loss for dense object detection", arXiv:1708.02002."""

from typing import Annotated

from monai.losses import FocalLoss
from pydantic import Field
from torch import Tensor


def focal(logits: Tensor, target: Tensor, *, regions: bool, gamma: Annotated[float, Field(ge=1)] = 2.0) -> Tensor:
    """MONAI's focal loss: cross-entropy, in which a voxel counts less the more certainly it is right."""
    return FocalLoss(gamma=gamma, use_softmax=not regions)(logits, target)
