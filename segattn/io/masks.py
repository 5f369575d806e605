"""Reading label maps: whole numbers are kept, and anything else is rounded in the open or refused."""

from dataclasses import replace
from typing import Any

import numpy as np

from segattn.errors import InputError, Location, warn
from segattn.geometry import Volume
from segattn.io.reading import read_volume
from segattn.limits import MAX_CLASSES

_WHOLE = 1e-3
# An atlas that went through a scaled integer type is off by a few hundredths; a blend of labels, by up to half.
_ATLAS_DRIFT = 0.2
_SLAB_VOXELS = 1 << 22
_NEAREST = "Resample masks by nearest neighbour, or threshold this one."
_SWAPPED = "Check that images and labels are not swapped."


def read_mask(source: Any) -> Volume:
    """Read a label map from anything that `read_volume` takes, as integers (1, i, j, k).

    Raises:
        InputError: The values are no labels: not finite, interpolated, an image's, or in several channels.
    """
    volume = read_volume(source)
    array, file = volume.array, volume.path
    if len(array) > 1:
        if not all(np.array_equal(array[0], channel, equal_nan=True) for channel in array[1:]):
            raise InputError(
                f"The mask has {len(array)} channels that differ, as a colour picture or a one-hot mask does.",
                f"Save it with one channel, and one whole number for each label. {_SWAPPED}",
                file,
            )
        array = array[:1]
    return replace(volume, array=_whole_labels(array, file))


def _whole_labels(array: np.ndarray, file: Location) -> np.ndarray:
    if array.dtype == bool:
        return array.astype(np.uint8)
    if array.dtype.kind in "iu" and int(array.max()) - int(array.min()) < MAX_CLASSES:
        return array
    values = _distinct(array)
    if not np.isfinite(values).all():
        raise InputError("The mask holds NaN or infinite values.", "Set them to 0, or to a label.", file)
    whole = np.unique(np.rint(values))
    drift = np.abs(values - np.rint(values)).max()
    if len(whole) > MAX_CLASSES or (drift > _WHOLE and (len(whole) < len(values) or drift > _ATLAS_DRIFT)):
        raise _not_labels(array, values, file)
    if array.dtype.kind in "iu":
        return array
    if drift > _WHOLE:
        worst = values[np.abs(values - np.rint(values)).argmax()]
        warn(
            f"The labels are not whole numbers, and are rounded: {worst:.4g} is read as {round(worst)}.",
            "Save the mask with an integer type and no scaling.",
            file,
        )
    dtype = np.result_type(np.min_scalar_type(int(whole[0])), np.min_scalar_type(int(whole[-1])))
    if dtype.kind not in "iu":
        raise _not_labels(array, values, file)
    return np.rint(array, out=np.empty_like(array, dtype), casting="unsafe")


def _distinct(array: np.ndarray) -> np.ndarray:
    """The sorted distinct values. Masks are mostly long runs, so only the start of each run is sorted."""
    flat = array.ravel("K")
    slabs = (flat[start : start + _SLAB_VOXELS + 1] for start in range(0, flat.size, _SLAB_VOXELS))
    return np.unique(np.concatenate([flat[:1], *(np.unique(s[1:][s[1:] != s[:-1]]) for s in slabs)]))


def _not_labels(array: np.ndarray, values: np.ndarray, file: Location) -> InputError:
    found = f"The mask holds {len(values):,} distinct values from {values[0]:.4g} to {values[-1]:.4g}"
    return InputError(f"{found}: it resembles an interpolated mask or an image.", _NEAREST, file)
