"""Which files are scans, what their cases are called, and which other files belong to them."""

import os
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from segattn.errors import InputError

AnyPath = str | os.PathLike[str]

# A suffix stands before any shorter one that it ends with.
SUFFIXES = {
    ".nii.gz": "nifti",
    ".nii": "nifti",
    ".hdr.gz": "nifti",
    ".hdr": "nifti",
    ".img.gz": "nifti",
    ".img": "nifti",
    ".mgz": "mgh",
    ".mgh": "mgh",
    ".seg.nrrd": "nrrd",
    ".nrrd": "nrrd",
    ".nhdr": "nrrd",
    ".mha": "mha",
    ".mhd": "mha",
    ".png": "picture",
    ".jpg": "picture",
    ".jpeg": "picture",
    ".tif": "picture",
    ".tiff": "picture",
    ".bmp": "picture",
    ".gif": "picture",
    ".dcm": "dicom",
    ".ima": "dicom",
}
_HEADER_HALF = (".hdr", ".hdr.gz")
_DATA_HALF = (".img", ".img.gz")


def suffix_of(path: Path) -> str:
    """The known suffix that a name ends with, in lower case; empty if there is none."""
    name = path.name.lower()
    return next((suffix for suffix in SUFFIXES if name.endswith(suffix)), "")


def format_of(path: Path) -> str | None:
    """The name of the reader for a file, by its suffix, or by its first bytes since DICOM needs no suffix."""
    suffix = suffix_of(path)
    # Some archives call their slices .img, like the data half of a pair.
    if suffix in ("", ".img") and not (suffix and sibling(path, _HEADER_HALF)) and _begins_as_dicom(path):
        return "dicom"
    return SUFFIXES.get(suffix)


def case_name(path: AnyPath) -> str:
    """A file's name without its extension, or the name of a series folder."""
    path = Path(path)
    if path.is_dir():
        return path.resolve().name if path.name in ("", "..") else path.name
    return path.name[: len(path.name) - len(suffix_of(path))]


def is_scan(path: AnyPath) -> bool:
    """Whether a path is a scan file or a series folder. Dot files and the data halves of pairs are not."""
    path = Path(path)
    if path.name.startswith(".") and path.name != "..":
        return False
    if path.is_dir():
        return os.access(path, os.R_OK) and _is_series(visible_entries(path))
    if suffix_of(path) in _DATA_HALF:
        return sibling(path, _HEADER_HALF) is None
    return format_of(path) is not None


def is_segmentation(path: Path) -> bool:
    """Whether a file is named as 3D Slicer names the masks that it saves beside their scans."""
    return suffix_of(path) == ".seg.nrrd"


def list_scans(folder: AnyPath) -> list[Path]:
    """The scan files and series folders directly in a folder, sorted; `[folder]` if it is a series itself."""
    entries = visible_entries(Path(folder))
    return [Path(folder)] if _is_series(entries) else [entry for entry in entries if is_scan(entry)]


def scan_files(path: AnyPath) -> list[Path]:
    """Every file whose bytes make up a scan."""
    path = Path(path)
    if path.is_dir():
        return [entry for entry in visible_entries(path) if entry.is_file() and format_of(entry) == "dicom"]
    suffix = suffix_of(path)
    if suffix in _HEADER_HALF + _DATA_HALF:
        parts = (sibling(path, suffixes) for suffixes in (_HEADER_HALF, _DATA_HALF, (".mat",)))
        return [part for part in parts if part] or [path]
    if suffix in (".nhdr", ".mhd"):
        # A header that cannot be read is for the reader to refuse.
        with suppress(InputError, OSError, ValueError):
            data_path = import_module(f"segattn.io.{SUFFIXES[suffix]}").read_header(path).data_path
            return list(dict.fromkeys([path, data_path]))
    return [path]


def pair_of(path: Path) -> tuple[Path, Path]:
    """The files that hold the header and the voxels of a NIfTI or Analyze scan, which may be the same."""
    if suffix_of(path) not in _HEADER_HALF + _DATA_HALF:
        return path, path
    header, data = sibling(path, _HEADER_HALF), sibling(path, _DATA_HALF)
    if header is None or data is None:
        missing = ".img" if header else ".hdr"
        raise InputError(
            f"This is half of an hdr/img pair, and {case_name(path)}{missing} is missing.",
            "Keep both files in one folder, under the same name.",
            path,
        )
    return header, data


def sibling(path: Path, suffixes: tuple[str, ...]) -> Path | None:
    """The file of the same case that has one of these suffixes. One compressed like `path` comes first."""
    if suffix_of(path) in suffixes and path.is_file():
        return path
    ordered = suffixes[::-1] if suffix_of(path).endswith(".gz") else suffixes
    spellings = (spell(suffix) for suffix in ordered for spell in (str.lower, str.upper, str.title))
    candidates = (path.with_name(case_name(path) + spelling) for spelling in spellings)
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def visible_entries(folder: Path) -> list[Path]:
    try:
        return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    except OSError as error:
        raise InputError(f"Cannot list the folder: {error.strerror}.", "Check the path.", folder) from None


def _is_series(entries: list[Path]) -> bool:
    """A preview or a mask may lie among slices, and a stray slice among scans, so the majority decides."""
    formats = [format_of(entry) for entry in entries]
    others = sum(name != "dicom" if name else entry.is_dir() for entry, name in zip(entries, formats, strict=True))
    return formats.count("dicom") > others


def _begins_as_dicom(path: Path) -> bool:
    if path.name.upper() == "DICOMDIR" or not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        start = file.read(132)
    # Older DICOM files have no preamble, and begin with one of the first elements of group 8.
    bare = start[:4] in (b"\x08\x00\x00\x00", b"\x08\x00\x05\x00", b"\x08\x00\x08\x00")
    return start[128:] == b"DICM" or (bare and path.suffix.lower() != ".raw")
