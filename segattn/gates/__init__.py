"""The gate registry. Every module here without a leading underscore is one gate, named after its file.

Listing the names imports no torch.
"""

import inspect
import pkgutil
import re
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

from segattn.errors import InputError, unknown_name, warn

if TYPE_CHECKING:
    from segattn.gates._interface import Gate

ENTRY_POINT_GROUP = "segattn.gates"

_BUILT_IN = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
_registered: dict[str, type["Gate"]] = {}


def list_gates() -> list[str]:
    """List the gates that can be used by name.

    Returns:
        The names of the built-in, registered and installed gates, in alphabetical order.

    Example:
        >>> segattn.list_gates()
        ['attention', 'bam', 'cbam', ...]
    """
    return sorted({*_BUILT_IN, *_registered, *entry_points(group=ENTRY_POINT_GROUP).names})


def as_registered(description: str) -> str:
    """A gate's name, or a chain of them, in the registry's letter case. Papers write CBAM and SE."""

    def respell(word: re.Match[str]) -> str:
        if word[0] in _BUILT_IN:
            return word[0]
        alike = [name for name in list_gates() if name.casefold() == word[0].casefold()]
        return alike[0] if len(alike) == 1 else word[0]

    return re.sub(r"[\w-]+", respell, description)


def register_gate(name: str, gate: type["Gate"]) -> None:
    """Make a subclass of `Gate` usable by name. Registering a name again, as notebooks do, replaces it.

    Args:
        name: A letter, followed by letters, digits, "_" or "-".
        gate: The class. Its keyword-only arguments become the gate's options.

    Raises:
        InputError: The name is malformed or belongs to a built-in gate, the class is not a `Gate` that implements
            `modulate`, or an option has a reserved name or a default that JSON cannot store.

    Example:
        >>> class SelfGate(segattn.Gate):
        ...     def modulate(self, x, context, expose):
        ...         return x * expose("full", "full", x.sigmoid())
        >>> segattn.register_gate("self", SelfGate)
        >>> "self" in segattn.list_gates()
        True
    """
    if name in _BUILT_IN or not re.fullmatch(r"[A-Za-z][\w-]*", name):
        raise InputError(
            f"A gate cannot be named {name!r}.",
            "Use letters, digits, '_' and '-', and no name of a built-in gate.",
        )
    _registered[name] = _checked(name, gate)


def gate_class(name: str) -> type["Gate"]:
    if name in _BUILT_IN:
        module = import_module(f"{__name__}.{name}")
        return next(cls for cls in vars(module).values() if _is_gate(cls) and cls.__module__ == module.__name__)
    if name in _registered:
        return _registered[name]
    for entry_point in entry_points(group=ENTRY_POINT_GROUP, name=name):
        try:
            gate = entry_point.load()
        except Exception as error:  # Importing someone else's package can raise anything.
            raise InputError(
                f"The gate {name!r} cannot be loaded from {entry_point.value}: {error!r}.",
                "Repair or uninstall the package that provides it.",
            ) from error
        return _checked(name, gate)
    raise unknown_name("gate", name, list_gates())


def gate_options(name: str) -> dict[str, Any]:
    """A gate's options, with their defaults."""
    from segattn.gates._options import declared

    return {option: parameter.default for option, parameter in declared(gate_class(name)).items()}


def check_gate_options(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options as the gate will get them. Unknown names and invalid values are refused."""
    from segattn.gates._options import validated

    return validated(name, gate_class(name), options)


def describe_gates() -> list[dict[str, Any]]:
    """Each gate's `name`, `paper`, `attends_to` and `options` with their defaults, as JSON values.

    An installed gate that cannot be loaded is left out, with a warning.
    """
    descriptions = []
    for name in list_gates():
        try:
            gate, options = gate_class(name), gate_options(name)
        except InputError as error:
            warn(error.problem.cause, error.problem.remedy)
        else:
            descriptions.append({"name": name, "paper": gate.paper, "attends_to": gate.attends_to, "options": options})
    return descriptions


def create_gate(
    name: str,
    *,
    spatial_dims: int,
    channels: int,
    context_channels: int | None = None,
    stride: int | Sequence[int] = 2,
    kernel: int | Sequence[int] = 3,
    norm: str = "batch",
    **options: Any,
) -> "Gate":
    """Build a gate for features (N, channels, *S).

    Args:
        name: One of `list_gates()`.
        spatial_dims: 2 or 3.
        channels: The width of the features to gate.
        context_channels: The width of the coarser decoder features, which only some gates read.
        stride: How much coarser those are along each axis.
        kernel: The network's kernel size at this level; 1 marks an axis of thick slices.
        norm: "batch", "instance" or "group", for the gate's norms over positions.
        **options: The gate's own options, which `segattn gates` lists.

    Returns:
        The gate, with new random weights. Call it as `gate(x)`, or as `gate(x, context)`.

    Raises:
        InputError: The name or an option is unknown, a value is invalid, or the gate needs `context_channels`.

    Example:
        >>> import torch
        >>> gate = segattn.create_gate("se", spatial_dims=3, channels=16, reduction=4)
        >>> gate(torch.randn(2, 16, 8, 8, 4)).shape
        torch.Size([2, 16, 8, 8, 4])
    """
    from segattn.gates._interface import Features
    from segattn.gates._options import for_each_axis
    from segattn.layers import NORMS

    name = as_registered(name)
    options = check_gate_options(name, options)
    if spatial_dims not in (2, 3):
        raise InputError(f"A gate cannot have spatial_dims={spatial_dims!r}.", "Use 2 or 3.")
    if channels < 1:
        raise InputError(f"A gate cannot have channels={channels!r}.", "Use 1 or more.")
    if norm not in NORMS:
        raise unknown_name("norm", norm, NORMS)
    stride = for_each_axis(stride, spatial_dims, "stride", name)
    kernel = for_each_axis(kernel, spatial_dims, "kernel", name)
    features = Features(spatial_dims, channels, context_channels, stride, kernel, norm)
    return gate_class(name)(features, **options)


def _is_gate(value: object) -> bool:
    from segattn.gates._interface import Gate

    return isinstance(value, type) and issubclass(value, Gate)


def _checked(name: str, gate: type["Gate"]) -> type["Gate"]:
    from segattn.gates._options import declared, is_json

    if not _is_gate(gate) or inspect.isabstract(gate):
        raise InputError(f"The gate {name!r} is {gate!r}.", "Subclass segattn.Gate, and implement modulate.")
    taken = inspect.signature(create_gate).parameters.keys() - {"options"}
    for option, parameter in declared(gate).items():
        if option in taken or not is_json(parameter.default):
            raise InputError(
                f"The gate {name!r} cannot have the option '{parameter}'.",
                f"Give it a default that JSON can store, and none of the names {', '.join(sorted(taken))}.",
            )
    return gate
