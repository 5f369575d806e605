"""The narrow hidden layer through which gates mix their channels."""

from typing import Literal

from torch import Tensor, nn

from segattn.errors import InputError

PooledNorm = Literal["layer", "batch", "none"]

# Across fewer units, a layer norm keeps little more than their order.
LAYER_NORM_UNITS = 4


def hidden_width(channels: int, reduction: int, min_hidden: int) -> int:
    """`channels // reduction`, but no less than `min_hidden` where there are that many channels.

    Pooled features are alike from scan to scan, so a layer of one or two ReLUs often starts dead for all.
    """
    return max(channels // reduction, min(channels, min_hidden))


def bottleneck(channels: int, hidden: int, *, bias: bool = True) -> nn.Sequential:
    """Linear, ReLU, linear."""
    return nn.Sequential(nn.Linear(channels, hidden, bias), nn.ReLU(), nn.Linear(hidden, channels, bias))


def norm_of_pooled(kind: PooledNorm, units: int) -> nn.Module:
    """A norm for vectors (N, units)."""
    if kind == "batch":
        return PooledBatchNorm(units)
    return nn.LayerNorm(units) if kind == "layer" and units >= LAYER_NORM_UNITS else nn.Identity()


class PooledBatchNorm(nn.BatchNorm1d):
    """Batch norm that explains why it cannot train on one sample."""

    def forward(self, x: Tensor) -> Tensor:
        if self.training and x.shape[0] == 1:
            raise InputError(
                "A gate with pooled_norm='batch' cannot train on a batch of one sample.",
                "Use a larger batch, or pooled_norm='layer'.",
            )
        return super().forward(x)
