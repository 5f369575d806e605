"""The series that a SEG or an RTSTRUCT is drawn on: its slices, their UIDs, and its patient and study."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid

from segattn.errors import InputError, warn, without_warnings
from segattn.io.formats.dicom import Dicom
from segattn.io.formats.dicom.series import one_series, slices_of
from segattn.io.formats.dicom.spacing import affine_spacing
from segattn.io.formats.dicom.stack import Slice, stack
from segattn.io.paths import format_of
from segattn.io.reading import reading
from segattn.io.voxels import COPY_AGAIN
from segattn.volumes.geometry import Grid, Volume
from segattn.volumes.sizes import as_stored

# The standard wants these in every object, even if they are empty.
_REQUIRED = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "PositionReferenceIndicator"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
_OPTIONAL = (
    *("IssuerOfPatientID", "IssuerOfPatientIDQualifiersSequence", "IssuerOfAccessionNumberSequence"),
    *("StudyDescription", "PatientIdentityRemoved", "DeidentificationMethod", "DeidentificationMethodCodeSequence"),
)
_SERIES_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
_FILE_UIDS = ("SOPClassUID", "SOPInstanceUID")


def series_path(scan: Path | Volume | None) -> Path:
    """Where the files of a scan lie. Any scan that is no DICOM series is refused."""
    path = scan.path if isinstance(scan, Volume) else scan
    if path is None or not path.exists() or not isinstance(format_of(path), Dicom):
        found = "no --scan is given" if scan is None else "this scan is not one"
        cause = f"A SEG or an RTSTRUCT refers to the slices of a DICOM series, and {found}."
        raise InputError(cause, "Give the series as the scan, or write another format, such as NIfTI.", path)
    return path


@dataclass(frozen=True, eq=False)
class SourceSeries:
    """The headers of a scan.

    Attributes:
        path: Its folder or file.
        slices: In the order of the grid's last axis.
        grid: Where its voxels lie.
        headers: The identifiers in each of its files. Every UID is there, even if the file lacks it.
    """

    path: Path
    slices: list[Slice]
    grid: Grid
    headers: dict[Path, Dataset]

    @classmethod
    def read(cls, scan: Volume) -> "SourceSeries":
        path = series_path(scan)
        # These warnings were given when the voxels were read.
        with without_warnings(), reading(path) as format:
            images = one_series(format.files(path))
            slices, affine = stack([one for file, header in images.items() for one in slices_of(file, header)])
        if not all(one.has_position and affine_spacing(one.attributes) for one in slices):
            cause = "This scan does not say where its pixels lie in the patient, as a SEG or an RTSTRUCT has to."
            raise InputError(cause, "Write another format, such as NIfTI.", path)
        headers = {file: _read_identifiers(file) for file in dict.fromkeys(one.path for one in slices)}
        _fill_in_uids(list(headers.values()), path)
        return cls(path, slices, Grid((*slices[0].shape[1:], len(slices)), affine), headers)

    @property
    def header(self) -> Dataset:
        """That of the first slice, which speaks for the series."""
        return self.headers[self.slices[0].path]

    def voxels(self, mask: Volume) -> np.ndarray:
        """A mask as (columns, rows, slices) of this series."""
        series = Volume(np.broadcast_to(0, self.grid.shape), self.grid.affine)
        array = as_stored(mask).reordered_like(series)
        if array is None:
            cause = "The mask does not lie on the grid of this series."
            raise InputError(cause, "Check that its files have not changed since they were read.", self.path)
        return array[0]

    def patient_and_study(self) -> Dataset:
        """What a new object takes over in order to be filed, and shown, with this series."""
        taken = Dataset()
        for keyword in (*_REQUIRED, *_OPTIONAL, "StudyInstanceUID", "FrameOfReferenceUID"):
            if self.header.get(keyword):
                taken.add(self.header[keyword])
            elif keyword in _REQUIRED:
                setattr(taken, keyword, None)
        return taken

    def file_references(self) -> list[Dataset]:
        return [_reference(header) for header in self.headers.values()]

    def slice_reference(self, index: int) -> Dataset:
        one = self.slices[index]
        reference = _reference(self.headers[one.path])
        if "Frames" in one.attributes:
            reference.ReferencedFrameNumber = one.frame + 1
        return reference


def _read_identifiers(file: Path) -> Dataset:
    keywords = [*_REQUIRED, *_OPTIONAL, *_SERIES_UIDS, *_FILE_UIDS]
    try:
        header = pydicom.dcmread(file, force=True, stop_before_pixels=True, specific_tags=keywords)
        header.decode()
    except Exception as error:  # On damaged bytes pydicom raises errors of many types.
        raise InputError("The identifiers in this file are damaged.", COPY_AGAIN, file) from error
    for keyword in _FILE_UIDS:
        setattr(header, keyword, header.get(keyword) or header.file_meta.get(f"MediaStorage{keyword}"))
    return header


def _fill_in_uids(headers: list[Dataset], path: Path) -> None:
    """Some anonymisers remove UIDs that no DICOM object may be without."""
    absent = [(headers[0], keyword) for keyword in _SERIES_UIDS if not headers[0].get(keyword)]
    absent += [(header, keyword) for header in headers for keyword in _FILE_UIDS if not header.get(keyword)]
    for header, keyword in absent:
        setattr(header, keyword, SecondaryCaptureImageStorage if keyword == "SOPClassUID" else generate_uid(None))
    if absent:
        names = ", ".join(dict.fromkeys(keyword for _, keyword in absent))
        cause = f"The series has no {names}, so the output makes that up, and a viewer may not pair the two."
        warn(cause, "Anonymise the scan with a program that replaces UIDs, and does not remove them.", path)


def _reference(header: Dataset) -> Dataset:
    reference = Dataset()
    reference.ReferencedSOPClassUID = header.SOPClassUID
    reference.ReferencedSOPInstanceUID = header.SOPInstanceUID
    return reference
