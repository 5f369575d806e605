"""What each column of a manifest holds, judged by its heading and its cells."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import digits

from segattn.data.layouts._channels import GENERIC_NAMES
from segattn.data.layouts._csv_sizes import size_unit_mm
from segattn.data.layouts._paths import listed_path
from segattn.errors import InputError
from segattn.io import is_scan
from segattn.io.paths import suffix_of

# What R, pandas and spreadsheets write in a cell that has no value.
NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}

_SAMPLED_CELLS = 20
# Where a manifest has several headings of one kind, the first in these lists counts.
_HEADINGS = {
    "case": ("case", "caseid", "casename", "name", "scanid", "imageid", "id", "identifier"),
    "group": ("group", "groupid", "patient", "patientid", "subject", "subjectid", "participantid"),
    "split": ("split", "set", "subset", "partition"),
    "not_drawn": ("notdrawn",),
}
_MASK_WORDS = {"label", "labels", "labelmap", "mask", "masks", "seg", "segmentation", "gt", "annotation"}
# These mean masks only as a whole heading: `ct_reference` is a scan.
_MASK_HEADINGS = {"groundtruth", "truth", "reference", "target", "roi"}
_FILE_WORDS = {"path", "paths", "file", "files", "filename", "filepath", "name", "folder", "dir", "nifti"}
_MODALITIES = {"ct", "pet", "mr", "mri", "t1", "t1w", "t1c", "t1ce", "t2", "t2w", "flair", "dwi", "adc", "us"}
_FILE_HEADINGS = {*GENERIC_NAMES, *_MASK_WORDS, *_MASK_HEADINGS, *_MODALITIES}
_KNOWN = _FILE_HEADINGS.union(*_HEADINGS.values())


@dataclass(frozen=True)
class Columns:
    """The indices of a manifest's columns, by what they hold.

    Attributes:
        details: Those of "case", "group", "split" and "not_drawn" that the manifest has.
        channels: The channel's name for each column of images.
        masks: The label's name for each column of masks; one column alone is a label map.
    """

    details: dict[str, int]
    channels: dict[int, str]
    masks: dict[int, str]


def is_known_heading(cell: str) -> bool:
    return _key(cell) in _KNOWN or bool(size_unit_mm(cell))


def has_scan_suffix(cell: str) -> bool:
    return bool(suffix_of(Path(cell)))


def find_columns(header: Sequence[str], rows: Sequence[Sequence[str]], file: Path) -> Columns:
    keys = ["".join(_words(heading)).lower() for heading in header]
    details = {}
    for role, names in _HEADINGS.items():
        if name := next((name for name in names if name in keys), None):
            if keys.count(name) > 1:
                raise InputError(f"Two columns are headed {name!r}.", "Keep one of them.", file)
            details[role] = keys.index(name)

    channels, masks = {}, {}
    for index, heading in enumerate(header):
        cells = [row[index] for row in rows if row[index]]
        if index in details.values() or size_unit_mm(heading) or not _holds_files(heading, cells, file):
            continue
        if not keys[index]:
            cause = f"Column {index + 1} holds files, such as {cells[0]!r}, but has no heading."
            raise InputError(cause, "Head it with a channel's name, or `label`.", file)
        if _key(heading) in _MASK_HEADINGS:
            masks[index] = ""
        elif any(word.lower().rstrip(digits) in _MASK_WORDS for word in _words(heading)):
            masks[index] = _without(heading, _MASK_WORDS | _FILE_WORDS)
        else:
            name = _without(heading, {*GENERIC_NAMES, *_FILE_WORDS})
            channels[index] = heading if name.isdigit() else name or "image"
    return Columns(details, channels, masks)


def _holds_files(heading: str, cells: Sequence[str], file: Path) -> bool:
    # Series folders that are all misspelt must be refused, and not passed over as a column of remarks is.
    if _key(heading) in _FILE_HEADINGS and any(map(_looks_like_path, cells)):
        return True
    sample = [cell for cell in cells if cell.lower() not in NO_VALUE][:_SAMPLED_CELLS]
    scans = [cell for cell in sample if len(cell.encode()) < 256 and is_scan(listed_path(cell, file))]
    return 2 * len({*scans, *filter(has_scan_suffix, sample)}) > len(set(sample))


def _looks_like_path(cell: str) -> bool:
    """Whether a cell looks like a path, unlike a date or `n/a`."""
    return has_scan_suffix(cell) or bool(re.fullmatch(r"(?=.*[a-z]{2})\S*[/\\]\S*", cell, re.IGNORECASE))


def _key(heading: str) -> str:
    """A heading as it is looked up: `Ground Truth Path` is `groundtruth`."""
    return "".join(_words(_without(heading, _FILE_WORDS) or heading)).lower()


def _words(heading: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", heading))


def _without(heading: str, dropped: set[str]) -> str:
    """The heading without these words, or as it is written if it has none of them."""
    kept = [word for word in _words(heading) if word.lower() not in dropped]
    return heading if kept == _words(heading) else "_".join(kept)
