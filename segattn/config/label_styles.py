"""The values of the settings `colours` and `codes`, which say how other programs show and name a label."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, StringConstraints, field_validator

from segattn.config.schema import Section


def _colour_text(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"#[0-9a-fA-F]{6}", value):
        raise ValueError('give a colour such as "#ff8800". It needs its quotes, since # begins a comment in YAML')
    return value.lower()


ColourText = Annotated[str, BeforeValidator(_colour_text)]


class LabelCode(Section):
    """An entry of a terminology, within the lengths that DICOM allows."""

    scheme: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=16)]
    value: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=64)]
    meaning: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=64)]

    @field_validator("scheme", "value")
    @classmethod
    def _require_plain_text(cls, text: str) -> str:
        if not re.fullmatch(r"[\w.:/+-]+", text, re.ASCII):
            raise ValueError("use only ASCII letters, digits and the signs _ . : / + -")
        return text
