"""What training and prediction need of any network."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from segattn.runtime.devices import memory_format, set_memory_format
from segattn.volumes.targets import Targets

# A label starts out about twenty times less likely than the background.
RARE_LOGIT = -3.0


class Network(nn.Module, ABC):
    """Turns images (N, in_channels, *S) of any size into logits (N, out_channels, *S).

    Attributes:
        reduction: By how much it shrinks each axis.
        channels_last: Whether it trains faster in that memory format, or None if the device decides.
    """

    spatial_dims: int
    in_channels: int
    out_channels: int
    reduction: tuple[int, ...]
    channels_last: bool | None = None

    @abstractmethod
    def forward_deep(self, x: Tensor) -> list[Tensor]:
        """The logits to train on, finest first."""

    @abstractmethod
    def favour_background(self, targets: Targets) -> None:
        """Let every label start out rare, which would take hundreds of steps to learn."""

    @abstractmethod
    def _outer_layers(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """How the names begin of the weights that read the scan's channels, and of those that give the labels."""

    def _lay_out_for_training(self, device: torch.device, channels_last: bool | None) -> None:
        chosen = self.channels_last if channels_last is None else channels_last
        set_memory_format(self, memory_format(device, self.spatial_dims, chosen))

    def _with_room_for_norms(self, x: Tensor) -> Tensor:
        """A norm cannot work on a bottleneck of one position, so an input that small is padded."""
        size = x.shape[2:]
        if all(length <= step for length, step in zip(size, self.reduction, strict=True)):
            return F.pad(x, (0, self.reduction[-1] + 1 - size[-1]))
        return x


def crop(x: Tensor, size: Sequence[int]) -> Tensor:
    """Drop what padding, or rounding an odd size up, has added."""
    for axis, length in enumerate(size, start=2):
        if x.shape[axis] != length:
            x = x.narrow(axis, 0, length)
    return x
