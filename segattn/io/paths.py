"""Which files are scans, what their cases are called, and which other files belong to them."""

from pathlib import Path

from segattn.errors import AnyPath, refusing_os_errors
from segattn.io.formats import Format, all_formats, formats_by_suffix


def suffix_of(path: Path) -> str:
    """The longest known suffix that a name ends with, in lower case; empty if there is none."""
    return max(filter(path.name.lower().endswith, formats_by_suffix()), key=len, default="")


def format_of(path: Path) -> Format | None:
    """The format that claims a file or folder, or else the one that its suffix names."""
    for format in all_formats().values():
        if format.claims(path):
            return format
    return formats_by_suffix().get(suffix_of(path))


def case_name(path: AnyPath) -> str:
    """A file's name without its extension, or the name of a series folder."""
    path = Path(path)
    if path.is_dir():
        return path.resolve().name if path.name in ("", "..") else path.name
    return path.name[: len(path.name) - len(suffix_of(path))]


def is_scan(path: AnyPath) -> bool:
    """Whether a path is a scan file or a series folder. Dot files and the data halves of pairs are not."""
    path = Path(path)
    hidden = path.name.startswith(".") and path.name != ".."
    return not hidden and _holds_scan(path)


def is_segmentation(path: Path) -> bool:
    """Whether a file can only be a mask, like those that 3D Slicer and planning systems save beside their scans."""
    return is_structure_set(path) or any(suffix_of(path) in format.mask_suffixes for format in all_formats().values())


def is_structure_set(path: Path) -> bool:
    """Whether a file is an RTSTRUCT or a DICOM SEG."""
    format = format_of(path)
    return format is not None and format.is_structure_set


def list_scans(folder: AnyPath) -> list[Path]:
    """The scan files and series folders directly in a folder, sorted; `[folder]` if it is a series itself."""
    folder = Path(folder)
    entries = visible_entries(folder)
    return [folder] if _holds_scan(folder) else list(filter(is_scan, entries))


def scan_files(path: AnyPath) -> list[Path]:
    """Every file whose bytes make up a scan."""
    path = Path(path)
    format = format_of(path)
    return format.files(path) if format else [path]


def companion(path: Path, suffixes: tuple[str, ...]) -> Path | None:
    """The file of the same case that has one of these suffixes. One compressed like `path` comes first."""
    if suffix_of(path) in suffixes and path.is_file():
        return path
    ordered = suffixes[::-1] if suffix_of(path).endswith(".gz") else suffixes
    spellings = (spell(suffix) for suffix in ordered for spell in (str.lower, str.upper, str.title))
    candidates = (path.with_name(case_name(path) + spelling) for spelling in spellings)
    return next(filter(Path.is_file, candidates), None)


@refusing_os_errors("list the folder")
def visible_entries(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))


def _holds_scan(path: Path) -> bool:
    format = format_of(path)
    return format is not None and format.is_scan(path)
