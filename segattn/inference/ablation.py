"""Replacing a gate's maps by their means, which takes away all that they say about the input."""

from collections import Counter
from contextlib import AbstractContextManager

from torch import Tensor, nn

from segattn.gates._interface import AttentionMap
from segattn.networks.sites import watch_attention


class MeanMaps:
    """Each map's mean over windows and positions. Heads, channels and branches keep a mean each."""

    def __init__(self, network: nn.Module, spatial_dims: int) -> None:
        self._network = network
        self._positions = tuple(range(-spatial_dims, 0))
        self._sums: dict[tuple[str, str], Tensor] = {}
        self._windows: Counter[tuple[str, str]] = Counter()

    def measuring(self) -> AbstractContextManager[None]:
        """While this is open, every pass through the network adds to the means."""

        def add(site: str, name: str, map_: AttentionMap) -> Tensor:
            total = map_.values.float().mean(self._positions, keepdim=True).sum(0, keepdim=True)
            self._sums[site, name] = self._sums.get((site, name), 0) + total
            self._windows[site, name] += len(map_.values)
            return map_.values

        return watch_attention(self._network, add)

    def replacing(self, replaced: str) -> AbstractContextManager[None]:
        """While this is open, one site applies its means in place of its maps."""

        def replace(site: str, name: str, map_: AttentionMap) -> Tensor:
            if site != replaced:
                return map_.values
            return (self._sums[site, name] / self._windows[site, name]).to(map_.values).expand_as(map_.values)

        return watch_attention(self._network, replace)
