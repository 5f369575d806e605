"""Datasets that are a folder of images beside a folder of masks, perhaps once for each split."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import multimode

from segattn.data.case_names import folded, name_of
from segattn.data.cases import SPLIT_NAMES, Case, Dataset, FoundCases, Split
from segattn.data.layouts._channels import cases_of_channels, common_channel_count, numbered_channels
from segattn.data.layouts._pairing import ambiguous_masks, match_masks
from segattn.errors import InputError, Problem, listing
from segattn.io import list_scans
from segattn.io.paths import visible_entries

_IMAGE_FOLDERS = ("images", "image", "imgs", "img", "scans", "volumes")
_MASK_FOLDERS = ("labels", "label", "masks", "mask", "segmentations", "annotations")
_DECATHLON_SUFFIXES: dict[str, Split] = {"tr": "train", "va": "validation", "ts": "test"}


def entries_named(folder: Path, names: Sequence[str]) -> list[Path]:
    """The folder's entries that have one of these lower-case names, in any letter case."""
    return [entry for entry in visible_entries(folder) if entry.name.lower() in names]


def from_folders(root: Path) -> Dataset:
    cases, problems = [], []
    has_training_files = False
    for split, images, masks in split_folders(root):
        paired, unpaired = pair_folders(images, masks, split)
        cases += paired
        problems += unpaired
        if split != "test" and (paired or unpaired):
            has_training_files = True
    if not has_training_files:
        entries = listing(entry.name for entry in visible_entries(root))
        raise InputError(
            f"Found no scans with masks to train on. The folder holds {entries or 'nothing'}.",
            "Give a Decathlon or nnU-Net folder, a folder with images/ and labels/, or a CSV manifest; or "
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


def split_folders(root: Path) -> Iterator[tuple[Split, Path, Path]]:
    """Each split's folder of images and folder of masks."""
    for suffix, split in _DECATHLON_SUFFIXES.items():
        if pair := _folder_pair(root, [f"images{suffix}"], [f"labels{suffix}"]):
            yield split, *pair
    if pair := _folder_pair(root, _IMAGE_FOLDERS, _MASK_FOLDERS):
        yield "train", *pair
    for name, split in SPLIT_NAMES.items():
        # As in images/train and labels/train.
        if pair and (images := _subfolder(pair[0], [name])) and (masks := _subfolder(pair[1], [name])):
            yield split, images, masks
        # As in train/images and train/labels.
        if (folder := _subfolder(root, [name])) and (inner := _folder_pair(folder, _IMAGE_FOLDERS, _MASK_FOLDERS)):
            yield split, *inner


def pair_folders(image_folder: Path, mask_folder: Path, split: Split) -> FoundCases:
    """The cases that have their images and one mask, and a problem for every file that is left over."""
    masks = list_scans(mask_folder)
    scans, problems, incomplete = _group_images(list_scans(image_folder), masks)
    candidates, orphans = match_masks([*(scan.name for scan in scans), *incomplete], masks)
    cases = []
    for scan in scans:
        found = candidates[scan.name]
        if len(found) == 1:
            cases.append(replace(scan, mask=found[0], split=split))
        elif found:
            problems.append(ambiguous_masks(scan.name, found, scan.file))
        else:
            cause = f"This image has no label in {mask_folder}."
            remedy = "Add a mask of the same name, all background for a negative case, or move the image away."
            problems.append(Problem("error", cause, remedy, scan.file))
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


def _folder_pair(folder: Path, image_names: Sequence[str], mask_names: Sequence[str]) -> tuple[Path, Path] | None:
    images = _subfolder(folder, image_names)
    masks = images and _subfolder(folder, mask_names)
    return (images, masks) if images and masks else None


def _subfolder(folder: Path, names: Sequence[str]) -> Path | None:
    found = [entry for entry in entries_named(folder, names) if entry.is_dir()]
    if len(found) > 1:
        raise InputError(
            f"Either of the folders {' and '.join(entry.name for entry in found)} could be meant.",
            "Choose with patterns, as in --image 'images/{case}.nii.gz' --label 'labels/{case}.nii.gz'.",
            folder,
        )
    return found[0] if found else None
