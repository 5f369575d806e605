"""`segattn check`: every problem in a dataset, at once."""

from collections.abc import Sequence

from segattn.config.files import ConfigSource, Overrides, load_settings
from segattn.data.check import CheckReport, check_dataset
from segattn.data.layouts import requested_dataset
from segattn.errors import AnyPath
from segattn.volumes.sizes import SizeOption


def check(
    dataset: AnyPath,
    *,
    config: ConfigSource = None,
    overrides: Overrides = None,
    image: Sequence[str] = (),
    label: str | None = None,
    spacing_mm: SizeOption = None,
) -> CheckReport:
    """Read every file of a dataset to its end, and report its problems, worst first, with a summary.

    Args:
        dataset: A dataset folder or CSV manifest, or the root of the patterns.
        config: Settings, of which the patterns and those on labels, masks and sizes are used.
        overrides: Settings by dotted key.
        image: Patterns for the images, as for `--image`.
        label: A pattern for the labels, as for `--label`.
        spacing_mm: The size of the voxels, such as 0.2 or [1.5, 1.5, 10], in the file's own order of axes. It outranks
            what the files say.

    Returns:
        The report. A fault in the files is one of its problems, and raises nothing.

    Raises:
        InputError: No dataset is found at the path, or a setting is invalid.

    Example:
        >>> report = segattn.check("my_data")
        >>> report.ok, report.channels
        (True, 1)
    """
    settings = load_settings(config, overrides, image, label, spacing_mm=spacing_mm)
    found = requested_dataset(dataset, settings)
    labels = settings.labels_for(found.labels)
    return check_dataset(found, labels=labels, grid_mismatch=settings.grid_mismatch, kind=settings.label_kind)
