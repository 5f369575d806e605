"""The identifiers by which a structure set or a segmentation points to the series that it was drawn on."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pydicom.datadict import keyword_for_tag

from segattn.errors import warn
from segattn.io.formats.dicom.header import Attributes, read_header
from segattn.io.formats.dicom.objects import opened, text_of
from segattn.io.paths import scan_files
from segattn.volumes.geometry import Volume

_POINTING = ("ReferencedFrameOfReferenceSequence", "ReferencedSeriesSequence", "SourceImageSequence")


class References(NamedTuple):
    """What a file says of the series that it belongs to.

    Attributes:
        patient: The patient's ID, or nothing.
        images: The UIDs of series, and of single slices.
        frames: The UIDs of frames of reference. Series that share one share their coordinates.
    """

    patient: str
    images: frozenset[str]
    frames: frozenset[str]


def references_in(path: Path) -> References:
    """Those of an RTSTRUCT or a SEG."""
    with opened(path, "RTSTRUCT", "SEG") as dataset:
        items = [item for keyword in _POINTING for item in _nested(dataset.get(keyword) or ())]
        images = {
            text_of(item, keyword) for item in items for keyword in ("SeriesInstanceUID", "ReferencedSOPInstanceUID")
        }
        frames = {text_of(item, "FrameOfReferenceUID") for item in (dataset, *items)}
        return References(_patient(read_header(path)), frozenset(images - {""}), frozenset(frames - {""}))


def references_to(slices: list[Attributes]) -> References:
    """Those by which another file can point to a series with these headers."""
    images = {header.get(keyword, "") for header in slices for keyword in ("SeriesInstanceUID", "SOPInstanceUID")}
    frames = {header.get("FrameOfReferenceUID", "") for header in slices}
    return References(_patient(slices[0]), frozenset(images - {""}), frozenset(frames - {""}))


def references_of(scan: Volume) -> References | None:
    """Those of a scan that was read from a DICOM series."""
    if not (scan.source and scan.source.format == "dicom" and scan.path and scan.path.exists()):
        return None
    headers = map(read_header, scan_files(scan.path))
    return references_to(
        [header for header in headers if "ImagePositionPatient" in header or "Frames" in header] or [{}]
    )


def warn_if_unrelated(path: Path, scan: Volume | None) -> None:
    """Two patients often lie at the same coordinates, so a wrong pair may fit as well as the right one."""
    if not (scan and (series := references_of(scan))):
        return
    drawn = references_in(path)
    if drawn.frames and series.frames and not (drawn.frames & series.frames or drawn.images & series.images):
        other = "another patient and " if drawn.patient != series.patient else ""
        cause = f"This file names {other}another frame of reference than its scan, {scan.path}."
        warn(cause, "Check that they belong together. Anonymising may have broken their references.", path)


def _patient(header: Attributes) -> str:
    return header.get("PatientID", "")


def _nested(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        yield item
        for tag in item.keys():  # noqa: SIM118 (iterating over the item itself would parse every value)
            if keyword_for_tag(tag).endswith("Sequence"):
                yield from _nested(item[tag].value)
