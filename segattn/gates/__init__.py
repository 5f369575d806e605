"""The gate registry. Every module here without a leading underscore is one gate, named after its file.

Listing the names imports no torch.
"""

import inspect
import re
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

from segattn.errors import InputError, unknown_name
from segattn.runtime.options import declared
from segattn.runtime.registry import Plugin, Registry

if TYPE_CHECKING:
    from segattn.gates._interface import Gate


def _is_gate(value: object) -> bool:
    from segattn.gates._interface import Gate

    return isinstance(value, type) and issubclass(value, Gate)


def _find(module: ModuleType) -> Plugin:
    return next(cls for cls in vars(module).values() if _is_gate(cls) and cls.__module__ == module.__name__)


def _check(name: str, gate: Plugin) -> None:
    if not _is_gate(gate) or inspect.isabstract(gate):
        raise InputError(f"The gate {name!r} is {gate!r}.", "Subclass segattn.Gate, and implement modulate.")
    taken = inspect.signature(create_gate).parameters.keys() - {"options"}
    for option in taken & declared(gate).keys():
        cause = f"The gate {name!r} cannot have the option {option!r}."
        raise InputError(cause, f"Use none of the names {', '.join(sorted(taken))}.")


GATES = Registry("gate", __name__, "segattn.gates", _check, find=_find)


def list_gates() -> list[str]:
    """List the gates that can be used by name.

    Returns:
        The names of the built-in, registered and installed gates, in alphabetical order.

    Example:
        >>> segattn.list_gates()
        ['attention', 'bam', 'cbam', ...]
    """
    return GATES.names()


def as_registered(description: str) -> str:
    """A gate's name, or a chain of them, in the registry's letter case."""
    return re.sub(r"[\w-]+", lambda word: GATES.spelled(word[0]), description)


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
    GATES.register(name, gate)


def gate_class(name: str) -> type["Gate"]:
    return cast(type["Gate"], GATES.get(name))


def gate_options(name: str) -> dict[str, Any]:
    """A gate's options, with their defaults."""
    return GATES.defaults(name)


def describe_gates() -> list[dict[str, Any]]:
    """Each usable gate's `name`, `paper`, `attends_to` and `options` with their defaults, as JSON values."""
    gates = {name: gate_class(name) for name in GATES.usable()}
    return [
        {"name": name, "paper": gate.paper, "attends_to": gate.attends_to, "options": gate_options(name)}
        for name, gate in gates.items()
    ]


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
    options = GATES.check_options(name, options)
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
