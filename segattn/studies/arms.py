"""The arms of a study: what each changes, by dotted key, in the settings that they all share."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import product
from typing import Any

from segattn.config import Settings
from segattn.config.files import ConfigSource, load_settings
from segattn.config.settings import NetworkSettings, TrainingSettings
from segattn.errors import AnyPath, InputError, warn
from segattn.evaluation.comparison import CONTROL, Method
from segattn.gates import as_registered
from segattn.networks.architectures import NETWORKS
from segattn.runs.folder import flat_settings
from segattn.runs.plugins import require_plugins, suited_to_architecture

Arms = dict[str, dict[str, Any]]

# The keys that an arm may set. The others say on what, for how long and how the arms are compared.
_ARM_KEYS = re.compile(r"gate|dim|(plan|network)\..*|training\.(?!workers|checkpoint_every).*")
_PLAN_KEYS = ("plan.", "dim")
_ARCHITECTURE, _LOSS, _OPTIONS = "network.architecture", "training.loss", "network.gate_options"
# By the key that names a plug-in, how the keys of its own settings begin.
_BELONGS_TO = {_ARCHITECTURE: "network.", _LOSS: "training.loss_options"}
_NAME = re.compile(r"\w([\w +.-]{0,58}\w)?")


def gather_arms(
    shared: Settings,
    gates: Sequence[str],
    configs: Mapping[str, ConfigSource],
    networks: Sequence[str] = (),
    outside: Collection[str] = (),
) -> Arms:
    """The arms to train: the control, then the gates, the networks and the configs.

    `outside` names the arms that are another tool's masks. With no arm of any kind, the gate of the shared settings
    is the one arm.
    """
    require_plugins(shared)
    gates, networks = list(map(as_registered, _listed(gates))), list(map(NETWORKS.spelled, _listed(networks)))
    arms: Arms = {gate: {"gate": gate} for gate in (CONTROL, *gates)}
    if not (gates or networks or configs or outside):
        gate = _inherited_gate(shared, {})
        arms[gate if isinstance(gate, str) else "-".join(gate)] = {"gate": gate}
    _require_new_names([*dict.fromkeys(networks), *configs, *outside], arms)
    for name in networks:
        gate = _inherited_gate(shared, {_ARCHITECTURE: name})
        # The shared network without a gate is the control.
        if gate != CONTROL or _replaces(shared, {_ARCHITECTURE: name}, _ARCHITECTURE):
            arms[name] = {"gate": gate, _ARCHITECTURE: name}
    for name, config in configs.items():
        changes = _changes(name, load_settings(config), shared)
        arms[name] = {"gate": _inherited_gate(shared, changes)} | changes
        if "gate" not in changes and arms[name]["gate"] != CONTROL:
            cause = f"The arm {name!r} names no gate, so it has {shared.gate}, which the control lacks."
            warn(cause, "To test its other settings alone, add `gate: none`.", severity="note")
    for changes in arms.values():
        require_plugins(load_settings(None, inherited(shared.given(), shared, changes) | changes))
    if len(arms) < 2 and not outside:
        remedy = "Give --gates, --networks, --arm or --predictions."
        raise InputError("There is nothing to compare with the control.", remedy)
    return arms


def _listed(names: Sequence[str]) -> list[str]:
    return [name.replace(" ", "") for name in (names.split(",") if isinstance(names, str) else names) if name.strip()]


def _replaces(shared: Settings, changes: Mapping[str, Any], key: str) -> bool:
    """Whether an arm has another architecture, or another loss, than the shared settings."""
    return key in changes and changes[key].casefold() != flat_settings(shared)[key].casefold()


def _inherited_gate(shared: Settings, changes: Mapping[str, Any]) -> str | list[str]:
    """The gate of an arm that names none."""
    if _replaces(shared, changes, _ARCHITECTURE):
        return CONTROL
    # Asking a network for its gates imports torch.
    return shared.gate if shared.network.architecture == "unet" else suited_to_architecture(shared).gate


def inherited(values: Mapping[str, Any], shared: Settings, changes: Mapping[str, Any]) -> dict[str, Any]:
    """These settings, without the ones that belong to a network or a loss that the arm replaces."""
    dropped = tuple(prefix for key, prefix in _BELONGS_TO.items() if _replaces(shared, changes, key))
    return {key: value for key, value in values.items() if not key.startswith(dropped)}


def _require_new_names(names: Sequence[str], taken: Collection[str]) -> None:
    for index, name in enumerate(names):
        if name.casefold() in map(str.casefold, [*taken, *names[:index]]):
            raise InputError(f"There are two arms named {name!r}.", "Give this one another name.")
        if not _NAME.fullmatch(name):
            remedy = "Use up to 60 letters and digits, with any of _ + - . or a space between them."
            raise InputError(f"An arm cannot be named {name!r}, since its folder takes that name.", remedy)


def require_as_recorded(arms: Arms, record: Mapping[str, Any], study: AnyPath) -> None:
    """Refuse an arm if the study's record has another of that name."""
    for (name, changes), (known, recorded) in product(arms.items(), record["arms"].items()):
        if known.casefold() == name.casefold() and (known, recorded["changes"]) != (name, changes):
            cause = f"The study has an arm {known!r} already, with other settings."
            raise InputError(cause, "Give this one another name.", study)


