"""A plug-in's options: its keyword-only arguments, checked against their annotations."""

import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from segattn.errors import InputError


def arguments(plugin: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(plugin, eval_str=True).parameters)
    except NameError:  # An annotation names what only a type checker imports.
        return dict(inspect.signature(plugin).parameters)


def declared(plugin: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return {name: option for name, option in arguments(plugin).items() if option.kind is option.KEYWORD_ONLY}


def validated(owner: str, option: inspect.Parameter, value: object) -> Any:
    """The value as it would come back from model.json, so that a saved plug-in is built as it first was."""
    refusal = f"The option {option.name!r} of {owner} cannot be {value!r}."
    if not is_json(value):
        raise InputError(refusal, "Use finite numbers, text, true, false, null, and lists of these.")
    try:
        return _adapter(option).validate_json(json.dumps(value), strict=True)
    except ValidationError as error:
        rules = dict.fromkeys(found["msg"].removeprefix("Value error, ") for found in error.errors())
        raise InputError(refusal, ", or ".join(rules).replace("or Input should", "or") + ".") from None


def is_json(value: object) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True


def _adapter(option: inspect.Parameter) -> TypeAdapter[Any]:
    if option.annotation is not option.empty and not isinstance(option.annotation, str):
        with suppress(PydanticUserError):  # A user's code may be annotated with types that pydantic cannot check.
            return TypeAdapter(option.annotation)
    return TypeAdapter(Any)
