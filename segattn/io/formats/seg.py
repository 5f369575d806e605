"""DICOM SEG: the masks of a series, frame by frame."""

from collections.abc import Sequence
from pathlib import Path

from segattn.io.formats import Format
from segattn.io.formats.dicom.objects import structure_kind
from segattn.volumes.geometry import Grid, Volume
from segattn.volumes.structures import Structure


class Seg(Format):
    suffixes = mask_suffixes = structure_suffixes = (".seg.dcm",)
    outputs = {"seg": ".seg.dcm"}
    is_structure_set = True
    rank = 56

    def claims(self, path: Path) -> bool:
        return structure_kind(path) == "SEG"

    def read(self, path: Path) -> Volume:
        from segattn.io.formats.dicom.series import read_series

        return read_series(path, [path])

    def structure_names(self, path: Path) -> list[str]:
        from segattn.io.formats.dicom.seg_reading import drawn_names

        return drawn_names(path)

    def read_structures(self, path: Path, scan: Volume | None, threshold: float) -> list[Structure]:
        from segattn.io.formats.dicom.references import warn_if_unrelated
        from segattn.io.formats.dicom.seg_reading import read_structures

        warn_if_unrelated(path, scan)
        return read_structures(path, scan, threshold)

    def lies_on(self, path: Path, grid: Grid) -> bool:
        from segattn.io.formats.dicom.seg_reading import lies_on

        return lies_on(path, grid)

    def write_structures(self, path: Path, structures: Sequence[Structure], scan: Volume) -> None:
        from segattn.io.formats.dicom.seg_writing import write_seg

        write_seg(path, structures, scan)

    def require_scan(self, scan: Path | Volume | None) -> None:
        from segattn.io.formats.dicom.source_series import series_path

        series_path(scan)

    def mask_format(self, scan: Path | Volume) -> str:
        return "nifti"
