"""MONAI's Tversky loss, from Salehi et al., arXiv:1706.05721."""

from monai.losses import TverskyLoss
from pydantic import NonNegativeFloat
from torch import Tensor


def tversky(
    logits: Tensor, target: Tensor, *, regions: bool, alpha: NonNegativeFloat = 0.3, beta: NonNegativeFloat = 0.7
) -> Tensor:
    """MONAI's Tversky loss over the whole batch: Dice, with `alpha` on extra voxels and `beta` on missed ones."""
    loss = TverskyLoss(
        include_background=regions, sigmoid=regions, softmax=not regions, alpha=alpha, beta=beta, batch=True
    )
    return loss(logits, target)
