"""Any module from images to logits, as a `Network`."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from segattn import layers
from segattn.errors import InputError
from segattn.networks._interface import RARE_LOGIT, Network, crop
from segattn.volumes.targets import Targets


class Adapter(Network):
    """Pads the input to a size that the module takes, and checks and crops what the module returns.

    Args:
        module: It returns logits, or a list of them for deep supervision, finest first. It may say in
            `size_multiple` what the sides of its input must be multiples of.
        build: Builds the same module for other numbers of input and output channels.
        channels: The numbers of its own input and output channels.
        reduction: What the sides must be multiples of, if the module does not say.
    """

    # torch's own group norm trains slowly in channels-last: SegResNet takes half as long again.
    channels_last = False

    def __init__(
        self, module: nn.Module, build: Callable[[int, int], Any], channels: tuple[int, int], reduction: Sequence[int]
    ) -> None:
        super().__init__()
        self.module, self._build = module, build
        self.spatial_dims = len(reduction)
        self.in_channels, self.out_channels = channels
        multiple: Any = getattr(module, "size_multiple", reduction)
        self.reduction = layers.per_axis(multiple, self.spatial_dims)
        # Where a module keeps its own bias is unknown.
        self.bias = nn.Parameter(torch.zeros(self.out_channels))

    def forward(self, x: Tensor) -> Tensor:
        return self.forward_deep(x)[0]

    def forward_deep(self, x: Tensor) -> list[Tensor]:
        padded = self._padded(x)
        with layers.SafeConvolutions() if layers.trains_in_bf16_on_cpu(x) else nullcontext():
            returned = self.module(padded)
        scales = list(returned) if isinstance(returned, list | tuple) else [returned]
        self._require_logits(scales, padded)
        bias = self.bias.view(-1, *[1] * self.spatial_dims)
        sides = list(zip(x.shape[2:], padded.shape[2:], strict=True))
        return [crop(logits, _unpadded(logits, sides)) + bias.to(logits.dtype) for logits in scales]

    def favour_background(self, targets: Targets) -> None:
        with torch.no_grad():
            self.bias[0 if targets.regions else 1 :] = RARE_LOGIT

    def _outer_layers(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """They are the ones whose shapes follow the numbers of channels."""
        ours = self.module.state_dict()
        with torch.random.fork_rng(devices=[]):
            more_inputs = self._build(self.in_channels + 1, self.out_channels).state_dict()
            more_outputs = self._build(self.in_channels, self.out_channels + 1).state_dict()
        inputs = [name for name in ours if _has_one_more_input(more_inputs.get(name), ours[name])]
        outputs = [name for name in ours if name not in more_outputs or more_outputs[name].shape != ours[name].shape]
        return tuple(f"module.{name}" for name in inputs), ("bias", *(f"module.{name}" for name in outputs))

    def _padded(self, x: Tensor) -> Tensor:
        x = self._with_room_for_norms(x)
        gaps = [-length % step for length, step in zip(x.shape[2:], self.reduction, strict=True)]
        return layers.pad_ends(x, gaps)

    def _require_logits(self, scales: list[Any], x: Tensor) -> None:
        wanted = (x.shape[0], self.out_channels, *x.shape[2:])
        shapes = [tuple(each.shape) if isinstance(each, Tensor) else type(each).__name__ for each in scales]
        if shapes[:1] != [wanted] or any(shape[:2] != wanted[:2] or len(shape) != x.ndim for shape in shapes):
            raise InputError(
                f"For an input of shape {tuple(x.shape)}, the network returns {', '.join(map(str, shapes))}.",
                f"Return logits of shape {wanted}, or a list of those and of coarser ones.",
            )


def _unpadded(logits: Tensor, sides: Sequence[tuple[int, int]]) -> list[int]:
    """The part of the logits, at any scale, that lies on the input and not on its padding."""
    return [
        math.ceil(int(length) * int(own) / int(padded))
        for length, (own, padded) in zip(logits.shape[2:], sides, strict=True)
    ]


def _has_one_more_input(other: Tensor | None, weight: Tensor) -> bool:
    return (
        other is not None and weight.ndim > 2 and other.shape == (len(weight), weight.shape[1] + 1, *weight.shape[2:])
    )
