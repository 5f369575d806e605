"""The base of every schema, and the refusal of values that do not fit one."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from segattn.errors import InputError, Location, unknown_name


class Section(BaseModel):
    """An immutable group of settings. An unknown key is refused with a list of the valid ones."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping):
            for key in values:
                if key not in cls.model_fields:
                    raise unknown_name("key", key, cls.model_fields)
        return values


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
