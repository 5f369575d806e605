"""Durations as users type them."""

import re
from typing import Annotated

from pydantic import AfterValidator

_SECONDS = {"s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"(\d+(?:\.\d+)?)\s*(sec|min|s|m|h|d)\s*"


def parse_duration(text: str) -> float:
    """The seconds in "90s", "10m" or "1h30m"."""
    text = text.strip().lower()
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_DURATION_PART, text))
    if not re.fullmatch(f"({_DURATION_PART})+", text) or not seconds:
        raise ValueError("give a duration with its unit, such as 90s, 10m or 2h")
    return seconds


def _checked_duration(text: str) -> str:
    parse_duration(text)
    return text


Duration = Annotated[str, AfterValidator(_checked_duration)]
