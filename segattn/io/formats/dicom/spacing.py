"""The size of a slice's pixels, which DICOM keeps in a different attribute for each kind of scanner."""

import numpy as np

from segattn.errors import warn
from segattn.io.coordinates import GIVE_SIZE
from segattn.io.formats.dicom.header import Attributes

_TWO_DIMENSIONAL, _CENTIMETRES = 1, 3


def affine_spacing(attributes: Attributes) -> list[float] | None:
    """The millimetres between columns and between rows, from the attributes that belong to the affine."""
    return _first_stated(attributes, ("PixelSpacing", "ImagerPixelSpacing"))


def other_spacing(attributes: Attributes) -> list[float] | None:
    """The same, as scanned films, radiotherapy images and ultrasound give it."""
    stated = _first_stated(attributes, ("NominalScannedPixelSpacing", "ImagePlanePixelSpacing"))
    return stated if stated and min(stated) > 0 else _of_regions(attributes.get("Regions", []))


def _first_stated(attributes: Attributes, keywords: tuple[str, ...]) -> list[float] | None:
    for keyword in keywords:
        # DICOM gives the distance between rows first.
        lengths = np.array(attributes.get(keyword, "0").split("\\"), float)[::-1]
        if lengths.all():
            return np.broadcast_to(lengths, 2).tolist()
    return None


def _of_regions(regions: list[Attributes]) -> list[float] | None:
    """Only a region that shows space on both axes counts. A Doppler spectrum or an M-mode trace shows time."""
    sizes = [
        [abs(region.get(f"PhysicalDelta{axis}", 0)) * 10 for axis in "XY"]
        for region in regions
        if region.get("RegionSpatialFormat", _TWO_DIMENSIONAL) == _TWO_DIMENSIONAL
        and region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == _CENTIMETRES
    ]
    sizes = [size for size in sizes if all(0 < length < np.inf for length in size)]
    if sizes and not np.allclose(sizes, sizes[0], rtol=0.01, atol=0):
        warn("The ultrasound regions disagree on the pixel spacing, so the scan's size is unknown.", GIVE_SIZE)
        return None
    return sizes[0] if sizes else None
