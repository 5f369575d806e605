"""Decathlon and nnU-Net folders: those with a dataset.json."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from segattn.data.case_names import distinct_names, safe_name
from segattn.data.cases import SPLIT_NAMES, Case, Dataset, Split, Use
from segattn.data.dataset_json import declared_channels, declared_labels, lower_keys, read_description
from segattn.data.layouts._paths import existing_cases, listed_path
from segattn.data.layouts.folders import SplitFolders, from_folders, join_splits, pair_folders, split_folders
from segattn.errors import InputError, Problem
from segattn.io import list_scans
from segattn.runtime.limits import within_case_limit


def from_decathlon(file: Path, use: Use) -> Dataset:
    description = read_description(file)
    channels = declared_channels(description, file)
    labels = declared_labels(description, file)
    listed = _listed_cases(description, file)
    folders = list(split_folders(file.parent, use))
    training = [case for case in listed if case.split == "train"]
    # nnU-Net v1 lists `p1.nii.gz` for the files `p1_0000.nii.gz`, so its cases must be found in the folders.
    needed = training or (listed if use == "evaluation" else [])
    if needed and (not folders or any(case.images[0].exists() for case in needed)):
        dataset = _from_list(listed, folders, file, use)
    else:
        dataset = from_folders(file.parent, use)
    return replace(dataset, channels=channels, labels=labels)


def _from_list(listed: list[Case], folders: list[SplitFolders], file: Path, use: Use) -> Dataset:
    cases, problems = existing_cases(listed, file, use)
    used = {path for case in listed for path in (*case.images, *case.masks)}
    for pair in folders:
        if pair.split != "test":
            cause = f"{file.name} does not list this file, so it is not used."
            remedy = "List it with its image and label, or delete the list `training` to use every file."
            unused = [
                path
                for folder in (pair.images, pair.masks)
                if folder
                for path in list_scans(folder)
                if path not in used
            ]
            problems += [Problem("warning", cause, remedy, str(path)) for path in unused]
        else:
            # The Decathlon lists its test images without their labels.
            paired, unpaired = pair_folders(pair, use)
            cases += [case for case in paired if Path(case.file) not in used]
            problems += unpaired if use == "evaluation" else []
    return Dataset(file.parent, join_splits(cases), problems=problems)


def _listed_cases(description: dict[str, Any], file: Path) -> list[Case]:
    by_name = description.get("dataset")
    if isinstance(by_name, dict):
        named = within_case_limit(by_name.items(), file)
        return [replace(_case(entry, "train", file), name=safe_name(name)) for name, entry in named]
    cases = []
    for key, split in SPLIT_NAMES.items():
        entries = description.get(key)
        for entry in within_case_limit(entries, file) if isinstance(entries, list) else []:
            if split == "train" or (isinstance(entry, dict) and lower_keys(entry).get("label")):
                cases.append(_case(entry, split, file))
    names = distinct_names([case.images[0] for case in cases])
    return [replace(case, name=name) for case, name in zip(cases, names, strict=True)]


def _case(entry: object, split: Split, file: Path) -> Case:
    fields = lower_keys(entry) if isinstance(entry, dict) else {}
    mask = fields.get("label")
    images = fields.get("image", fields.get("images"))
    images = images if isinstance(images, list) and images else [images]
    if not all(isinstance(path, str) and path.strip() for path in (*images, mask)):
        raise InputError(
            f"The entry {str(entry)[:200]} does not give the paths of an image and a label.",
            'Write it as in {"image": "imagesTr/p1.nii.gz", "label": "labelsTr/p1.nii.gz"}.',
            file,
        )
    return Case("", tuple(listed_path(path, file) for path in images), listed_path(str(mask), file), split=split)
