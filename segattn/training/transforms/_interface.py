"""The types that transforms share."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

# A patch's "image" (channels, *S) and "label" (1 or regions, *S).
Sample = Mapping[Any, Any]
Probability = Annotated[float, Field(ge=0, le=1)]
