"""Writing structures as a binary DICOM Segmentation, with highdicom."""

from collections.abc import Sequence
from pathlib import Path

import highdicom
import numpy as np
from highdicom.color import CIELabColor
from highdicom.seg import Segmentation, SegmentDescription
from highdicom.sr import CodedConcept
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian
from pydicom.valuerep import format_number_as_ds

from segattn import __version__
from segattn.io.formats._terminology import category_and_type
from segattn.io.formats.dicom.source_series import SourceSeries
from segattn.io.formats.dicom.spacing import affine_spacing
from segattn.io.formats.dicom.writing import (
    MAKER,
    SERIES_NUMBER,
    UNAPPROVED,
    code_item,
    dicom_description,
    dicom_names,
    item,
    save_as_new_series,
)
from segattn.io.library_warnings import quietly
from segattn.volumes.geometry import Volume
from segattn.volumes.layers import Layers
from segattn.volumes.structures import Structure

_PLACEHOLDER_UID = "2.25.1"


def write_seg(path: Path, structures: Sequence[Structure], scan: Volume) -> None:
    """Write structures, each with a colour, that lie on the grid of the DICOM series `scan`."""
    with quietly("pydicom"), quietly("highdicom"):
        series = SourceSeries.read(scan)
        numbers = range(1, len(structures) + 1)
        names = dicom_names([structure.name for structure in structures])
        layers = Layers.of((series.voxels(structure.mask()) for structure in structures), numbers, series.grid.shape)
        # A SEG needs a frame, even if nothing is drawn.
        drawn = np.flatnonzero(layers.array.any(axis=(0, 1, 2))).tolist() or [0]
        segmentation = Segmentation(
            source_images=[_stand_in(series, index) for index in drawn],
            pixel_array=_pixels(layers, drawn),
            segmentation_type="BINARY",
            segment_descriptions=list(map(_segment, numbers, names, structures)),
            series_instance_uid=_PLACEHOLDER_UID,
            series_number=SERIES_NUMBER,
            sop_instance_uid=_PLACEHOLDER_UID,
            instance_number=1,
            manufacturer=MAKER,
            manufacturer_model_name=MAKER,
            software_versions=__version__,
            device_serial_number="0",
            content_label="UNAPPROVED",
            content_description=UNAPPROVED,
            transfer_syntax_uid=ExplicitVRLittleEndian,
            omit_empty_frames=bool(layers.array.any()),
        )
        _refer_to_the_real_slices(segmentation, series)
        save_as_new_series(path, segmentation, series)


def _pixels(layers: Layers, slices: list[int]) -> np.ndarray:
    """A label map (slices, rows, columns). If structures overlap, there is a last axis with a mask for each."""
    label_maps = layers.array.transpose(0, 3, 2, 1)[:, slices]
    if len(label_maps) == 1:
        return label_maps[0]
    masks = np.zeros((len(layers.layer_of), *label_maps.shape[1:]), np.uint8)
    for index, layer in enumerate(layers.layer_of):
        masks[index][label_maps[layer] == index + 1] = 1
    return np.moveaxis(masks, 0, -1)


def _segment(number: int, name: str, structure: Structure) -> SegmentDescription:
    category, kind = (CodedConcept.from_dataset(code_item(code)) for code in category_and_type(structure.code))
    algorithm = highdicom.AlgorithmIdentificationSequence(MAKER, codes.DCM.ArtificialIntelligence, __version__)
    colour = structure.colour and CIELabColor.from_rgb(*structure.colour)
    segment = SegmentDescription(number, name, category, kind, "AUTOMATIC", algorithm, display_color=colour)
    if name != structure.name:
        segment.SegmentDescription = dicom_description(structure.name)
    return segment


def _stand_in(series: SourceSeries, index: int) -> Dataset:
    """A tidy header with the geometry of one slice, and with its index at the end of its UID.

    highdicom refuses many real headers: anonymised ones, and frames that have their own orientation or several files.
    """
    one, first = series.slices[index], series.slices[0]
    across_mm = abs(np.linalg.det(series.grid.affine[:3, :3])) / np.linalg.norm(np.cross(*first.plane()[:2]))
    return item(
        SOPClassUID=CTImageStorage,
        SOPInstanceUID=f"{_PLACEHOLDER_UID}.{index}",
        StudyInstanceUID=_PLACEHOLDER_UID,
        SeriesInstanceUID=series.header.SeriesInstanceUID,
        FrameOfReferenceUID=_PLACEHOLDER_UID,
        **dict.fromkeys(("PatientID", "PatientName", "PatientBirthDate", "PatientSex")),
        **dict.fromkeys(("AccessionNumber", "StudyID", "StudyDate", "StudyTime")),
        Columns=series.grid.shape[0],
        Rows=series.grid.shape[1],
        ImagePositionPatient=_decimals(one.numbers("ImagePositionPatient")),
        ImageOrientationPatient=_decimals(first.numbers("ImageOrientationPatient")),
        PixelSpacing=_decimals(np.array(affine_spacing(first.attributes))[::-1]),
        SliceThickness=f"{across_mm:.8g}",
        SpacingBetweenSlices=f"{across_mm:.8g}",
    )


def _refer_to_the_real_slices(segmentation: Dataset, series: SourceSeries) -> None:
    segmentation.SourceImageSequence = series.file_references()
    segmentation.ReferencedSeriesSequence[0].ReferencedInstanceSequence = series.file_references()
    frames = segmentation.PerFrameFunctionalGroupsSequence
    sources = [frame.DerivationImageSequence[0].SourceImageSequence[0] for frame in frames]
    # The frames of one slice may share their item, so all are read before any is changed.
    indices = [int(source.ReferencedSOPInstanceUID.rpartition(".")[2]) for source in sources]
    for source, index in zip(sources, indices, strict=True):
        source.update(series.slice_reference(index))


def _decimals(numbers: np.ndarray) -> list[str]:
    return [format_number_as_ds(number) for number in numbers.tolist()]
