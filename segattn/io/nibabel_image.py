"""Converting a nibabel image that the user has loaded or built."""

from typing import Any

import numpy as np
from nibabel.analyze import AnalyzeHeader
from nibabel.arrayproxy import ArrayProxy
from nibabel.nifti1 import Nifti1Header

from segattn.io.coordinates import warn_unoriented
from segattn.io.formats import nifti
from segattn.io.formats._nifti_geometry import mm_per_unit
from segattn.io.voxels import channels_first, require_shape
from segattn.volumes.geometry import Source, Volume


def convert(image: Any) -> Volume:
    header, stored, affine = image.header, image.dataobj, image.affine
    require_shape(image.shape)
    scaled = isinstance(stored, ArrayProxy) and (stored.slope, stored.inter) != (1, 0)
    array = channels_first(np.asarray(stored, np.float32 if scaled else None))
    if isinstance(header, Nifti1Header):
        nifti.require_volume(header)
        # An affine that was edited in place reaches the header only when nibabel saves the image.
        if affine is None or np.allclose(affine, header.get_best_affine()):
            return nifti.volume_of(array, header, None)
        return Volume(array, mm_per_unit(header) @ affine, Source("nifti"))
    oriented = affine is not None and not isinstance(header, AnalyzeHeader)
    if not oriented:
        warn_unoriented()
    return Volume(array, header.get_best_affine() if affine is None else affine, Source("nibabel", None, oriented))
