"""DICOM: a folder that holds one series, or a single file of one or many frames."""

import os
from pathlib import Path

from segattn.io.formats import Format
from segattn.io.formats.dicom.objects import is_companion
from segattn.io.paths import companion, format_of, is_structure_set, suffix_of, visible_entries
from segattn.volumes.geometry import Volume

# Older files have no preamble, and begin with one of the first elements of group 8.
_FIRST_TAGS = (b"\x08\x00\x00\x00", b"\x08\x00\x05\x00", b"\x08\x00\x08\x00")


class Dicom(Format):
    suffixes = (".dcm", ".ima")
    rank = 60

    def read(self, path: Path) -> Volume:
        from segattn.io.formats.dicom.series import read_series

        return read_series(path, self.files(path))

    def is_pet(self, path: Path) -> bool:
        from segattn.io.formats.dicom.series import modality

        return modality(self.files(path)) == "PT"

    def read_suv(self, path: Path) -> Volume:
        from segattn.io.formats.dicom.series import read_series

        return read_series(path, self.files(path), suv=True)

    def require_suv(self, path: Path) -> None:
        from segattn.io.formats.dicom.series import one_series
        from segattn.io.formats.dicom.suv import suv_factors

        suv_factors(list(one_series(self.files(path)).values()))

    def files(self, path: Path) -> list[Path]:
        if not path.is_dir():
            return [path]
        files = filter(Path.is_file, visible_entries(path))
        return [file for file in files if format_of(file) is self or is_structure_set(file)]

    def claims(self, path: Path) -> bool:
        """A folder can only be a series, and a slice needs no suffix."""
        suffix = suffix_of(path)
        # Some archives call their slices .img, like the data half of an hdr/img pair.
        lone_img = suffix == ".img" and not companion(path, (".hdr", ".hdr.gz"))
        return path.is_dir() or ((not suffix or lone_img) and _begins_as_dicom(path))

    def is_scan(self, path: Path) -> bool:
        """A preview or a mask may lie among slices, and a stray slice among scans, so the majority decides."""
        if not path.is_dir():
            return True
        entries = visible_entries(path) if os.access(path, os.R_OK) else []
        formats = {entry: format for entry in entries if (format := format_of(entry)) and not is_companion(entry)}
        are_slices = [format is self and not entry.is_dir() for entry, format in formats.items()]
        return are_slices.count(True) > are_slices.count(False)


def _begins_as_dicom(path: Path) -> bool:
    if path.name.upper() == "DICOMDIR" or not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or (start.startswith(_FIRST_TAGS) and path.suffix.lower() != ".raw")
