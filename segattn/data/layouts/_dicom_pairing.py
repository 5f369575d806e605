"""Which series a structure set belongs to."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from segattn.errors import InputError, listing, warn
from segattn.io.formats.dicom.references import References
from segattn.io.formats.dicom.survey import Series
from segattn.io.reading import reading

CHOOSE = "Choose with a manifest, or with patterns such as --image '{case}/CT' --label '{case}/RS*.dcm'."


def referred_to(own: References, series: Sequence[Series]) -> list[Series]:
    return [each for each in series if each.references.images & own.images]


def series_of(file: Path, own: References, series: Sequence[Series], root: Path, *, intact: bool) -> Series:
    """The series that a structure set refers to or, where its references are broken, that it lies on.

    If the export's other references are `intact`, a series in another frame of reference is really another one.
    """
    referred = referred_to(own, series)
    candidates = _nearest(file, referred) or _by_position(file, own, series, root)
    if intact and not referred and own.frames:
        candidates = [each for each in candidates if not each.references.frames or each.references.frames & own.frames]
    if not candidates:
        cause = "This structure set refers to no series here, and lies on none of its patient's."
        raise InputError(cause, "Export the series that it was drawn on, or move it away.", file)
    if len(paths := dict.fromkeys(str(each.path) for each in candidates)) > 1:
        raise InputError(f"This structure set could belong to several series: {listing(paths)}.", CHOOSE, file)
    if not referred:
        cause = f"This structure set refers to no series here, and is paired by its position with {candidates[0].path}."
        warn(cause, file=file, severity="note")
    return candidates[0]


def _by_position(file: Path, own: References, series: Sequence[Series], root: Path) -> list[Series]:
    """Patients often lie at the same coordinates, so only this patient's series count."""
    nearest = _nearest(file, series)
    same_id = _nearest(file, [each for each in series if each.references.patient == own.patient])
    # In a folder of one patient, an ID may have been replaced in some files and not in others.
    patients = {each.references.patient for each in nearest}
    one_patient = len(patients) == 1 and _shared_depth(file, nearest[0]) > len(root.parts)
    with reading(file) as format:
        fitting = [
            each for each in (nearest if one_patient else same_id) if each.grid and format.lies_on(file, each.grid)
        ]
    return [each for each in fitting if each.references.frames & own.frames] or fitting


def _nearest(file: Path, series: Sequence[Series]) -> list[Series]:
    """Those that share the deepest folder with a file."""
    depths = [_shared_depth(file, each) for each in series]
    deepest = max(depths, default=0)
    return [each for each, depth in zip(series, depths, strict=True) if depth == deepest]


def _shared_depth(file: Path, series: Series) -> int:
    pairs = zip(file.parts, series.path.parts, strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
