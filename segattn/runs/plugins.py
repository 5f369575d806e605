"""The plug-ins that a run's settings name: whether they exist and go together, and all their options."""

from typing import Any

from segattn.config import Settings
from segattn.config.settings import NetworkSettings, gate_names
from segattn.errors import InputError
from segattn.gates import GATES
from segattn.networks.architectures import NETWORKS
from segattn.training.losses import LOSSES
from segattn.training.transforms import TRANSFORMS


def require_plugins(settings: Settings) -> None:
    """Refuse an unknown name. This imports no torch, so a typing error is reported at once."""
    NETWORKS.require(settings.network.architecture)
    LOSSES.require(settings.training.loss)
    for name in (*settings.training.transforms, *settings.training.transform_options):
        TRANSFORMS.require(name)


def suited_to_architecture(settings: Settings) -> Settings:
    """The settings without the defaults that the network has no use for. What the user set is refused instead."""
    name, defaults = settings.network.architecture, NetworkSettings().variant()
    if not NETWORKS.asks_for(name, "gate"):
        if "gate" in settings.model_fields_set and gate_names(settings.gate):
            cause = f"The network {name!r} has no place for the gate {settings.gate}."
            raise InputError(cause, "Leave the gate out, or set it to none.")
        settings = settings.model_copy(update={"gate": "none"})
    if not NETWORKS.asks_for(name, "variant"):
        if unused := [f"network.{key}" for key, value in settings.network.variant().items() if value != defaults[key]]:
            cause = f"The network {name!r} has no use for {', '.join(unused)}."
            raise InputError(cause, "Leave that out. Its own options go in network.options.")
        # Every key now counts as set, so that the recipe chooses none of them.
        settings = settings.model_copy(update={"network": NetworkSettings(**dict(settings.network))})
    return settings


def with_all_options(settings: Settings) -> Settings:
    """The settings with every option of the plug-ins in use, and with their names as the registries spell them."""
    network, training = settings.network, settings.training
    for name, options in network.gate_options.items():
        GATES.check_options(name, options)
    for name, options in training.transform_options.items():
        TRANSFORMS.check_options(name, options)
    gates = gate_names(settings.gate, network.block_gate)
    for_network = {
        "architecture": NETWORKS.spelled(network.architecture),
        "options": NETWORKS.all_options(network.architecture, network.options),
        "gate_options": {name: GATES.all_options(name, network.gate_options.get(name, {})) for name in gates},
    }
    transforms = [TRANSFORMS.spelled(name) for name in training.transforms]
    given = {TRANSFORMS.spelled(name): options for name, options in training.transform_options.items()}
    for_training: dict[str, Any] = {
        "loss": LOSSES.spelled(training.loss),
        "loss_options": LOSSES.all_options(training.loss, training.loss_options),
        "transforms": transforms,
        "transform_options": {name: TRANSFORMS.all_options(name, given.get(name, {})) for name in transforms},
    }
    sections = {"network": network.model_copy(update=for_network), "training": training.model_copy(update=for_training)}
    return settings.model_copy(update=sections)
