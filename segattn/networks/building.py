"""From a plan and the settings to a new network, of whichever architecture they name."""

import math
from functools import partial
from typing import Any

from torch import nn

from segattn.config import Plan
from segattn.config.settings import NetworkSettings
from segattn.errors import InputError
from segattn.networks._interface import Network
from segattn.networks.adapter import Adapter
from segattn.networks.architectures import NETWORKS


def build_network(plan: Plan, gate: str | list[str], settings: NetworkSettings) -> Network:
    name, targets = settings.architecture, plan.label_map.targets
    build = partial(_build, plan, gate, settings)
    channels = len(plan.normalization), targets.channels
    network = build(*channels)
    if not isinstance(network, nn.Module):
        raise InputError(f"The network {name!r} is built as {network!r}.", "Return a torch.nn.Module.")
    if not isinstance(network, Network):
        # A network that is built for the patch must get it without padding.
        strides = [[1] * plan.dim] if NETWORKS.asks_for(name, "patch_voxels") else plan.strides
        network = Adapter(network, build, channels, [math.prod(axis) for axis in zip(*strides, strict=True)])
    network.favour_background(targets)
    return network


def _build(plan: Plan, gate: str | list[str], settings: NetworkSettings, in_channels: int, out_channels: int) -> Any:
    facts = plan.model_dump(include={"widths", "kernels", "strides", "patch_voxels"})
    facts |= {"spatial_dims": plan.dim, "in_channels": in_channels, "out_channels": out_channels}
    return NETWORKS.bound(settings.architecture, settings.options, gate=gate, variant=settings.variant(), **facts)()
