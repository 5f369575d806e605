"""What every gate is: the features it is built for, the maps it exposes, and its one method."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Protocol

from torch import Tensor, nn

MapKind = Literal["spatial", "channel", "branch", "axis", "full"]


@dataclass(frozen=True)
class Features:
    """The features that a gate is built for.

    Attributes:
        spatial_dims: 2 or 3.
        channels: The width of the gated features.
        context_channels: The width of the coarser decoder features; None where there are none, as in a block.
        stride: How much coarser those are along each axis.
        kernel: The network's kernel size at this level, which is 1 across thick slices.
        norm: The network's norm, which the gate should also use wherever it normalises over positions.

    Example:
        >>> gate = segattn.create_gate("se", spatial_dims=2, channels=16)
        >>> gate.features
        Features(spatial_dims=2, channels=16, context_channels=None, stride=(2, 2), kernel=(3, 3), norm='batch')
    """

    spatial_dims: int
    channels: int
    context_channels: int | None
    stride: tuple[int, ...]
    kernel: tuple[int, ...]
    norm: str


@dataclass(frozen=True)
class AttentionMap:
    """Weights that a gate applied to features (N, C, *S).

    Attributes:
        kind: What `values` varies by, and so its shape. "spatial": (N, heads, *S). "channel": (N, C, 1, …).
            "branch": (N, branches, C, 1, …). "axis": (N, C, …) with one spatial axis kept.
            "full": (N, C, *S).
        values: The weights.
        labels: A short text for each channel, where they differ in meaning.

    Example:
        >>> import torch
        >>> gate = segattn.create_gate("se", spatial_dims=2, channels=16)
        >>> gated, maps = gate.attend(torch.randn(1, 16, 8, 8))
        >>> maps["channel"].kind, maps["channel"].values.shape
        ('channel', torch.Size([1, 16, 1, 1]))
    """

    kind: MapKind
    values: Tensor
    labels: Sequence[str] = ()


class Expose(Protocol):
    """The function through which a gate passes each of its maps. It returns the weights that the gate must apply.

    It takes a name for the map, followed by the fields of an `AttentionMap`. It usually returns the same weights,
    but a caller may record them, or return others to see what the map contributes.

    Example:
        >>> import torch
        >>> def all_open(name, kind, values, labels=()):
        ...     return torch.ones_like(values)
        >>> gate = segattn.create_gate("se", spatial_dims=2, channels=16)
        >>> x = torch.randn(1, 16, 8, 8)
        >>> torch.equal(gate.modulate(x, None, all_open), x)
        True
    """

    def __call__(self, name: str, kind: MapKind, values: Tensor, labels: Sequence[str] = ()) -> Tensor: ...


def unwatched(name: str, kind: MapKind, values: Tensor, labels: Sequence[str] = ()) -> Tensor:
    return values


class Gate(nn.Module, ABC):
    """Reweights features. A subclass takes its options as keyword-only arguments, and implements `modulate`.

    Attributes:
        paper: Where the mechanism was published.
        attends_to: A few words on what the gate weighs, which `segattn gates` shows.
        is_local: Whether each weight depends on nearby voxels only. A gate that pools over its window is not local.
        features: What the gate was built for.

    Example:
        >>> import torch
        >>> class Brightness(segattn.Gate):
        ...     def modulate(self, x, context, expose):
        ...         return x * expose("spatial", "spatial", x.mean(1, keepdim=True).sigmoid())
        >>> segattn.register_gate("brightness", Brightness)
        >>> gate = segattn.create_gate("brightness", spatial_dims=2, channels=4)
        >>> gated, maps = gate.attend(torch.zeros(1, 4, 8, 8))
        >>> maps["spatial"].values.mean().item()
        0.5
    """

    paper: ClassVar[str] = ""
    attends_to: ClassVar[str] = ""
    is_local: ClassVar[bool] = False

    def __init__(self, features: Features) -> None:
        super().__init__()
        self.features = features

    @abstractmethod
    def modulate(self, x: Tensor, context: Tensor | None, expose: Expose) -> Tensor:
        """Return the gated features, shaped like `x`.

        Pass every map through `expose` and apply what comes back. That is how maps are captured, and how
        `explain` replaces one by its mean.
        """

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        return self.modulate(x, context, unwatched)

    def attend(self, x: Tensor, context: Tensor | None = None) -> tuple[Tensor, dict[str, AttentionMap]]:
        """The gated features, and by name the maps that made them. The gate keeps nothing."""
        maps: dict[str, AttentionMap] = {}

        def record(name: str, kind: MapKind, values: Tensor, labels: Sequence[str] = ()) -> Tensor:
            maps[name] = AttentionMap(kind, values, labels)
            return values

        return self.modulate(x, context, record), maps


def spatial_map(maps: Mapping[str, AttentionMap]) -> Tensor | None:
    """Combine the maps of one gate into a single map of where it looks.

    Weights that vary by both channel and position are shown as their mean over the channels.

    Args:
        maps: The maps of one gate, from `Gate.attend` or from one site of `capture_attention`.

    Returns:
        A map (N, heads, *S) in float32, or None for a gate that weighs only channels or branches.

    Raises:
        RuntimeError: The maps differ in size, as those of different sites do.

    Example:
        >>> import torch
        >>> gate = segattn.create_gate("coord", spatial_dims=2, channels=16)
        >>> gated, maps = gate.attend(torch.randn(2, 16, 8, 6))
        >>> segattn.spatial_map(maps).shape
        torch.Size([2, 1, 8, 6])
    """
    spatial = [map_.values.float() for map_ in maps.values() if map_.kind == "spatial"]
    mixed = [map_.values.float() for map_ in maps.values() if map_.kind in ("axis", "full")]
    if mixed:
        spatial.append(math.prod(mixed[1:], start=mixed[0]).mean(1, keepdim=True))
    return math.prod(spatial[1:], start=spatial[0]) if spatial else None
