"""Finding the cases in a user's files. No voxel is read here.

Each file whose name has no leading underscore is one layout: `bids`, `decathlon`, `dicom_export`, `folders`,
`manifest` and `patterns`. The files with an underscore hold what the layouts share, and what other commands build on
them.

To add a layout, write a file with a function `from_NAME(path, use)` that returns a `Dataset`, and call it from
`_read_layout` below. It raises `InputError` if it cannot make sense of the whole, and puts the faults of single
cases in `Dataset.problems`.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from segattn.config import Settings
from segattn.data.case_names import name_clashes
from segattn.data.cases import Case, Dataset, Use
from segattn.data.layouts._channels import order_channels
from segattn.data.layouts._not_drawn import with_not_drawn
from segattn.data.layouts._pairing import match_masks, named_masks, pair_masks
from segattn.data.layouts._paths import require_path
from segattn.data.layouts._prediction_inputs import find_scans
from segattn.data.layouts.bids import from_bids, is_bids
from segattn.data.layouts.decathlon import from_decathlon
from segattn.data.layouts.dicom_export import from_export, is_export
from segattn.data.layouts.folders import entries_named, from_folders, split_folders
from segattn.data.layouts.manifest import from_manifest, is_manifest
from segattn.data.layouts.patterns import from_patterns
from segattn.data.patients import grouped_by_name
from segattn.data.pet import with_suv
from segattn.data.structure_names import with_structures
from segattn.errors import AnyPath, InputError, refusing_os_errors
from segattn.io import list_scans
from segattn.io.paths import format_of, is_structure_set
from segattn.runtime.limits import within_case_limit


def requested_dataset(path: AnyPath, settings: Settings) -> Dataset:
    """The dataset at a path, with the patterns, sizes and groups that the settings give."""
    return _as_requested(path, settings, "training")


@refusing_os_errors()
def find_references(path: AnyPath, settings: Settings) -> Dataset | None:
    """The cases to score against, test cases included; None for a mask or a plain folder of masks.

    A case has no `images` where its scan is not there. Faults of single cases are in the dataset's `problems`.

    Raises:
        InputError: If the layout as a whole cannot be understood.
    """
    path = require_path(path)
    if settings.image_patterns or settings.label_pattern or _is_dataset(path):
        return _as_requested(path, settings, "evaluation")
    return None


def _is_dataset(path: Path) -> bool:
    if not path.is_dir():
        return is_manifest(path) or path.suffix.lower() == ".json"
    described = bool(entries_named(path, ["dataset.json", "dataset_description.json"]))
    laid_out = any(split_folders(path, "evaluation")) or is_bids(path)
    # A folder of masks stays one whatever else it holds, but a picture beside a description does not make one.
    if loose := [scan for scan in list_scans(path) if not scan.is_dir()]:
        only_pictures = all(format and format.is_picture for format in map(format_of, loose))
        return (described and laid_out) or (only_pictures and is_export(path))
    return described or laid_out or is_export(path)


def _as_requested(path: AnyPath, settings: Settings, use: Use) -> Dataset:
    sizes = settings.spacing_from == "auto"
    partial = settings.missing_masks in ("not_drawn", "empty")
    image, label = settings.image_patterns, settings.label_pattern
    dataset = find_dataset(path, image=image, label=label, use=use, sizes=sizes, partial=partial)
    dataset = with_labels(dataset, settings, use)
    dataset = with_suv(dataset, wanted=settings.suv) if use == "training" else dataset
    return grouped_by_name(dataset, settings, use) if settings.group_by_name else dataset


def with_labels(dataset: Dataset, settings: Settings, use: Use) -> Dataset:
    """The dataset, to be read as the settings say, with the structures and the undrawn labels of each case."""
    dataset = replace(dataset, cases=[_requested_case(case, settings) for case in dataset.cases])
    return with_not_drawn(with_structures(dataset, settings, use), settings, use)


def _requested_case(case: Case, settings: Settings) -> Case:
    return replace(
        case,
        spacing_mm=settings.spacing_mm or case.spacing_mm,
        spacing_from=settings.spacing_from,
        mask_threshold=settings.mask_threshold,
    )


@refusing_os_errors()
def find_dataset(
    path: AnyPath,
    *,
    image: Sequence[str] = (),
    label: str | None = None,
    use: Use = "training",
    sizes: bool = True,
    partial: bool = False,
) -> Dataset:
    """The labelled cases of a folder, a dataset.json or a manifest.

    Args:
        path: What the user named.
        image: Patterns under `path`, one a channel, each perhaps with `name=` in front.
        label: The pattern of the masks.
        use: What the cases are for.
        sizes: Whether to read a manifest's column of sizes.
        partial: Whether a case may lack the mask files of some organs.

    Returns:
        The dataset. Faults of single cases are in its `problems`, so that all can be listed at once.

    Raises:
        InputError: If the layout as a whole cannot be understood.
    """
    path = require_path(path)
    dataset = _read_layout(path, image, label, use, sizes, partial)
    within_case_limit(dataset.cases, path)
    return replace(
        dataset,
        path=path,
        cases=tuple(sorted(dataset.cases, key=lambda case: case.name)),
        problems=(*dataset.problems, *name_clashes(dataset.cases)),
    )


def _read_layout(path: Path, image: Sequence[str], label: str | None, use: Use, sizes: bool, partial: bool) -> Dataset:
    """Tell which layout the user means, and read it."""
    if image or label:
        if not label or not (image or use == "evaluation"):
            raise InputError(
                "--image and --label describe a dataset together, but only one is given.",
                "Give both, as in --image '{case}/ct.nii.gz' --label '{case}/mask.nii.gz'.",
                path,
            )
        return from_patterns(path, image, label, use, partial=partial)
    if path.is_dir():
        if descriptions := entries_named(path, ["dataset.json"]):
            return from_decathlon(descriptions[0], use)
        if not any(split_folders(path, use)) and is_bids(path):
            return from_bids(path, use, partial=partial)
        return _folders_or_export(path, use)
    if path.suffix.lower() == ".json":
        return from_decathlon(path, use)
    if is_manifest(path):
        return from_manifest(path, use, sizes=sizes, partial=partial)
    raise InputError(
        "This file is not a dataset.",
        "Give a dataset's folder or a CSV manifest. Save a spreadsheet as CSV first.",
        path,
    )


def _folders_or_export(root: Path, use: Use) -> Dataset:
    """An export may have folders called `images` and `masks`, whose files no names pair."""
    by_names = from_folders(root, use) if any(split_folders(root, use)) else None
    if by_names and any(case.images or not is_structure_set(case.masks[0]) for case in by_names.cases):
        return by_names
    export = from_export(root) if is_export(root) else None
    if export and (export.cases or not by_names):
        return export
    return by_names or from_folders(root, use)
