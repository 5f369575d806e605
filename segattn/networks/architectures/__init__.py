"""The registry of networks. Every module here is one architecture, named after its file, with a function to build it.

Listing the names imports no torch.
"""

from collections.abc import Callable
from typing import Any

from segattn.errors import InputError
from segattn.runtime.registry import Plugin, Registry, can_be_called

FACTS = (
    "spatial_dims",
    "in_channels",
    "out_channels",
    "widths",
    "kernels",
    "strides",
    "patch_voxels",
    "gate",
    "variant",
)


def _check(name: str, build: Plugin) -> None:
    from torch import nn

    if isinstance(build, nn.Module):
        cause = f"The network {name!r} is built already, but each run and each fold needs new weights."
        raise InputError(cause, "Register its class, or a function that builds it.")
    if not can_be_called(build, 0, FACTS):
        raise InputError(
            f"The network {name!r} cannot be built from a plan.",
            f"Register a class or a function, whose arguments without a default are among {', '.join(FACTS)}.",
        )


NETWORKS = Registry("network", __name__, "segattn.networks", _check, FACTS)


def list_networks() -> list[str]:
    """List the networks that `network.architecture` can name.

    Returns:
        The names of the built-in, registered and installed networks, in alphabetical order.

    Example:
        >>> segattn.list_networks()
        ['attentionunet', 'dynunet', 'segresnet', 'swinunetr', 'unet']
    """
    return NETWORKS.names()


def register_network(name: str, build: Callable[..., Any]) -> None:
    """Make a network usable as `network.architecture`. Registering a name again, as notebooks do, replaces it.

    Args:
        name: A letter, followed by letters, digits, "_" or "-".
        build: A class or a function that gives a new `nn.Module`, which turns images into logits of the same size.
            It gets whichever of these arguments it names: `spatial_dims`, `in_channels`, `out_channels`, `widths`,
            `kernels`, `strides`, `patch_voxels`, `gate` and `variant`. Its other keyword-only arguments become its
            options. docs/own-network.md describes them all.

    Raises:
        InputError: The name is malformed or belongs to a built-in network, `build` needs an argument that a plan
            does not have, or an option has a default that JSON cannot store.

    Example:
        >>> from monai.networks.nets import HighResNet
        >>> segattn.register_network("highres", HighResNet)
        >>> "highres" in segattn.list_networks()
        True
    """
    NETWORKS.register(name, build)
