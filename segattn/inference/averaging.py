"""The mean of several passes over the same windows: the folds of an ensemble, and mirrorings."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import torch
from torch import Tensor

from segattn.config import Plan
from segattn.inference.engines import Engine, Pass

_CACHED_VALUES = 1 << 19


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


@dataclass(frozen=True, eq=False)
class Member:
    """One fold's network. Channels mean something else in each fold, so a suffix keeps their weights apart."""

    suffix: str
    module: Pass
    engine: Engine


class MeanOfPasses:
    """A `WindowFunction` for one scan, which gives class probabilities and then the map of each site in `sites`.

    A 2D model's windows have their slice axis last.
    """

    def __init__(self, members: Sequence[Member], plan: Plan, device: torch.device, *, tta: bool) -> None:
        self._flat, self._targets, self._device = plan.dim == 2, plan.label_map.targets, device
        axes = [2 + axis for axis in plan.patch_mirror_axes] if tta else []
        mirrors = [flips for count in range(len(axes) + 1) for flips in combinations(axes, count)]
        self._passes = list(product(members, mirrors))
        self._weights: dict[Member, list[Sequence[Tensor]]] = defaultdict(list)

    @property
    def sites(self) -> list[str]:
        return self._passes[0][0].module.sites

    def __call__(self, windows: Tensor) -> list[Tensor]:
        x = (windows.squeeze(4) if self._flat else windows).to(self._device)
        totals = self._run(self._passes[0][0], x)
        for member, flips in self._passes[1:]:
            _add_mirrored(totals, self._run(member, x.flip(flips)), [flip - 1 for flip in flips])
        if len(self._passes) > 1:
            totals = [total.div_(len(self._passes)) for total in totals]
        return [total.unsqueeze(3) for total in totals] if self._flat else totals

    def channel_weights(self) -> dict[str, dict[str, ChannelWeights]]:
        """By site and name, the channel and branch weights of all the windows so far."""
        weights: dict[str, dict[str, ChannelWeights]] = defaultdict(dict)
        for member, batches in self._weights.items():
            for (site, name, kind, labels), *parts in zip(member.module.weights, *batches, strict=True):
                values = torch.cat(parts).cpu().numpy()
                weights[site][name + member.suffix] = ChannelWeights(kind, values.mean(0), values.std(0), labels)
        return dict(weights)

    def _run(self, member: Member, x: Tensor) -> list[Tensor]:
        logits, *maps = member.engine(x)
        self._weights[member].append(maps[len(self.sites) :])
        return [logits.sigmoid_() if self._targets.regions else _softmax(logits), *maps[: len(self.sites)]]


def _softmax(logits: Tensor) -> Tensor:
    """Over the last axis. On the CPU it works in place, a cache's worth at a time, since a window can be huge."""
    if not logits.is_cpu:
        return logits.softmax(-1)
    logits, classes = logits.contiguous(), logits.shape[-1]
    for rows in logits.view(-1, classes).split(_CACHED_VALUES // classes):
        rows.copy_(rows.softmax(-1))
    return logits


def _add_mirrored(totals: list[Tensor], parts: list[Tensor], axes: list[int]) -> None:
    for total, part in zip(totals, parts, strict=True):
        total += part.flip(axes) if axes else part
