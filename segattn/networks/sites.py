"""The places in a network where gates sit, and how their maps are watched."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from segattn.config.settings import gate_names
from segattn.errors import InputError
from segattn.gates import create_gate
from segattn.gates._interface import AttentionMap, Expose, Gate, MapKind

GateOptions = Mapping[str, Mapping[str, Any]]
Watcher = Callable[[str, str, AttentionMap], Tensor]


class Site(nn.Module):
    """A gate with the name of its place, such as `skip0`."""

    def __init__(self, name: str, gate: Gate) -> None:
        super().__init__()
        self.name, self.gate = name, gate
        self.expose: Expose | None = None

    def forward(self, x: Tensor, context: Tensor | None) -> Tensor:
        return self.gate(x, context) if self.expose is None else self.gate.modulate(x, context, self.expose)


class IdentityStartSite(Site):
    """x + s · (gate(x) − x), with a learnt strength s that starts at 0. Any gate thus starts as the identity."""

    def __init__(self, name: str, gate: Gate) -> None:
        super().__init__(name, gate)
        self.signed_strength = nn.Parameter(torch.zeros(1))

    @property
    def strength(self) -> Tensor:
        """From 0 to 1. Below 0 the gate would do the opposite of what its maps show."""
        # `abs` has no gradient at 0, and so would never leave it.
        return torch.where(self.signed_strength < 0, -self.signed_strength, self.signed_strength).clamp(max=1)

    def forward(self, x: Tensor, context: Tensor | None) -> Tensor:
        return x + self.strength.to(x.dtype) * (super().forward(x, context) - x)


class Chain(nn.ModuleList):
    """The gates of a description such as "attention+se", one after another. "none" leaves it empty."""

    def __init__(
        self, site: str, description: str, options: GateOptions, *, from_identity: bool = False, **features: Any
    ) -> None:
        kind = IdentityStartSite if from_identity else Site
        super().__init__(
            kind(f"{site}.{index}" if index else site, create_gate(name, **features, **options.get(name, {})))
            for index, name in enumerate(gate_names(description))
        )

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        for site in self:
            x = site(x, context)
        return x


def gate_sites(network: nn.Module) -> list[Site]:
    return [module for module in network.modules() if isinstance(module, Site)]


def require_gates(network: nn.Module) -> None:
    if not gate_sites(network):
        raise InputError(
            "This model has no gates, so it has no attention maps.",
            "Train one with a gate, such as --gate attention.",
        )


@contextmanager
def watch_attention(network: nn.Module, watcher: Watcher) -> Iterator[None]:
    """Call `watcher(site, name, map)` for every map; the gate goes on with the weights that it returns."""

    def expose(
        site: Site, outer: Expose | None, name: str, kind: MapKind, values: Tensor, labels: Sequence[str] = ()
    ) -> Tensor:
        if values.ndim != site.gate.features.spatial_dims + 2 + (kind == "branch"):
            raise InputError(
                f"The {kind} map {name!r} at {site.name} has shape {tuple(values.shape)}.",
                "Give it every axis of the features, with size 1 where it does not vary.",
            )
        if outer:
            values = outer(name, kind, values, labels)
        return watcher(site.name, name, AttentionMap(kind, values, labels))

    before = {site: site.expose for site in gate_sites(network)}
    for site, outer in before.items():
        site.expose = partial(expose, site, outer)
    try:
        yield
    finally:
        for site, outer in before.items():
            site.expose = outer


@contextmanager
def capture_attention(network: nn.Module) -> Iterator[dict[str, dict[str, AttentionMap]]]:
    """Collect the maps of a `UNet`, or of any module that holds one, while the block runs.

    Args:
        network: The module to watch. Without gates, it gives no maps.

    Yields:
        A dictionary that each forward pass fills with its maps, by site and then by name, as `Gate.attend` names
        them. Each map has the resolution of its level, and stays in the autograd graph.

    Raises:
        InputError: During a forward pass, a gate exposes a map that lacks an axis of its features.

    Example:
        >>> import torch
        >>> network = segattn.UNet(2, 1, 2, widths=(8, 16, 32))
        >>> with segattn.capture_attention(network) as maps:
        ...     logits = network(torch.randn(1, 1, 32, 32))
        >>> maps["skip1"]["spatial"].values.shape
        torch.Size([1, 1, 16, 16])
    """
    maps: dict[str, dict[str, AttentionMap]] = {}

    def record(site: str, name: str, map_: AttentionMap) -> Tensor:
        maps.setdefault(site, {})[name] = map_
        return map_.values

    with watch_attention(network, record):
        yield maps
