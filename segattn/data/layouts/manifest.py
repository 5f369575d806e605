"""CSV manifests: one row a case, one column a channel."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from segattn.data.case_names import distinct_names, folded, renamed, safe_name
from segattn.data.cases import SPLIT_NAMES, Case, Dataset, Use, organ_labels
from segattn.data.layouts._channels import channel_names
from segattn.data.layouts._csv_columns import NO_VALUE, Columns, find_columns
from segattn.data.layouts._csv_rows import read_table
from segattn.data.layouts._csv_sizes import resembles_size, size_column, size_in_cell
from segattn.data.layouts._not_drawn import MISSING_MASK_REMEDY
from segattn.data.layouts._paths import existing_cases, listed_path
from segattn.errors import InputError, Problem, collect_problems, listing, warn
from segattn.volumes.sizes import VoxelSize


def is_manifest(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv") and not path.is_dir()


def from_manifest(file: Path, use: Use, *, sizes: bool = True, partial: bool = False) -> Dataset:
    """The cases of a manifest. Prediction ignores its masks and splits, and without `sizes` so are its sizes.

    A case may lack the masks of some organs if it lists any label as not drawn, or else if `partial` is set.
    """
    header, rows = read_table(file)
    if not rows:
        raise InputError("The manifest has no rows below its header.", "Add one row for each case.", file)
    columns = find_columns(header, list(rows.values()), file)
    if not columns.channels and use != "evaluation":
        raise _no_column("scans", "`image`, or the channel's name", header, file)
    channels = channel_names(list(columns.channels.values()), file)
    details = dict(columns.details)
    if sizes and (index := size_column(header, file)) is not None:
        details["size"] = index
    if use == "prediction":
        details.pop("split", None)
    masks = {} if use == "prediction" else _mask_columns(columns, header, file)
    table = _Table(file, use, header, details, list(columns.channels), masks, partial)

    cases = []
    problems = [] if use == "prediction" else table.unused_columns()
    for line, row in rows.items():
        with collect_problems() as found:
            if case := table.case(line, row):
                cases.append(case)
        problems += found
    unnamed = {case.images for case in cases if not case.name}
    cases, missing = existing_cases(_one_spelling_a_group(_named(cases, channels)), file, use)
    if use == "prediction":
        by_files = [case for case in cases if case.images in unnamed]
        problems += renamed(by_files, (_named([replace(case, name="")], channels)[0].name for case in by_files), file)
    return Dataset(file, cases, channels, organ_labels(filter(None, masks.values()), file), problems + missing)


@dataclass(frozen=True)
class _Table:
    """A manifest's columns by their indices, for reading its rows."""

    file: Path
    use: Use
    header: list[str]
    details: dict[str, int]
    channels: list[int]
    masks: dict[int, str]
    partial: bool

    def unused_columns(self) -> list[Problem]:
        used = {*self.details.values(), *self.channels, *self.masks}
        unused = [heading for index, heading in enumerate(self.header) if heading and index not in used]
        remedy = ""
        if "size" not in self.details and any(map(resembles_size, unused)):
            remedy = "To give the voxels' size, write it in one column headed `spacing_mm`."
        note = Problem("note", f"These columns are not used: {listing(unused)}.", remedy, str(self.file))
        return [note] if unused else []

    def case(self, line: int, row: list[str]) -> Case | None:
        """The case in a row, with an empty name if the row gives none. None for a test case that lacks a file."""
        word = self._detail(row, "split")
        split = SPLIT_NAMES.get(word.lower())
        if word and not split:
            cause = f"Line {line} has the split {word!r}."
            raise InputError(cause, "Write train, validation, test or nothing.", self.file)
        not_drawn = self._detail(row, "not_drawn")
        masks = self._existing_masks(row) if self.partial or not_drawn else self.masks
        needed = [*masks] if self.use == "evaluation" else [*self.channels, *masks]
        if empty := [self.header[index] for index in needed if not _value(row[index])]:
            if split == "test":
                return None
            remedy = "Fill it in, or delete the row."
            if any(organ and not _value(row[index]) for index, organ in masks.items()):
                remedy += f" {MISSING_MASK_REMEDY}"
            elif self.masks:
                remedy += " A missing file is not an empty mask."
            cause = f"Line {line} ({next(filter(None, row))}) has no file under {listing(empty)}."
            raise InputError(cause, remedy, self.file)

        name = row[self.details["case"]] if "case" in self.details else ""
        cells = [_value(row[index]) for index in self.channels]
        images = tuple(listed_path(cell, self.file) for cell in cells) if all(cells) else ()
        references = {organ: listed_path(row[index], self.file) for index, organ in masks.items()}
        if not (images or references):
            return None
        mask = references.pop("", None)
        case = Case(name, images, mask, references, self._detail(row, "group") or None, split, self._size(line, row))
        return replace(case, not_drawn=(not_drawn,)) if not_drawn else case

    def _existing_masks(self, row: list[str]) -> dict[int, str]:
        """The column of a label map, or those of the organs whose files are there."""
        listed = {index: organ for index, organ in self.masks.items() if not organ or _value(row[index])}
        for index, organ in list(listed.items()):
            if organ and not (file := listed_path(row[index], self.file)).exists():
                cause = f"{self.file.name} lists this mask, but it does not exist, so its case has none of {organ!r}."
                warn(cause, "If that is right, leave the cell empty.", file)
                del listed[index]
        return listed

    def _size(self, line: int, row: list[str]) -> VoxelSize | None:
        if not (cell := self._detail(row, "size")):
            return None
        heading = self.header[self.details["size"]]
        try:
            return size_in_cell(cell, heading)
        except ValueError as error:
            cause = f"Line {line} has {cell[:80]!r} under {heading!r}, which is no size."
            raise InputError(cause, f"Please {error}, or leave the cell empty.", self.file) from None

    def _detail(self, row: list[str], role: str) -> str:
        return _value(row[self.details[role]]) if role in self.details else ""


def _value(cell: str) -> str:
    """The text of a cell; empty if it stands for no value."""
    return "" if cell.lower() in NO_VALUE else cell


def _one_spelling_a_group(cases: list[Case]) -> list[Case]:
    """`P01` and `p01` are one patient, who must not end up on both sides of a split."""
    spellings: dict[str, str] = {}
    return [
        replace(case, group=spellings.setdefault(folded(case.group), case.group)) if case.group else case
        for case in cases
    ]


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


def _named(cases: list[Case], channels: tuple[str, ...]) -> list[Case]:
    """A case that the manifest does not name is named by its files: `p1_t1` and `p1_flair` make up `p1`."""
    names = distinct_names([(*case.images, *case.masks)[0] for case in cases])
    if len(channels) > 1:
        matches = [re.fullmatch(rf"(.+)[-_. ]{re.escape(channels[0])}", name, re.IGNORECASE) for name in names]
        if all(matches):
            names = [match[1] for match in matches if match]
    return [replace(case, name=safe_name(case.name or name)) for case, name in zip(cases, names, strict=True)]


def _no_column(what: str, heading: str, header: list[str], file: Path) -> InputError:
    return InputError(
        f"No column holds the paths of {what}. The columns are {listing(map(repr, header))}.",
        f"Head that column {heading}, and write paths with their extensions, from the manifest's folder.",
        file,
    )
