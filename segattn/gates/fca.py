"""FcaNet's multi-spectral channel attention."""

import math
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from segattn.gates import _broadcast
from segattn.gates._bottleneck import bottleneck, hidden_width
from segattn.gates._frequencies import BASE_GRID, select_frequencies
from segattn.gates._interface import Expose, Features, Gate
from segattn.gates._options import for_each_axis
from segattn.gates._pooling import precise

GridSize = Annotated[int, Field(ge=BASE_GRID)]


class FrequencyChannelAttention(Gate):
    """Squeeze-and-excitation in which each channel is described by one DCT coefficient instead of its mean.

        y = σ(MLP(DCT(x averaged onto a grid) at the channel's frequency)) ⊙ x

    From Qin et al., "FcaNet", arXiv:2012.11879. The published form is `min_hidden=1, scale="ortho"`, with a
    `grid` of 56, 28, 14 and 7 at the four stages of a ResNet. The map's labels are the channels' frequencies.

    Departures: the hidden layer has a least width. The coefficients are scaled like a mean, since orthonormal
    ones can saturate the sigmoid. The number of frequencies need not divide the channels, and those beyond
    the number of channels go unused. Only 2D is published; 3D has a third cosine factor and a ranking of its
    own.

    Args:
        features: What the gate is built for.
        frequencies: A list such as [[0, 0], [0, 1]], shared out in order among the channels; or a ranking and
            how many to take from it, such as "low8". The rankings are "low", and in 2D also "top" and "bot".
            "auto" is "top16" in 2D and "low8" in 3D.
        grid: The size of the grid, for all axes or for each. Indices are multiplied by `grid // 7`.
        scale: "mean" makes the zero frequency the grid's mean. "ortho" is the orthonormal DCT-II.
        reduction: The channels for each hidden unit.
        min_hidden: The least number of hidden units.
    """

    paper = "Qin et al. 2021, arXiv:2012.11879"
    attends_to = "channels, each at one spatial frequency"

    def __init__(
        self,
        features: Features,
        *,
        frequencies: str | list[list[int]] = "auto",
        grid: GridSize | list[GridSize] = BASE_GRID,
        scale: Literal["mean", "ortho"] = "mean",
        reduction: PositiveInt = 16,
        min_hidden: PositiveInt = 8,
    ) -> None:
        super().__init__(features)
        dims, channels = features.spatial_dims, features.channels
        chosen = select_frequencies(frequencies, dims)[:channels]
        self.frequencies = [chosen[channel * len(chosen) // channels] for channel in range(channels)]
        self.labels = tuple(str(frequency) for frequency in self.frequencies)
        for axis, cells in enumerate(for_each_axis(grid, dims, "grid", "fca")):
            basis = _dct_basis(cells, [frequency[axis] * (cells // BASE_GRID) for frequency in self.frequencies])
            basis /= math.sqrt(cells) if scale == "mean" else 1
            self.register_buffer(f"basis{axis}", basis, persistent=False)
        self.mlp = bottleneck(channels, hidden_width(channels, reduction, min_hidden), bias=False)

    def coefficients(self, x: Tensor) -> Tensor:
        """Each channel's DCT coefficient, (N, C)."""
        rest = precise(x.movedim(1, -1))
        # Averaging and the DCT are both linear and separable, so each axis is one weighted sum.
        for axis, length in enumerate(x.shape[2:]):
            weights = _spread_over_cells(self.get_buffer(f"basis{axis}"), length)
            rest = (rest * weights.reshape(length, *[1] * (rest.ndim - 3), -1)).sum(1)
        return rest.to(x.dtype)

    def modulate(self, x: Tensor, context: Tensor | None, expose: Expose) -> Tensor:
        gain = _broadcast.per_channel(self.mlp(self.coefficients(x)).sigmoid(), x)
        return _broadcast.scale(x, expose("channel", "channel", gain, self.labels))


def _dct_basis(cells: int, indices: list[int]) -> Tensor:
    """The orthonormal DCT-II vectors with these indices, as columns (cells, indices)."""
    index = torch.tensor(indices)
    angles = (torch.arange(cells)[:, None] + 0.5) * index * (math.pi / cells)
    return angles.cos() * (torch.where(index == 0, 1, 2) / cells).sqrt()


def _spread_over_cells(basis: Tensor, length: int) -> Tensor:
    """Turn weights for the cells of adaptive average pooling into weights for the slices, (length, C)."""
    cells = basis.shape[0]
    cell = torch.arange(cells, device=basis.device)
    position = torch.arange(length, device=basis.device)[:, None]
    inside = (position * cells < (cell + 1) * length) & (cell * length < (position + 1) * cells)
    # Not a matrix product, which autocast would round.
    return (inside[:, :, None] * (basis / inside.sum(0)[:, None])).sum(1)
