"""CSV manifests: one row a case, one column a channel."""

import re
from pathlib import Path

from segattn.data.case_names import distinct_names, folded, safe_name
from segattn.data.cases import SPLIT_NAMES, Case, Dataset, organ_labels
from segattn.data.layouts._channels import channel_names
from segattn.data.layouts._csv_columns import NO_VALUE, Columns, find_columns
from segattn.data.layouts._csv_rows import read_table
from segattn.data.layouts._paths import existing_cases, listed_path
from segattn.errors import InputError, Problem, listing


def is_manifest(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv") and not path.is_dir()


def from_manifest(file: Path, *, labelled: bool) -> Dataset:
    """The cases of a manifest. Unless `labelled`, its masks and splits are ignored."""
    header, rows = read_table(file)
    if not rows:
        raise InputError("The manifest has no rows below its header.", "Add one row for each case.", file)
    columns = find_columns(header, list(rows.values()), file)
    if not columns.channels:
        raise _no_column("scans", "`image`, or the channel's name", header, file)
    channels = channel_names(list(columns.channels.values()), file)
    masks = _mask_columns(columns, header, file) if labelled else {}

    problems = []
    used = {*columns.details.values(), *columns.channels, *masks}
    if labelled and (unused := [heading for i, heading in enumerate(header) if heading and i not in used]):
        problems.append(Problem("note", f"These columns are not used: {listing(unused)}.", file=str(file)))

    def cell(row: list[str], index: int | None) -> str:
        """The text in a column; empty if there is no such column, or if the text stands for no value."""
        return "" if index is None or row[index].lower() in NO_VALUE else row[index]

    usable_rows = []
    for line, row in rows.items():
        word = cell(row, columns.details.get("split")) if labelled else ""
        split = SPLIT_NAMES.get(word.lower())
        empty = [header[index] for index in (*columns.channels, *masks) if not cell(row, index)]
        if word and not split:
            cause = f"Line {line} has the split {word!r}."
            problems.append(Problem("error", cause, "Write train, validation, test or nothing.", str(file)))
        elif not empty:
            usable_rows.append((row, split))
        elif split != "test":
            cause = f"Line {line} ({next(filter(None, row))}) has no file under {listing(empty)}."
            remedy = "Fill it in, or delete the row."
            if labelled:
                remedy += " A missing file is not an empty mask."
            problems.append(Problem("error", cause, remedy, str(file)))

    images = [tuple(listed_path(row[index], file) for index in columns.channels) for row, _ in usable_rows]
    cases = []
    # `P01` and `p01` are one patient, who must not end up on both sides of a split.
    spellings: dict[str, str] = {}
    for (row, split), paths, default_name in zip(usable_rows, images, _default_names(images, channels), strict=True):
        name = row[columns.details["case"]] if "case" in columns.details else ""
        references = {organ: listed_path(row[index], file) for index, organ in masks.items()}
        mask = references.pop("", None)
        group = cell(row, columns.details.get("group"))
        group = spellings.setdefault(folded(group), group)
        cases.append(Case(safe_name(name or default_name), paths, mask, references, group or None, split))
    cases, missing = existing_cases(cases, file)
    labels = organ_labels(filter(None, masks.values()), file)
    return Dataset(file, cases, channels, labels, problems + missing)


def _mask_columns(columns: Columns, header: list[str], file: Path) -> dict[int, str]:
    """The organ of each column of masks, which is empty for a label map."""
    if not columns.masks:
        raise _no_column("masks", "`label`", header, file)
    plain = [index for index, organ in columns.masks.items() if not organ]
    if len(plain) == 1 or len(columns.masks) == 1:
        return {(plain or list(columns.masks))[0]: ""}
    if plain or len({folded(organ) for organ in columns.masks.values()}) < len(columns.masks):
        raise InputError(
            f"Any of the columns {listing(header[index] for index in columns.masks)} could hold the masks.",
            "Keep one, or name an organ in each heading, as in `label_liver` and `label_spleen`.",
            file,
        )
    return columns.masks


def _default_names(images: list[tuple[Path, ...]], channels: tuple[str, ...]) -> list[str]:
    """The names of cases that the manifest does not name: `p1_t1` and `p1_flair` make up `p1`."""
    names = distinct_names([paths[0] for paths in images])
    if len(channels) > 1:
        matches = [re.fullmatch(rf"(.+)[-_. ]{re.escape(channels[0])}", name, re.IGNORECASE) for name in names]
        if all(matches):
            return [match[1] for match in matches if match]
    return names


def _no_column(what: str, heading: str, header: list[str], file: Path) -> InputError:
    return InputError(
        f"No column holds the paths of {what}. The columns are {listing(map(repr, header))}.",
        f"Head that column {heading}, and write paths with their extensions, from the manifest's folder.",
        file,
    )
