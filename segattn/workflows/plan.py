"""`segattn plan`: what `train` would do, and why."""

from collections.abc import Sequence
from typing import Any

from segattn.config import Plan
from segattn.config.files import ConfigSource, Overrides, load_settings
from segattn.errors import AnyPath
from segattn.runs.description import prepare
from segattn.runtime.progress import Progress


def plan(
    dataset: AnyPath,
    *,
    config: ConfigSource = None,
    overrides: Overrides = None,
    image: Sequence[str] = (),
    label: str | None = None,
    cache: AnyPath | None = None,
    progress: bool = True,
    **settings: Any,
) -> Plan:
    """Check a dataset and plan a run on it, as `train` would. Nothing is trained or written.

    Args:
        dataset: A dataset folder or CSV manifest, or the root of the patterns.
        config: A preset's name, a YAML file or a mapping.
        overrides: Settings by dotted key, such as {"plan.batch_size": 4}.
        image: Patterns for the images, as for `--image`.
        label: A pattern for the labels, as for `--label`.
        cache: Not used. It is accepted so that the options of `train` can be passed as they are.
        progress: Show each choice and its reason on stderr.
        **settings: As for `train`, such as `time`, `steps`, `gate`, `dim`, `init` and `device`.

    Returns:
        The plan, with the fields of a run's `plan.json`. Its `reasons` say why each was chosen.

    Raises:
        InputError: The dataset has errors or cannot be split as asked, or a setting is invalid.

    Example:
        >>> plan = segattn.plan("my_data", steps=1000, dim=2)
        >>> len(plan.patch_voxels), plan.reasons["dim"]
        (2, 'as set')
    """
    run = prepare(dataset, load_settings(config, overrides, image, label, **settings))
    Progress(progress).say(run.summary())
    return run.plan
