"""The gate registry. Every module here without a leading underscore is one gate, named after its file.

Listing the names imports no torch.
"""

import inspect
import pkgutil
import re
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

from segattn.errors import InputError, unknown_name

if TYPE_CHECKING:
    from segattn.gates._interface import Gate

ENTRY_POINT_GROUP = "segattn.gates"

_BUILT_IN = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
_registered: dict[str, type["Gate"]] = {}


def list_gates() -> list[str]:
    """The names of the built-in, registered and installed gates."""
    return sorted({*_BUILT_IN, *_registered, *entry_points(group=ENTRY_POINT_GROUP).names})


def register_gate(name: str, gate: type["Gate"]) -> None:
    """Make a subclass of `Gate` usable by name. Registering a name again, as notebooks do, replaces it."""
    if name in _BUILT_IN or not re.fullmatch(r"[A-Za-z][\w-]*", name):
        raise InputError(
            f"A gate cannot be named {name!r}.",
            "Use letters, digits, '_' and '-', and no name of a built-in gate.",
        )
    _registered[name] = _checked(name, gate)


def gate_class(name: str) -> type["Gate"]:
    if name in _BUILT_IN:
        module = import_module(f"{__name__}.{name}")
        return next(
            cls for cls in vars(module).values() if _is_gate(cls) and cls.__module__ == module.__name__
        )
    if name in _registered:
        return _registered[name]
    for entry_point in entry_points(group=ENTRY_POINT_GROUP, name=name):
        return _checked(name, entry_point.load())
    raise unknown_name("gate", name, list_gates())


def gate_options(name: str) -> dict[str, Any]:
    """A gate's options, with their defaults."""
    parameters = inspect.signature(gate_class(name)).parameters.values()
    return {
        parameter.name: parameter.default
        for parameter in parameters
        if parameter.kind is parameter.KEYWORD_ONLY
    }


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
    """
    from segattn.gates._interface import Features
    from segattn.layers import per_axis

    valid = gate_options(name)
    for option in options:
        if option not in valid:
            raise unknown_name(f"option of the gate {name!r}:", option, valid)
    features = Features(
        spatial_dims,
        channels,
        context_channels,
        per_axis(stride, spatial_dims),
        per_axis(kernel, spatial_dims),
        norm,
    )
    return gate_class(name)(features, **options)


def _is_gate(value: object) -> bool:
    from segattn.gates._interface import Gate

    return isinstance(value, type) and issubclass(value, Gate)


def _checked(name: str, gate: type["Gate"]) -> type["Gate"]:
    if not _is_gate(gate) or inspect.isabstract(gate):
        raise InputError(f"The gate {name!r} is {gate!r}.", "Subclass segattn.Gate, and implement modulate.")
    return gate
