"""`segattn check`: every problem in a dataset, at once."""

from collections.abc import Sequence

from segattn.config.files import ConfigSource, Overrides, load_settings
from segattn.data.check import CheckReport, check_dataset
from segattn.data.layouts import find_dataset
from segattn.errors import AnyPath


def check(
    dataset: AnyPath,
    *,
    config: ConfigSource = None,
    overrides: Overrides = None,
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
    settings = load_settings(config, overrides, image, label)
    found = find_dataset(dataset, image=settings.image_patterns, label=settings.label_pattern)
    return check_dataset(found, labels=settings.label_map, grid_mismatch=settings.grid_mismatch)
