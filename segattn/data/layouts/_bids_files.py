"""The pictures in a BIDS folder, and what their names say."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from segattn.io import is_scan
from segattn.io.paths import suffix_of, visible_entries

# Series in time and field maps are not segmented as they lie.
_SKIPPED_DATATYPES = ("func", "fmap")
# These lie among the raw scans, but are none.
_NO_SCANS = ("photo", "defacemask", "sbref", "mask", "dseg", "seg", "roi")


@dataclass(frozen=True)
class BidsFile:
    """A file with a name such as `sub-01_ses-1_T1w.nii.gz`: entities of a key and a value, and then a suffix."""

    path: Path

    @cached_property
    def words(self) -> list[str]:
        return self.path.name.split(".")[0].split("_")

    @property
    def suffix(self) -> str:
        """The last word, which in a scan's name is its contrast."""
        return self.words[-1]

    @property
    def stem(self) -> str:
        """The name without its suffix, which the contrasts of one acquisition share."""
        return "_".join(self.words[:-1])

    @property
    def subject(self) -> str:
        return self.words[0]

    @cached_property
    def entities(self) -> dict[str, str]:
        return dict(word.split("-", 1) for word in self.words[:-1] if "-" in word)

    @property
    def datatype(self) -> str:
        """The kind of imaging that its folder names, such as `anat`; empty if it lies in no such folder."""
        folder = self.path.parent.name
        return "" if folder.startswith(("sub-", "ses-")) else folder

    def pattern(self, root: Path, ending: int = 1) -> str:
        """A pattern for files like this one, in which the last `ending` words stay as they are."""
        folders = [
            "{group}" if part == self.subject else "*" if part.startswith("ses-") else part
            for part in self.path.parent.relative_to(root).parts
        ]
        return "/".join([*folders, "{case}" + self.path.name.removeprefix("_".join(self.words[:-ending]))])


def subject_files(folder: Path) -> Iterator[BidsFile]:
    """The pictures in `sub-*/[ses-*/][datatype/]` that are named after their subject."""
    for subject in _folders(folder, "sub-"):
        for visit in (subject, *_folders(subject, "ses-")):
            datatypes = [each for each in _folders(visit) if not each.name.startswith(("ses-", *_SKIPPED_DATATYPES))]
            for path in (path for each in (visit, *datatypes) for path in visible_entries(each)):
                # A link whose file was never fetched counts too, so that it is refused by name when it is read.
                if path.name.startswith(f"{subject.name}_") and not path.is_dir() and _is_picture(path):
                    yield BidsFile(path)


def raw_scans(root: Path) -> Iterator[BidsFile]:
    """The scans of a dataset, which may keep them in `rawdata/`."""
    files = subject_files(root / "rawdata" if (root / "rawdata").is_dir() else root)
    return (file for file in files if file.datatype and file.suffix not in _NO_SCANS)


def pipelines(root: Path) -> list[Path]:
    """The folders that may hold subjects' masks. Some datasets put the subjects directly under `derivatives/`."""
    derivatives = root / "derivatives"
    return [derivatives, *_folders(derivatives)] if derivatives.is_dir() else []


def _is_picture(path: Path) -> bool:
    return is_scan(path) if path.exists() else bool(suffix_of(path))


def _folders(folder: Path, prefix: str = "") -> list[Path]:
    return [entry for entry in visible_entries(folder) if entry.name.startswith(prefix) and entry.is_dir()]
