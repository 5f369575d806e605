"""The arms of a study: what each changes, by dotted key, in the settings that they all share."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from segattn.config import Settings
from segattn.config.files import ConfigSource, load_settings
from segattn.errors import InputError, warn
from segattn.evaluation.comparison import CONTROL
from segattn.gates import as_registered
from segattn.runs.folder import flat_settings

Arms = dict[str, dict[str, Any]]

# The keys that an arm may set. The others say on what, for how long and how the arms are compared.
_ARM_KEYS = re.compile(r"gate|dim|(plan|network)\..*|training\.(?!workers|checkpoint_every).*")
_PLAN_KEYS = ("plan.", "dim")
_RECIPE_KEYS = ("training.foreground_fraction", "training.missed_label_weight")
_OPTIONS = "network.gate_options"
_NAME = re.compile(r"\w([\w +.-]{0,58}\w)?")


def gather_arms(shared: Settings, gates: Sequence[str], configs: Mapping[str, ConfigSource]) -> Arms:
    """The control, then the gates, then the configs. With neither, the gate of the shared settings is the one arm."""
    if isinstance(gates, str):
        gates = gates.split(",")
    named = [as_registered(gate.replace(" ", "")) for gate in gates if gate.strip()]
    arms: Arms = {gate: {"gate": gate} for gate in (CONTROL, *named)}
    if not (named or configs):
        arms[shared.gate if isinstance(shared.gate, str) else "-".join(shared.gate)] = {"gate": shared.gate}
    # Refuses an unknown gate.
    for changes in arms.values():
        load_settings(None, changes)
    for name, config in configs.items():
        if name.casefold() in map(str.casefold, arms):
            raise InputError(f"There are two arms named {name!r}.", "Give this one another name.")
        if not _NAME.fullmatch(name):
            remedy = "Use up to 60 letters and digits, with any of _ + - . or a space between them."
            raise InputError(f"An arm cannot be named {name!r}, since its folder takes that name.", remedy)
        changes = _changes(name, load_settings(config), shared)
        if "gate" not in changes and shared.gate != CONTROL:
            cause = f"The arm {name!r} names no gate, so it has {shared.gate}, which the control lacks."
            warn(cause, "To test its other settings alone, add `gate: none`.", severity="note")
        arms[name] = {"gate": shared.gate} | changes
    if len(arms) < 2:
        raise InputError("There is nothing to compare with the control.", "Name a gate with --gates, or give an --arm.")
    return arms


def _changes(name: str, own: Settings, shared: Settings) -> dict[str, Any]:
    """What an arm's own config sets, as far as an arm may."""
    given = own.given()
    common = flat_settings(shared)
    if own.init:
        raise InputError(f"The arm {name!r} sets `init`, and a study trains every arm from the start.", "Leave it out.")
    overruled = [key for key in given if not _ARM_KEYS.fullmatch(key) and given[key] not in (None, common[key])]
    if overruled:
        warn(f"All arms share these settings, so those of {name!r} are not used: {', '.join(overruled)}.")
    if _OPTIONS in given:
        ours, theirs = given[_OPTIONS], common[_OPTIONS]
        given[_OPTIONS] = {gate: theirs.get(gate, {}) | ours.get(gate, {}) for gate in theirs | ours}
    return {key: value for key, value in given.items() if _ARM_KEYS.fullmatch(key)}


def planned_for(control: Settings, changes: Mapping[str, Any]) -> dict[str, Any]:
    """What a later arm takes over from the control, for which an earlier release may have planned by other rules."""
    # A gate for each level sets the depth of the network.
    own_plan = isinstance(changes["gate"], list) or any(key.startswith(_PLAN_KEYS) for key in changes)
    keys = _RECIPE_KEYS if own_plan else _RECIPE_KEYS + _PLAN_KEYS + ("training.augmentation",)
    return {key: value for key, value in flat_settings(control).items() if key.startswith(keys)}


def departures(name: str, changes: Mapping[str, Any], arm: Settings, control: Settings) -> dict[str, Any]:
    """The resolved settings in which an arm differs from the control. Of its gates' options, only those that it set."""
    ours = flat_settings(arm) | {_OPTIONS: changes.get(_OPTIONS)}
    theirs = flat_settings(control) | {_OPTIONS: None}
    found = {key: value for key, value in ours.items() if _ARM_KEYS.fullmatch(key) and value != theirs[key]}
    planned = [key for key in found if key.startswith("plan.")]
    if planned and not any(key.startswith(_PLAN_KEYS) for key in changes):
        cause = f"The arm {name!r} has another {', '.join(planned)} than the control."
        warn(cause, "For an equal contest, fix these for all arms with --set.")
    return found
