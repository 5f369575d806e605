"""The base of every schema, and the refusal of values that do not fit one."""

from collections.abc import Mapping
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from segattn.errors import InputError, Location, unknown_name


class Section(BaseModel):
    """An immutable group of settings. An unknown key is refused with a list of the valid ones."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _read_keys_and_words(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        for key in values:
            if key not in cls.model_fields:
                raise unknown_name("key", key, cls.model_fields)
        return {key: _in_lower_case(value, cls.model_fields[key].annotation) for key, value in values.items()}


def _in_lower_case(value: Any, annotation: Any) -> Any:
    """The value with any of its type's fixed words in lower case, so that `SGD` and `CT` are understood."""
    if isinstance(value, list):
        return [_in_lower_case(item, annotation) for item in value]
    return value.lower() if isinstance(value, str) and value.lower() in _fixed_words(annotation) else value


def _fixed_words(annotation: Any) -> set[Any]:
    if get_origin(annotation) is Literal:
        return set(get_args(annotation))
    return {word for part in get_args(annotation) for word in _fixed_words(part)}


S = TypeVar("S", bound=Section)


def validated(schema: type[S], values: Mapping[str, Any], file: Location = None) -> S:
    """An instance of the schema, or a refusal that names a key at fault."""
    try:
        return schema.model_validate(values)
    except InputError as error:
        raise InputError(error.problem.cause, error.problem.remedy, file) from None
    except ValidationError as error:
        # Each branch of a union gives an error. The one that lies deepest in the value is the most telling.
        deepest = max(error.errors(), key=lambda found: len(found["loc"]))
        # The location also names the types of union branches, such as `str` and `list[str]`, which are no keys.
        key = ".".join(str(part) for part in deepest["loc"] if part != "str" and "[" not in str(part))
        rule = deepest["msg"].removeprefix("Value error, ")
        found = "is missing" if deepest["type"] == "missing" else f"cannot be {str(deepest['input'])[:80]!r}"
        raise InputError(f"`{key}` {found}.", f"{rule[0].upper()}{rule[1:]}.", file) from None
