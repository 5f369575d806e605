"""Running the network on windows: device, precision, mirroring, and the gates' maps."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import combinations, product

import numpy as np
import torch
from torch import Tensor

from segattn.config import Plan
from segattn.devices import autocast, memory_format
from segattn.gates._interface import AttentionMap, spatial_map
from segattn.layers import resize
from segattn.networks.ensemble import Ensemble
from segattn.networks.sites import capture_attention
from segattn.networks.unet import UNet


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


@dataclass
class TorchEngine:
    """A `WindowFunction` that gives class probabilities and then, if asked, the map of each site in `sites`."""

    network: UNet | Ensemble
    plan: Plan
    dtype: torch.dtype
    tta: bool = False
    attention: bool = False
    sites: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._device = next(self.network.parameters()).device
        self._nested = self.plan.label_map.nested
        self._weights: dict[tuple[str, str], list[AttentionMap]] = defaultdict(list)
        axes = [2 + axis for axis in self.plan.patch_mirror_axes] if self.tta else []
        mirrors = [flips for count in range(len(axes) + 1) for flips in combinations(axes, count)]
        # Channels mean something else in each fold, so their weights are kept apart by a suffix.
        members = {f".{name}": net for name, net in self.network.items()} if isinstance(self.network, Ensemble) else {}
        self._passes = list(product((members or {"": self.network}).items(), mirrors))

    @property
    def batch_size(self) -> int:
        """Enough windows to keep the device busy. On a CPU, more would only fall out of the caches."""
        voxels = 1 << 18 if self._device.type == "cpu" else 1 << 21
        return max(1, voxels // int(np.prod(self.plan.patch_voxels)))

    def __call__(self, windows: Tensor) -> list[Tensor]:
        slice_axis = self.plan.slice_axis
        x = (windows if slice_axis is None else windows.squeeze(2 + slice_axis)).to(self._device)
        outputs = self._run(*self._passes[0][0], x)
        for member, flips in self._passes[1:]:
            for total, part in zip(outputs, self._run(*member, x.flip(flips)), strict=True):
                total += part.flip([axis - 1 for axis in flips])
        if len(self._passes) > 1:
            outputs = [total / len(self._passes) for total in outputs]
        return outputs if slice_axis is None else [output.unsqueeze(1 + slice_axis) for output in outputs]

    def channel_weights(self) -> dict[str, dict[str, ChannelWeights]]:
        """By site and name, the channel and branch weights of all the windows so far."""
        weights: dict[str, dict[str, ChannelWeights]] = {}
        for (site, name), maps in self._weights.items():
            values = torch.cat([map_.values for map_ in maps]).flatten(-self.plan.dim - 1).numpy()
            weights.setdefault(site, {})[name] = ChannelWeights(
                maps[0].kind, values.mean(axis=0), values.std(axis=0), maps[0].labels
            )
        return weights

    def _run(self, suffix: str, network: torch.nn.Module, x: Tensor) -> list[Tensor]:
        """One pass, with the channels of each output last."""
        x = x.contiguous(memory_format=memory_format(self._device, self.plan.dim))
        with ExitStack() as stack, autocast(self._device, self.dtype):
            maps = stack.enter_context(capture_attention(network)) if self.attention else {}
            logits = network(x).movedim(1, -1).float()
        spatial = {site: shown for site in sorted(maps) if (shown := spatial_map(maps[site])) is not None}
        for site in sorted(maps):
            for name, map_ in maps[site].items():
                if map_.kind in ("channel", "branch"):
                    kept = AttentionMap(map_.kind, map_.values.float().cpu(), map_.labels)
                    self._weights[site, name + suffix].append(kept)
        self.sites = list(spatial)
        probabilities = logits.sigmoid() if self._nested else logits.softmax(-1)
        return [
            probabilities,
            *(resize(shown, x.shape[2:]).movedim(1, -1).clone() for shown in spatial.values()),
        ]
