"""What the options of gates share."""

from typing import Annotated

from pydantic import AfterValidator, Field

from segattn.errors import InputError
from segattn.layers import PerAxis, per_axis
from segattn.runtime.options import declared as declared


def _odd(size: int) -> int:
    if size % 2 == 0:
        raise ValueError("Input should be odd")
    return size


OddInt = Annotated[int, Field(gt=0), AfterValidator(_odd)]


def for_each_axis(value: PerAxis, spatial_dims: int, option: str, gate: str) -> tuple[int, ...]:
    """An option that is one number for all axes, or a list with one for each."""
    values = per_axis(value, spatial_dims)
    if len(values) != spatial_dims:
        raise InputError(
            f"The option {option!r} of the gate {gate!r} cannot be {value!r}.",
            f"Give one number, or one for each of the {spatial_dims} axes.",
        )
    return values
