"""`segattn check`: every problem in a dataset, at once."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from segattn.data.check import CheckReport, check_dataset
from segattn.data.layouts import find_dataset

if TYPE_CHECKING:
    from segattn.config.files import ConfigSource


def check(
    dataset: str | os.PathLike[str],
    *,
    config: "ConfigSource" = None,
    overrides: Mapping[str, Any] | None = None,
    image: Sequence[str] = (),
    label: str | None = None,
) -> CheckReport:
    """Read every file of a dataset to its end, and report its problems, worst first, with a summary.

    Args:
        dataset: A dataset folder or CSV manifest, or the root of the patterns.
        config: Settings, of which `labels`, `grid_mismatch` and the patterns are used.
        overrides: Settings by dotted key.
        image: Patterns for the images, as for `--image`.
        label: A pattern for the labels, as for `--label`.

    Returns:
        The report. A fault in the files is one of its problems, and raises nothing.

    Raises:
        InputError: No dataset is found at the path, or a setting is invalid.

    Example:
        >>> report = segattn.check("my_data")
        >>> report.ok, report.channels
        (True, 1)
    """
    if config is None and not overrides:
        return check_dataset(
            find_dataset(Path(dataset), image=[image] if isinstance(image, str) else image, label=label)
        )
    # The schemas take longer to import than a small dataset takes to check.
    from segattn.config.files import load_settings

    settings = load_settings(config, overrides, image_patterns=image, label_pattern=label)
    found = find_dataset(Path(dataset), image=settings.image_patterns, label=settings.label_pattern)
    return check_dataset(found, labels=settings.label_map, grid_mismatch=settings.grid_mismatch)
