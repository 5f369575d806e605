"""The schema of what was typical in training, as a model stores it. It holds statistics, and nothing of one case."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveInt

from segattn.config.schema import Section

_BY_AXIS = Field(min_length=3, max_length=3)


class Spread(Section):
    """The mean and the standard deviation of a quantity over the training cases."""

    mean: float
    std: NonNegativeFloat


class TypicalLabel(Section):
    """One label, in the training cases where it was drawn.

    Attributes:
        presence: The chance that a case holds it.
        log_size: Of the logarithm of its volume in mm³ or, in single slices, of its area in mm².
        parts: The most connected parts that it had.
        thickness_mm: How thick it is in the thinner cases, along each canonical axis.
    """

    presence: Annotated[float, Field(ge=0, le=1)]
    log_size: Spread
    parts: PositiveInt
    thickness_mm: Annotated[list[float], _BY_AXIS]


class Typical(Section):
    """What the review of a prediction compares it with.

    Attributes:
        single_slices: Whether the cases were single slices and not volumes.
        log_extent: For each canonical axis, of the logarithm of the field of view in mm. None if the scans were flat.
        appearance: For each channel, of each trait that `appearance` measures.
        labels: By name, each label that at least five cases held.
    """

    single_slices: bool
    log_extent: Annotated[list[Spread | None], _BY_AXIS]
    appearance: list[list[Spread]]
    labels: dict[str, TypicalLabel]
