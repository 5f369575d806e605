"""DICOM series as a hospital exports them, and masks that are hard to write on them."""

import numpy as np
import pydicom
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian
from scipy.spatial.transform import Rotation

from segattn import read_volume
from segattn.errors import without_warnings
from segattn.volumes.structures import Structure

# No frame of a SEG fills a whole number of bytes.
SHAPE = (21, 17, 6)
SPACING_MM = (0.8, 1.25, 3.0)
# In LPS, the directions to the next column, the next row and the next slice.
DIRECTIONS = {
    "axial": np.eye(3),
    "coronal": np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]),
    "sagittal": np.array([[0, 1, 0], [0, 0, -1], [-1, 0, 0]]),
    "oblique": Rotation.from_euler("xyz", (10, -20, 25), degrees=True).as_matrix().T,
    "tilted": np.array([[1, 0, 0], [0, 0.96, -0.28], [0, 0, 1]]),
}
ORIGIN_MM = np.array([-31.5, 12.25, 70])
ROOT = "1.2.826.0.1.3680043.8.498"
IDENTIFIERS = {
    "PatientName": "Doe^Jane",
    "PatientID": "P-0815",
    "PatientBirthDate": "19600229",
    "PatientSex": "F",
    "StudyInstanceUID": f"{ROOT}.1",
    "StudyDate": "20240102",
    "StudyTime": "030405",
    "StudyID": "17",
    "AccessionNumber": "A42",
    "ReferringPhysicianName": "Roe^Richard",
    "FrameOfReferenceUID": f"{ROOT}.2",
}
SERIES_UID = f"{ROOT}.3"


def awkward_mask():
    """No flip or turn maps it onto itself. One slice is left empty."""
    mask = np.zeros(SHAPE, bool)
    mask[2:14, 2:13, 1:3] = True
    mask[4:11, 4:11, 1:3] = False  # A hole,
    mask[6:9, 6:9, 2] = True  # an island in it,
    mask[7, 7, 2] = False  # and a hole in that.
    mask[14:19, 3, 1] = True  # A spur on one side.
    mask[17, 12, 2] = mask[18, 13, 2] = mask[19, 12, 2] = True  # Voxels that touch at their corners.
    mask[:3, :, 0] = mask[-1, -1, -1] = True  # The borders of the scan.
    mask[1, 5, 0] = mask[0, 6, 0] = False  # A hole that touches the outside at a corner.
    mask[9, 9, 4] = True
    return mask


def steps_mm(plane, order=1):
    return DIRECTIONS[plane] * np.array(SPACING_MM)[:, None] * [[1], [1], [order]]


def export_series(folder, plane="axial", order=1, *, voxels=None, **attributes):
    """Write and read a CT whose slice k is `k.dcm`, with a UID that ends in 100 + k. None leaves a tag out."""
    voxels = np.zeros(SHAPE, np.int16) if voxels is None else voxels.astype(np.int16)
    folder.mkdir(parents=True)
    for k in range(voxels.shape[2]):
        own = {
            "SOPClassUID": CTImageStorage,
            "SOPInstanceUID": f"{SERIES_UID}.{100 + k}",
            "SeriesInstanceUID": SERIES_UID,
            "Modality": "CT",
            "InstanceNumber": k + 1,
            "ImagePositionPatient": (ORIGIN_MM + k * steps_mm(plane, order)[2]).round(6).tolist(),
            "ImageOrientationPatient": DIRECTIONS[plane][:2].round(9).ravel().tolist(),
            "PixelSpacing": list(SPACING_MM[1::-1]),
            "SliceThickness": SPACING_MM[2],
        }
        dataset = pydicom.Dataset()
        dataset.set_pixel_data(voxels[:, :, k].T, "MONOCHROME2", 16, generate_instance_uid=False)
        dataset.update({key: value for key, value in (IDENTIFIERS | own | attributes).items() if value is not None})
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        dataset.save_as(folder / f"{k}.dcm", enforce_file_format=True)
    with without_warnings():
        return read_volume(folder)


def structures_on(scan, **masks):
    return [Structure(name, lambda mask=mask: scan.with_array(mask)) for name, mask in masks.items()]
