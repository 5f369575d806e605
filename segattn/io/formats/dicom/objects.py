"""Telling structure sets and segmentations from slices, and opening them."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from segattn.errors import InputError
from segattn.io.library_warnings import quietly
from segattn.io.paths import suffix_of
from segattn.io.voxels import COPY_AGAIN
from segattn.volumes.structures import Code

# By the last numbers of a storage class.
_KINDS = {b"481.3": "RTSTRUCT", b"66.4": "SEG", b"66.7": "SEG"}
# Presentation states, registrations and segmentations, reports, documents, and all of radiotherapy but its images.
_COMPANIONS = re.compile(rb"(11|66|88|104)(\.\d+)*|481\.([2-9]|\d\d)")
_STORAGE_CLASS = re.compile(rb"\x02\x00\x02\x00.{4}([\d.]+)|\x08\x00\x16\x00.{4}([\d.]+)", re.DOTALL)
_STORAGE_ROOT = b"1.2.840.10008.5.1.4.1.1."


def structure_kind(path: Path) -> str | None:
    """Which of "RTSTRUCT" and "SEG" a file begins as, if any. Exports give these files any name."""
    return _KINDS.get(storage_class(path))


def is_companion(path: Path) -> bool:
    """Whether a file begins as an object that goes with a scan and is none, such as a plan, a dose or a report."""
    return _COMPANIONS.fullmatch(storage_class(path)) is not None


def storage_class(path: Path) -> bytes:
    """The last numbers of the class that a file begins with; empty if it is no DICOM."""
    if not (suffix_of(path) in ("", ".ima", ".img") or path.suffix.lower() == ".dcm"):
        return b""
    if not path.is_file() or not os.access(path, os.R_OK):
        return b""
    with path.open("rb") as file:
        found = _STORAGE_CLASS.search(file.read(1024))
    return (found[1] or found[2]).removeprefix(_STORAGE_ROOT) if found else b""


@contextmanager
def opened(path: Path, *kinds: str) -> Iterator[Any]:
    """All attributes of a file but its pixels. pydicom parses them when they are used, so use them in the block."""
    import pydicom

    from segattn.io.formats.dicom.header import read_header

    if structure_kind(path) not in kinds:
        raise InputError(f"The file is no DICOM {' or '.join(kinds)}.", "Check its name and its ending.", path)
    # It refuses a truncated file, of which pydicom would give a part.
    read_header(path)
    with quietly("pydicom"):
        try:
            yield pydicom.dcmread(path, force=True, stop_before_pixels=True)
        except InputError:
            raise
        except Exception as error:  # On damaged bytes pydicom raises errors of many types.
            raise InputError("The file is damaged, or lacks a part that DICOM requires.", COPY_AGAIN, path) from error


def text_of(item: Any, keyword: str) -> str:
    """A name as it was typed. pydicom takes one with a backslash for several."""
    value = item.get(keyword) or ""
    return (value if isinstance(value, str) else "\\".join(value)).strip()


def first_code(item: Any, keyword: str) -> Code | None:
    for entry in item.get(keyword) or ():
        value = text_of(entry, "CodeValue") or text_of(entry, "LongCodeValue")
        code = Code(text_of(entry, "CodingSchemeDesignator"), value, text_of(entry, "CodeMeaning"))
        return code if all(code) else None
    return None
