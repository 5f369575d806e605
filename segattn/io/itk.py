"""SimpleITK images, whose world is LPS and whose arrays run k, j, i.

SimpleITK is slow to import, so only the functions that call it import it.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np

from segattn.errors import InputError
from segattn.io.coordinates import FLIP_LPS
from segattn.io.voxels import COPY_AGAIN, channels_first, require_shape
from segattn.volumes.geometry import Source, Volume


def convert(image: Any) -> Volume:
    require_shape((*image.GetSize(), image.GetNumberOfComponentsPerPixel()))
    return Volume(voxels_of(image), affine_of(image), Source("itk", None, image.GetDimension() > 2))


def load(path: Path, image_io: str, file: Path | None = None) -> Any:
    """Read a file with the named reader, so that ITK never guesses. A refusal names `file`, if given."""
    import SimpleITK as sitk

    try:
        return sitk.ReadImage(str(path), imageIO=image_io)
    except RuntimeError as error:
        # Only the last line is about the file. MetaImage ends with a "Reason" that is a stale errno.
        lines = [line for line in str(error).strip().splitlines() if not line.startswith("Reason:")]
        detail = re.sub(r"^(.*\(0x\w+\):|\[nrrd\] \w+:) *", "", lines[-1]).rstrip(". ")
        cause = f"The file is damaged, or of a kind that SimpleITK cannot read ({detail})."
        raise InputError(cause, COPY_AGAIN, file) from error


def voxels_of(image: Any) -> np.ndarray:
    """A copy of the voxels as (channels, i, j, k)."""
    import SimpleITK as sitk

    size = image.GetSize()
    one_slice = (1,) * (3 - len(size))
    array = sitk.GetArrayFromImage(image).reshape(*one_slice, *size[::-1], -1)
    return channels_first(np.moveaxis(array.T, 0, -1))


def affine_of(image: Any) -> np.ndarray:
    """The affine to RAS+. A 2D image lies in the plane z = 0, and a fourth axis has no place."""
    dims = image.GetDimension()
    spatial = min(dims, 3)
    steps = np.reshape(image.GetDirection(), (dims, dims)) * image.GetSpacing()
    affine = np.eye(4)
    affine[:spatial, :spatial] = steps[:spatial, :spatial]
    affine[:spatial, 3] = image.GetOrigin()[:spatial]
    return FLIP_LPS @ affine
