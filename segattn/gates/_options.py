"""A gate's options: the keyword-only arguments of its class, checked against their annotations."""

import inspect
import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PydanticUserError, TypeAdapter, ValidationError

from segattn.errors import InputError, unknown_name
from segattn.layers import PerAxis, per_axis


def _odd(size: int) -> int:
    if size % 2 == 0:
        raise ValueError("Input should be odd")
    return size


OddInt = Annotated[int, Field(gt=0), AfterValidator(_odd)]


def declared(gate: type) -> dict[str, inspect.Parameter]:
    try:
        signature = inspect.signature(gate, eval_str=True)
    except NameError:  # An annotation names what only a type checker imports.
        signature = inspect.signature(gate)
    return {name: option for name, option in signature.parameters.items() if option.kind is option.KEYWORD_ONLY}


def validated(name: str, gate: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options as they would come back from model.json, so that a saved gate is built as it first was."""
    parameters = declared(gate)
    values = {}
    for option, value in options.items():
        if option not in parameters:
            raise unknown_name(f"option of the gate {name!r}:", option, parameters)
        refusal = f"The option {option!r} of the gate {name!r} cannot be {value!r}."
        if not is_json(value):
            raise InputError(refusal, "Use finite numbers, text, true, false, null, and lists of these.")
        try:
            values[option] = _adapter(gate, option).validate_json(json.dumps(value), strict=True)
        except ValidationError as error:
            rules = dict.fromkeys(found["msg"].removeprefix("Value error, ") for found in error.errors())
            raise InputError(refusal, ", or ".join(rules).replace("or Input should", "or") + ".") from None
    return values


def is_json(value: object) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True


def for_each_axis(value: PerAxis, spatial_dims: int, option: str, gate: str) -> tuple[int, ...]:
    """An option that is one number for all axes, or a list with one for each."""
    values = per_axis(value, spatial_dims)
    if len(values) != spatial_dims:
        raise InputError(
            f"The option {option!r} of the gate {gate!r} cannot be {value!r}.",
            f"Give one number, or one for each of the {spatial_dims} axes.",
        )
    return values


@cache
def _adapter(gate: type, option: str) -> TypeAdapter[Any]:
    annotation = declared(gate)[option].annotation
    if annotation is not inspect.Parameter.empty and not isinstance(annotation, str):
        with suppress(PydanticUserError):  # A user's gate may be annotated with types that pydantic cannot check.
            return TypeAdapter(annotation)
    return TypeAdapter(Any)
