"""Finding the cases in a user's files. No voxel is read here.

Each file whose name has no leading underscore is one layout: `decathlon`, `folders`, `manifest` and `patterns`.
The files with an underscore hold what the layouts share, and what other commands build on them.

To add a layout, write a file with a function `from_NAME(path)` that returns a `Dataset`, and call it from
`_read_layout` below. It raises `InputError` if it cannot make sense of the whole, and puts the faults of single
cases in `Dataset.problems`.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from segattn.config import Settings
from segattn.data.case_names import name_clashes
from segattn.data.cases import Dataset
from segattn.data.layouts._channels import order_channels
from segattn.data.layouts._pairing import pair_masks
from segattn.data.layouts._paths import require_path
from segattn.data.layouts._prediction_inputs import find_scans
from segattn.data.layouts.decathlon import from_decathlon
from segattn.data.layouts.folders import entries_named, from_folders
from segattn.data.layouts.manifest import from_manifest, is_manifest
from segattn.data.layouts.patterns import from_patterns
from segattn.errors import AnyPath, InputError, refusing_os_errors


def requested_dataset(path: AnyPath, settings: Settings) -> Dataset:
    """The dataset at a path, with the patterns and sizes that the settings give."""
    dataset = find_dataset(path, image=settings.image_patterns, label=settings.label_pattern)
    cases = []
    for case in dataset.cases:
        own = case.spacing_mm if settings.spacing_from == "auto" else None
        cases.append(replace(case, spacing_mm=settings.spacing_mm or own, spacing_from=settings.spacing_from))
    return replace(dataset, cases=cases)


@refusing_os_errors()
def find_dataset(path: AnyPath, *, image: Sequence[str] = (), label: str | None = None) -> Dataset:
    """The labelled cases of a folder, a dataset.json or a manifest.

    Args:
        path: What the user named.
        image: Patterns under `path`, one a channel, each perhaps with `name=` in front.
        label: The pattern of the masks.

    Returns:
        The dataset. Faults of single cases are in its `problems`, so that all can be listed at once.

    Raises:
        InputError: If the layout as a whole cannot be understood.
    """
    path = require_path(path)
    dataset = _read_layout(path, image, label)
    return replace(
        dataset,
        path=path,
        cases=tuple(sorted(dataset.cases, key=lambda case: case.name)),
        problems=(*dataset.problems, *name_clashes(dataset.cases)),
    )


def _read_layout(path: Path, image: Sequence[str], label: str | None) -> Dataset:
    """Tell which layout the user means, and read it."""
    if image or label:
        if not (image and label):
            raise InputError(
                "--image and --label describe a dataset together, but only one is given.",
                "Give both, as in --image '{case}/ct.nii.gz' --label '{case}/mask.nii.gz'.",
                path,
            )
        return from_patterns(path, image, label)
    if path.is_dir():
        descriptions = entries_named(path, ["dataset.json"])
        return from_decathlon(descriptions[0]) if descriptions else from_folders(path)
    if path.suffix.lower() == ".json":
        return from_decathlon(path)
    if is_manifest(path):
        return from_manifest(path, labelled=True)
    raise InputError(
        "This file is not a dataset.",
        "Give a dataset's folder or a CSV manifest. Save a spreadsheet as CSV first.",
        path,
    )
