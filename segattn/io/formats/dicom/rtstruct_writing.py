"""Writing structures as the contours of an RT Structure Set."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset
from pydicom.charset import default_encoding
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag
from pydicom.uid import ImplicitVRLittleEndian, RTStructureSetStorage

from segattn.io.formats.dicom.contour_tracing import trace_contours
from segattn.io.formats.dicom.source_series import SourceSeries
from segattn.io.formats.dicom.writing import (
    MAKER,
    UNAPPROVED,
    code_item,
    dicom_description,
    dicom_names,
    item,
    save_as_new_series,
)
from segattn.io.library_warnings import quietly
from segattn.volumes.geometry import Volume
from segattn.volumes.structures import Structure

# The retired class by which structure sets have always referred to a study.
_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"
_DECIMALS = 6


def write_rtstruct(path: Path, structures: Sequence[Structure], scan: Volume) -> None:
    """Write structures, each with a colour, that lie on the grid of the DICOM series `scan`."""
    with quietly("pydicom"):
        series = SourceSeries.read(scan)
        numbered = list(enumerate(structures, start=1))
        names = dicom_names([structure.name for structure in structures])
        now = datetime.now()
        dataset = item(
            SOPClassUID=RTStructureSetStorage,
            Modality="RTSTRUCT",
            OperatorsName=None,
            StructureSetLabel=MAKER,
            StructureSetName=UNAPPROVED,
            StructureSetDate=f"{now:%Y%m%d}",
            StructureSetTime=f"{now:%H%M%S}",
            ApprovalStatus="UNAPPROVED",
            ReferencedFrameOfReferenceSequence=[_frame_of_reference(series)],
            StructureSetROISequence=[_roi(number, names[number - 1], one, series) for number, one in numbered],
            ROIContourSequence=[_roi_contours(number, one, series) for number, one in numbered],
            RTROIObservationsSequence=[_observation(number, one) for number, one in numbered],
        )
        dataset.file_meta = FileMetaDataset()
        # With explicit VR, the points of one contour could not pass 64 KB.
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
        save_as_new_series(path, dataset, series)


def _frame_of_reference(series: SourceSeries) -> Dataset:
    header = series.header
    images = item(SeriesInstanceUID=header.SeriesInstanceUID, ContourImageSequence=series.file_references())
    study = item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=header.StudyInstanceUID,
        RTReferencedSeriesSequence=[images],
    )
    return item(FrameOfReferenceUID=header.FrameOfReferenceUID, RTReferencedStudySequence=[study])


def _roi(number: int, name: str, structure: Structure, series: SourceSeries) -> Dataset:
    roi = item(
        ROINumber=number,
        ROIName=name,
        ROIGenerationAlgorithm="AUTOMATIC",
        ReferencedFrameOfReferenceUID=series.header.FrameOfReferenceUID,
    )
    if name != structure.name:
        roi.ROIDescription = dicom_description(structure.name)
    return roi


def _roi_contours(number: int, structure: Structure, series: SourceSeries) -> Dataset:
    roi = item(ReferencedROINumber=number, ROIDisplayColor=list(structure.colour or ()))
    if contours := list(_contours(series.voxels(structure.mask()), series)):
        roi.ContourSequence = contours
    return roi


def _contours(mask: np.ndarray, series: SourceSeries) -> Iterator[Dataset]:
    for index in np.flatnonzero(mask.any(axis=(0, 1))).tolist():
        # Each slice gives its own plane, so that a contour lies exactly in the image that it refers to.
        plane = series.slices[index].plane()
        for points in trace_contours(mask[:, :, index]):
            yield _contour(points @ plane[:2] + plane[2], series.slice_reference(index))


def _contour(points_mm: np.ndarray, image: Dataset) -> Dataset:
    contour = item(
        ContourImageSequence=[image], ContourGeometricType="CLOSED_PLANAR", NumberOfContourPoints=len(points_mm)
    )
    # The points are given as encoded text, since pydicom would make an object of each of a million numbers.
    text = "\\".join(map(str, points_mm.round(_DECIMALS).ravel().tolist())).encode()
    text += b" " * (len(text) % 2)
    contour["ContourData"] = RawDataElement(Tag("ContourData"), "DS", len(text), text, 0, True, True)
    contour.set_original_encoding(is_implicit_vr=True, is_little_endian=True, character_encoding=default_encoding)
    return contour


def _observation(number: int, structure: Structure) -> Dataset:
    observation = item(
        ObservationNumber=number, ReferencedROINumber=number, RTROIInterpretedType=None, ROIInterpreter=None
    )
    if structure.code:
        observation.RTROIIdentificationCodeSequence = [code_item(structure.code)]
    return observation
