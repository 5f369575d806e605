"""The mean of several passes over the same windows: the folds of an ensemble, and mirrorings."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import torch
from torch import Tensor

from segattn.config import Plan
from segattn.inference.engines import Engine
from segattn.runtime.devices import send
from segattn.volumes.targets import Targets

_CACHED_VALUES, _VECTOR_VALUES = 1 << 19, 16


@dataclass(frozen=True)
class ChannelWeights:
    """A gate's weights that do not vary with position, over all the windows of a scan.

    Attributes:
        kind: "channel", with arrays (channels,), or "branch", with arrays (branches, channels).
        mean: The mean over the windows.
        std: How much they varied between windows.
        labels: What sets the channels apart, such as their frequencies, if anything does.
    """

    kind: str
    mean: np.ndarray
    std: np.ndarray
    labels: Sequence[str] = ()


class MeanOfPasses:
    """A `WindowFunction` for one scan, which gives class probabilities and then the map of each site in `sites`.

    If the plan blends logits, it gives those in place of the probabilities.

    There is an engine for each fold. Its key is a suffix for the names of its channel weights, which must be kept
    apart since each fold's channels mean something else.
    """

    def __init__(self, engines: Mapping[str, Engine], plan: Plan, device: torch.device, *, tta: bool) -> None:
        self._slice_axis = plan.slice_axis
        self._targets, self._keeps_logits = plan.label_map.targets, plan.blends_logits
        self._engines, self.device = engines, device
        axes = [2 + axis for axis in plan.patch_mirror_axes] if tta else []
        mirrors = [flips for count in range(len(axes) + 1) for flips in combinations(axes, count)]
        self._passes = list(product(engines, mirrors))
        self._first = next(iter(engines))
        self._weights: dict[str, list[Sequence[Tensor]]] = defaultdict(list)

    @property
    def sites(self) -> list[str]:
        return self._engines[self._first].module.sites

    def __call__(self, windows: Tensor) -> list[Tensor]:
        x = send(windows if self._slice_axis is None else windows.squeeze(2 + self._slice_axis), self.device)
        totals = self._run(self._first, x)
        for fold, flips in self._passes[1:]:
            _add_mirrored(totals, self._run(fold, x.flip(flips)), [flip - 1 for flip in flips])
        if len(self._passes) > 1:
            totals = [total.div_(len(self._passes)) for total in totals]
        return totals if self._slice_axis is None else [total.unsqueeze(1 + self._slice_axis) for total in totals]

    def channel_weights(self) -> dict[str, dict[str, ChannelWeights]]:
        """By site and name, the channel and branch weights of all the windows so far."""
        weights: dict[str, dict[str, ChannelWeights]] = defaultdict(dict)
        for fold, batches in self._weights.items():
            for (site, name, kind, labels), *parts in zip(self._engines[fold].module.weights, *batches, strict=True):
                values = torch.cat(parts).cpu().numpy()
                weights[site][name + fold] = ChannelWeights(kind, values.mean(0), values.std(0), labels)
        return dict(weights)

    def _run(self, fold: str, x: Tensor) -> list[Tensor]:
        logits, *maps = self._engines[fold](x)
        self._weights[fold].append(maps[len(self.sites) :])
        return [logits if self._keeps_logits else activated(logits, self._targets), *maps[: len(self.sites)]]


def activated(logits: Tensor, targets: Targets) -> Tensor:
    """The probabilities (..., channels). They may take the place of the logits in memory."""
    return logits.sigmoid_() if targets.regions else _softmax(logits)


def _softmax(logits: Tensor) -> Tensor:
    """Softmax over the last axis. On the CPU it works in place to save memory, in pieces that fit a cache."""
    if not logits.is_cpu:
        return logits.softmax(-1)
    logits = logits.contiguous()
    classes = logits.shape[-1]
    length = logits.shape[-2]
    for rows in logits.view(-1, length, classes).split(max(1, _CACHED_VALUES // (length * classes))):
        # Too few classes do not fill the processor's vectors, so a row of voxels has to.
        rows.copy_(rows.mT.softmax(1).mT if classes < _VECTOR_VALUES else rows.softmax(2))
    return logits


def _add_mirrored(totals: list[Tensor], parts: list[Tensor], axes: list[int]) -> None:
    """Mirror the outputs of a pass back, and add them to the totals. They have their channels last."""
    for total, part in zip(totals, parts, strict=True):
        total += part.flip(axes) if axes else part
