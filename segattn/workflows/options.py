"""From a function's keyword arguments to the settings that they ask for."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from segattn.config import Settings
from segattn.config.files import ConfigSource, load_settings


def requested_settings(
    config: ConfigSource, overrides: Mapping[str, Any] | None, image: Sequence[str], label: str | None, **flags: Any
) -> Settings:
    """`flags` are top-level settings, which win over the rest unless they are None."""
    flags = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in flags.items()}
    return load_settings(config, overrides, image_patterns=image, label_pattern=label, **flags)
