"""Which of a BIDS dataset's derived files are masks, what they show, and which of them are the reference."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from segattn.data.dataset_json import declared_labels
from segattn.data.layouts._bids_files import BidsFile
from segattn.errors import InputError
from segattn.io.paths import visible_entries
from segattn.runtime.limits import MAX_MANIFEST_BYTES, read_text
from segattn.volumes.labels import LabelMap

# The entities by which BIDS tells raw scans apart, and which a mask takes over from its scan.
SOURCE_KEYS = frozenset(
    {"sub", "ses", "sample", "task", "acq", "ce", "trc", "stain", "rec", "dir", "run", "echo", "flip", "inv", "mt"}
    | {"part", "chunk"}
)
# `dseg` and `mask` are the standard's. The others are common, often with more after a dash, as in `seg-axon-manual`.
_MASK_SUFFIXES = ("dseg", "mask", "msk", "seg", "roi", "label", "labels", "lesion")
_OWN_SPACES = ("orig", "native", "individual", "scanner")
# Words for who drew a mask, and not for what it shows.
_RATER = re.compile(r"(?:manual|auto|corrected|consensus|rater|expert|reader|observer|annotator).*", re.IGNORECASE)


@dataclass(frozen=True)
class Mask:
    """A mask, and what its name says.

    Attributes:
        file: The file.
        source: The entities of the scan that it was drawn on.
        contrast: That scan's suffix, if the name has it.
        ending: The words of the name that describe the mask itself.
        structure: What it shows, if the name says so.
    """

    file: BidsFile
    source: dict[str, str]
    contrast: str
    ending: tuple[str, ...]
    structure: str

    @classmethod
    def of(cls, file: BidsFile, keys: Collection[str], contrasts: Collection[str]) -> "Mask | None":
        """None for a file that is no mask. The raw scans have these entity `keys` and these `contrasts`."""
        suffix, *details = file.suffix.split("-")
        if suffix not in _MASK_SUFFIXES:
            return None
        source = {key: value for key, value in file.entities.items() if key in keys}
        contrast = next((word for word in file.words[:-1] if word in contrasts), "")
        ending = tuple(word for word in file.words if word != contrast and word.split("-")[0] not in source)
        shown = "-".join(detail for detail in details if not _RATER.fullmatch(detail))
        structure = file.entities.get("label") or shown or (suffix if suffix == "lesion" else "")
        return cls(file, source, contrast, ending, structure)

    @property
    def space(self) -> str:
        """The template or the contrast that it was moved onto; empty if it lies on its own scan."""
        space = self.file.entities.get("space", "")
        return "" if "space" in self.source or space in _OWN_SPACES else space

    @property
    def kind(self) -> str:
        """The ending, without who drew it. Masks of one kind show the same thing."""
        words = (word for word in self.ending if not _RATER.fullmatch(word.removeprefix("desc-")))
        parts = ([part for part in word.split("-") if not _RATER.fullmatch(part)] for word in words)
        return "_".join("-".join(word) for word in parts if word[:1] != ["space"])


def reference_masks(masks: Sequence[Mask]) -> tuple[list[Mask], str]:
    """The masks that make up the reference, and the rule that left out any others."""
    if maps := [mask for mask in masks if mask.file.suffix == "dseg" and not mask.structure]:
        return maps, "A label map comes before masks of single structures"
    names = {mask.structure for mask in masks if mask.structure}
    if not names:
        return list(masks), ""
    single = {name for name in names if not _joins(name, names - {name})}
    return [mask for mask in masks if mask.structure in single], "Each structure is taken from a mask of its own"


def organ_of(mask: Mask, *, alone: bool) -> str:
    """The label that a mask stands for; empty if it is read as a label map, whose values are the labels."""
    if not alone:
        return mask.structure
    if mask.file.suffix == "dseg":
        return ""
    described = mask.file.entities.get("desc", "") if mask.file.suffix == "mask" else ""
    return mask.file.entities.get("label") or ("" if _RATER.fullmatch(described) else described)


def tabled_labels(masks: Iterable[Mask], root: Path) -> LabelMap | None:
    """The labels in the `dseg.tsv` files of these masks. For each mask, the nearest table counts."""

    @cache
    def tables_in(folder: Path) -> list[BidsFile]:
        tables = (BidsFile(path) for path in visible_entries(folder) if path.suffix == ".tsv")
        return sorted(tables, key=lambda table: -len(table.words))

    def nearest(file: BidsFile) -> Path | None:
        tables = (table for folder in file.path.parents if folder.is_relative_to(root) for table in tables_in(folder))
        fitting = (table for table in tables if table.suffix == file.suffix and {*table.words} <= {*file.words})
        return next((table.path for table in fitting), None)

    names: dict[str, str] = {}
    tables = sorted({table for mask in masks if (table := nearest(mask.file))})
    for table in tables:
        for value, name in _table_rows(table):
            if names.setdefault(value, name) != name:
                cause = f"The value {value} is named both {names[value]!r} and {name!r}."
                raise InputError(cause, "Give a structure the same value in every mask and table.", table)
    return declared_labels({"labels": names}, tables[0]) if tables else None


def _table_rows(table: Path) -> list[tuple[str, str]]:
    """The value and the name in each row."""
    lines = io.StringIO(read_text(table, MAX_MANIFEST_BYTES))
    remedy = "Give it the columns `index` and `name`, separated by tabs, with a whole number and a name in each row."
    try:
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter="\t") if "".join(row).strip()]
        header = [cell.lower() for cell in rows[0]]
        index, name = header.index("index"), header.index("name")
        return [(str(int(row[index])), row[name]) for row in rows[1:]]
    except (csv.Error, ValueError, IndexError):
        raise InputError("This is not a table of labels.", remedy, table) from None


def _joins(name: str, others: Collection[str]) -> bool:
    """Whether a name is two or more others in a row, as `axonmyelin` is."""
    any_other = "|".join(map(re.escape, others))
    return bool(
        others and re.fullmatch(rf"(?:{any_other})(?:(?:and|[-+])?(?:{any_other})){{1,4}}", name, re.IGNORECASE)
    )