def with_reported(arms: Arms, seed_count: int, record: Mapping[str, Any]) -> tuple[Arms, int]:
    """Add the arms and seeds of earlier reports. To drop one would evade the correction for several comparisons."""
    reported = record.get("reported", {"arms": [], "seeds": 0})
    earlier = {arm: record["arms"][arm]["changes"] for arm in reported["arms"]}
    return earlier | arms, max(seed_count, reported["seeds"])


def _changes(name: str, own: Settings, shared: Settings) -> dict[str, Any]:
    """What an arm's own config sets, as far as an arm may."""
    given = own.given()
    common = flat_settings(shared)
    if own.init:
        raise InputError(f"The arm {name!r} sets `init`, and a study trains every arm from the start.", "Leave it out.")
    overruled = [key for key in given if not _ARM_KEYS.fullmatch(key) and given[key] not in (None, common[key])]
    if overruled:
        warn(f"All arms share these settings, so those of {name!r} are not used: {', '.join(overruled)}.")
    beneath = inherited(common, shared, given)
    return {key: _laid_over(beneath.get(key), value) for key, value in given.items() if _ARM_KEYS.fullmatch(key)}


def _laid_over(shared: Any, own: Any) -> Any:
    """An arm's value, with those of the shared options that it does not set."""
    if isinstance(shared, dict) and isinstance(own, dict):
        return shared | {key: _laid_over(shared.get(key), value) for key, value in own.items()}
    return own


def planned_for(control: Settings, changes: Mapping[str, Any]) -> dict[str, Any]:
    """What a later arm takes over from the control, for which an earlier release may have planned by other rules."""
    # A gate for each level sets the depth of the network.
    own_plan = isinstance(changes["gate"], list) or any(key.startswith(_PLAN_KEYS) for key in changes)
    keys = ["training.foreground_fraction"]
    if not own_plan:
        keys += [*_PLAN_KEYS, "training.augmentation"]
    if not _replaces(control, changes, _LOSS):
        keys += ["training.missed_label_weight"]
    return {key: value for key, value in flat_settings(control).items() if key.startswith(tuple(keys))}


def method_of(resolved: Mapping[str, Any]) -> Method:
    """The plug-ins in an arm's stored settings. These may name some that are no longer registered."""
    network = NetworkSettings(**resolved["network"])
    training = TrainingSettings(**resolved["training"])
    gate = resolved["gate"] if isinstance(resolved["gate"], str) else ", ".join(resolved["gate"])
    if network.block_gate != CONTROL:
        gate += f" (blocks: {network.block_gate})"
    return Method(gate, network.architecture, training.loss, ", ".join(training.transforms) or "none")


def departures(name: str, changes: Mapping[str, Any], arm: Settings, control: Settings) -> dict[str, Any]:
    """The resolved settings in which an arm differs from the control. Of its gates' options, only those that it set."""
    ours = flat_settings(arm) | {_OPTIONS: changes.get(_OPTIONS)}
    theirs = flat_settings(control) | {_OPTIONS: None}
    found = {key: value for key, value in ours.items() if _ARM_KEYS.fullmatch(key) and value != theirs[key]}
    if _replaces(control, changes, _ARCHITECTURE):
        # The variants of one network say nothing about another.
        found = {key: value for key, value in found.items() if key in changes or not key.startswith("network.")}
    planned = [key for key in found if key.startswith("plan.")]
    if planned and not any(key.startswith(_PLAN_KEYS) for key in changes):
        cause = f"The arm {name!r} has another {', '.join(planned)} than the control."
        warn(cause, "For an equal contest, fix these for all arms with --set.")
    return found
