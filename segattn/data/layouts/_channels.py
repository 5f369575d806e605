"""Which files are the channels of one scan, and in which order a model takes them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from segattn.data.case_names import folded, name_of
from segattn.data.cases import Case, Dataset, FoundCases
from segattn.errors import InputError, Problem

# A column or pattern by one of these names says nothing about what the scan shows.
GENERIC_NAMES = ("image", "images", "img", "scan", "scans", "volume", "input", "file", "path", "dicom")

# Files by the name of their case, and then by their channel's number.
Numbered = dict[str, dict[int, Path]]


def numbered_channels(files: Sequence[Path]) -> Numbered:
    """The files by case and by the number in `_0000`; empty unless all have one, and some have 0."""
    numbered: Numbered = defaultdict(dict)
    for file in files:
        match = re.fullmatch(r"(.+)_([0-9]{4})", name_of(file))
        if not match or int(match[2]) in numbered[match[1]]:
            return {}
        numbered[match[1]][int(match[2])] = file
    return numbered if any(0 in channels for channels in numbered.values()) else {}


def common_channel_count(numbered: Numbered) -> int:
    """The number of channels, if every case has exactly `_0000` up to the same last number; otherwise 0."""
    count = max(map(len, numbered.values()), default=0)
    return count if all(sorted(channels) == list(range(count)) for channels in numbered.values()) else 0


def cases_of_channels(numbered: Numbered, count: int) -> FoundCases:
    """The cases that have just the channels 0 to `count` - 1, and a problem for each of the others."""
    cases, problems = [], []
    for name, files in numbered.items():
        if sorted(files) == list(range(count)):
            cases.append(Case(name, tuple(files[number] for number in range(count))))
        else:
            found = ", ".join(f"_{number:04}" for number in sorted(files))
            expected = "_0000" + (f" to _{count - 1:04}" if count > 1 else " alone")
            cause = f"The case {name!r} has the channel files {found}, where {expected} is expected."
            problems.append(Problem("error", cause, "Give every case the same channels.", str(files[min(files)])))
    return cases, problems


def channel_names(names: Sequence[str], file: Path) -> tuple[str, ...]:
    """The names that columns or patterns give their channels; empty where they give none."""
    if _is_unnamed(names):
        return ()
    if not all(names) or len({folded(name) for name in names}) < len(names):
        raise InputError(f"The channels are named {', '.join(map(repr, names))}.", "Give each a name of its own.", file)
    return tuple(names)


def order_channels(dataset: Dataset, channels: Sequence[str]) -> Dataset:
    """The dataset with its channels in the order of a model's, which are matched by name in any letter case.

    Where either side has no names the order stays, and only the count can be checked, once voxels are read.
    """
    given = list(map(folded, dataset.channels))
    wanted = list(map(folded, channels))
    if _is_unnamed(given) or _is_unnamed(wanted) or given == wanted:
        return dataset
    if sorted(given) != sorted(wanted) or len(set(given)) < len(given):
        raise InputError(
            f"The channels are {', '.join(dataset.channels)}, but the model takes {', '.join(channels)}.",
            "Give just the model's channels, by these names: as the columns of a manifest, or as in "
            f"--image '{channels[0]}={{case}}/...'.",
            dataset.path,
        )
    if any(len(case.images) != len(given) for case in dataset.cases):
        raise InputError(
            f"The files hold the channels in the order {', '.join(dataset.channels)}, but the model takes "
            f"{', '.join(channels)}.",
            "Store them in the model's order, or as one file a channel.",
            dataset.path,
        )
    order = [given.index(name) for name in wanted]
    cases = (replace(case, images=tuple(case.images[index] for index in order)) for case in dataset.cases)
    return replace(dataset, cases=tuple(cases), channels=tuple(channels))


def _is_unnamed(names: Sequence[str]) -> bool:
    return not any(names) or (len(names) == 1 and folded(names[0]) in GENERIC_NAMES)
