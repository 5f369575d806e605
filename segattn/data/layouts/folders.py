"""Datasets that are a folder of images beside a folder of masks, perhaps once for each split."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import multimode
from typing import NamedTuple

from segattn.data.case_names import folded, name_of
from segattn.data.cases import SPLIT_NAMES, Case, Dataset, FoundCases, Split, Use
from segattn.data.layouts._channels import cases_of_channels, common_channel_count, numbered_channels
from segattn.data.layouts._pairing import ambiguous_masks, match_masks
from segattn.errors import InputError, Problem, listing
from segattn.io import list_scans
from segattn.io.paths import visible_entries
from segattn.runtime.limits import within_case_limit

_IMAGE_FOLDERS = ("images", "image", "imgs", "img", "scans", "volumes")
_MASK_FOLDERS = ("labels", "label", "masks", "mask", "segmentations", "annotations")
_DECATHLON_SUFFIXES: dict[str, Split] = {"tr": "train", "va": "validation", "ts": "test"}


class SplitFolders(NamedTuple):
    """One split's folders. Only references to score against may lack that of the images."""

    split: Split
    images: Path | None
    masks: Path


def entries_named(folder: Path, names: Sequence[str]) -> list[Path]:
    """The folder's entries that have one of these lower-case names, in any letter case."""
    return [entry for entry in visible_entries(folder) if entry.name.lower() in names]


def from_folders(root: Path, use: Use) -> Dataset:
    cases, problems = [], []
    has_files = False
    for folders in split_folders(root, use):
        paired, unpaired = pair_folders(folders, use)
        cases += paired
        problems += unpaired
        if (folders.split != "test" or use == "evaluation") and (paired or unpaired):
            has_files = True
    if not has_files:
        entries = listing(entry.name for entry in visible_entries(root))
        wanted = "masks to score against" if use == "evaluation" else "scans with masks to train on"
        raise InputError(
            f"Found no {wanted}. The folder holds {entries or 'nothing'}.",
            "Give a Decathlon, nnU-Net or BIDS folder, a folder with images/ and labels/, or a CSV manifest; or "
            "describe the tree, as in --image '{case}/ct.nii.gz' --label '{case}/mask.nii.gz'.",
            root,
        )
    return Dataset(root, join_splits(cases), problems=problems)


def join_splits(cases: list[Case]) -> list[Case]:
    """Join the cases that were found split by split. Without a validation split, the training cases are left open."""
    # Many datasets number each split from 1 again, so there the split becomes part of the name.
    if len({folded(case.name) for case in cases}) < len({(case.split, folded(case.name)) for case in cases}):
        cases = [case if case.split == "train" else replace(case, name=f"{case.split}_{case.name}") for case in cases]
    if any(case.split == "validation" for case in cases):
        return cases
    return [replace(case, split=None) if case.split == "train" else case for case in cases]


def split_folders(root: Path, use: Use) -> Iterator[SplitFolders]:
    """Each split's folder of images and folder of masks."""

    def pair(
        split: Split, images: tuple[Path | None, Sequence[str]], masks: tuple[Path | None, Sequence[str]]
    ) -> list[SplitFolders]:
        """The two folders, each given as its parent and the names that it may have; empty if they are not there."""
        image_folder = _subfolder(*images)
        mask_folder = _subfolder(*masks) if image_folder or use == "evaluation" else None
        return [SplitFolders(split, image_folder, mask_folder)] if mask_folder else []

    for suffix, split in _DECATHLON_SUFFIXES.items():
        yield from pair(split, (root, [f"images{suffix}"]), (root, [f"labels{suffix}"]))
    outer = pair("train", (root, _IMAGE_FOLDERS), (root, _MASK_FOLDERS))
    yield from outer
    for name, split in SPLIT_NAMES.items():
        # As in images/train and labels/train.
        for _, images, masks in outer:
            yield from pair(split, (images, [name]), (masks, [name]))
        # As in train/images and train/labels.
        folder = _subfolder(root, [name])
        yield from pair(split, (folder, _IMAGE_FOLDERS), (folder, _MASK_FOLDERS))


def pair_folders(folders: SplitFolders, use: Use) -> FoundCases:
    """The cases that have their images and one mask, and a problem for every file that is left over.

    To evaluation, a mask without an image is a case too, and an image without a mask is nothing.
    """
    split, image_folder, mask_folder = folders
    masks = within_case_limit(list_scans(mask_folder), mask_folder)
    scans, problems, incomplete = _group_images(list_scans(image_folder) if image_folder else [], masks)
    within_case_limit(scans, image_folder)
    candidates, orphans = match_masks([*(scan.name for scan in scans), *incomplete], masks)
    if use == "evaluation":
        problems = []
        orphans += [mask for name in sorted(incomplete) for mask in candidates[name]]
    cases = []
    for scan in scans:
        found = candidates[scan.name]
        if len(found) == 1:
            cases.append(replace(scan, mask=found[0], split=split))
        elif found:
            problems.append(ambiguous_masks(scan.name, found, scan.file))
        elif use != "evaluation":
            cause = f"This image has no label in {mask_folder}."
            remedy = "Add a mask of the same name, all background for a negative case, or move the image away."
            problems.append(Problem("error", cause, remedy, scan.file))
    if use == "evaluation":
        return cases + [Case(name_of(mask), (), mask, split=split) for mask in orphans], problems
    for mask in orphans:
        cause = f"This label has no image of its own in {image_folder}."
        problems.append(Problem("error", cause, "Add an image of the same name, or move it away.", str(mask)))
    if split == "test":
        # Test cases are never read, and a test folder without any masks is no fault at all.
        problems = [replace(problem, severity="warning") for problem in problems if masks]
    return cases, problems


def _group_images(files: list[Path], masks: list[Path]) -> tuple[list[Case], list[Problem], set[str]]:
    """The scans, the problems of those that lack a channel, and the names of the latter."""
    numbered = numbered_channels(files)
    # The masks settle what the numbers leave open: `scan_0001` with a mask of its own is no channel, and a
    # mask `p1` shows that `p1_0000` is one even where another case lacks a file.
    later = [name_of(file) for case in numbered.values() for number, file in case.items() if number]
    own_masks = any(match_masks(later, masks)[0].values())
    if own_masks or not (common_channel_count(numbered) or numbered.keys() & map(name_of, masks)):
        return [Case(name_of(file), (file,)) for file in files], [], set()
    count = max(multimode(max(channels) + 1 for channels in numbered.values()))
    cases, problems = cases_of_channels(numbered, count)
    return cases, problems, set(numbered) - {case.name for case in cases}


def _subfolder(folder: Path | None, names: Sequence[str]) -> Path | None:
    found = [entry for entry in entries_named(folder, names) if entry.is_dir()] if folder else []
    if len(found) > 1:
        raise InputError(
            f"Either of the folders {' and '.join(entry.name for entry in found)} could be meant.",
            "Choose with patterns, as in --image 'images/{case}.nii.gz' --label 'labels/{case}.nii.gz'.",
            folder,
        )
    return found[0] if found else None
