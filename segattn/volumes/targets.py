"""What a network is trained towards: classes or regions, and the voxels that do not count."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, eq=False)
class Targets:
    """What the output channels of a network mean. `LabelMap.targets` gives those of a task.

    Classes exclude each other, so they share a softmax, in which channel 0 is the background. Regions may contain
    each other, so each has a sigmoid of its own, and the background needs no channel.

    The last four attributes tie the channels to the codes of a `LabelMap`. They are empty where there are no codes,
    as in a batch from the user's own loader.

    Attributes:
        channels: The number of output channels.
        regions: Whether the channels are regions rather than classes.
        ignore_code: The code of the voxels that the loss leaves out, if there are any.
        membership: For each code, which of the regions hold a voxel with that code.
        painting_order: The indices of the regions, largest first.
        overlapping: Whether a code has a bit for each region instead, so that those two are not needed.
    """

    channels: int
    regions: bool = False
    ignore_code: int | None = None
    membership: np.ndarray | tuple[()] = ()
    painting_order: Sequence[int] = ()
    overlapping: bool = False

    def from_codes(self, codes: "Tensor") -> dict[str, "Tensor"]:
        """Turn the codes (1, *S) of a patch into what the loss takes.

        "label" holds class indices (1, *S), or one mask for each region (channels, *S). If voxels can be ignored,
        "valid" (1, *S) says which ones count.
        """
        sample = {"label": codes}
        if self.ignore_code is not None:
            sample["valid"] = codes != self.ignore_code
            sample["label"] = codes * sample["valid"]
        if self.overlapping:
            sample["label"] = (codes[0, ..., None] & _beside(codes, self._bits)).bool().movedim(-1, 0)
        elif self.regions:
            sample["label"] = _beside(codes, self.membership).bool()[codes[0]].movedim(-1, 0)
        return sample

    def paint(self, inside: np.ndarray) -> np.ndarray:
        """Turn region masks (*S, channels) into codes (*S). Of nested regions, a voxel takes the smallest."""
        if self.overlapping:
            return inside @ self._bits
        codes = np.zeros(inside.shape[:-1], np.intp)
        for index in self.painting_order:
            codes[inside[..., index]] = index + 1
        return codes

    def to_codes(self, inside: "Tensor") -> "Tensor":
        """`paint` for a tensor, on its own device."""
        codes = inside.new_zeros(inside.shape[:-1]).long()
        if self.overlapping:
            return (inside * _beside(codes, self._bits)).sum(-1)
        for index in self.painting_order:
            codes.masked_fill_(inside[..., index], index + 1)
        return codes

    @property
    def _bits(self) -> np.ndarray:
        return 1 << np.arange(self.channels)


def _beside(codes: "Tensor", table: np.ndarray | tuple[()]) -> "Tensor":
    """A table on the device of the codes. The host does not wait for the copy."""
    return codes.new_tensor(table, device="cpu").to(codes.device, non_blocking=codes.is_cuda)
