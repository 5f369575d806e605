"""Reading label maps: whole numbers are kept, and anything else is rounded in the open or refused."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from segattn.errors import AnyPath, InputError, collect_problems, warn
from segattn.io.paths import format_of, is_structure_set
from segattn.io.reading import read_source, report
from segattn.io.soft_masks import share_of, thresholded
from segattn.io.structures import HALF, named_structures
from segattn.runtime.limits import MAX_CLASSES
from segattn.volumes.geometry import Source, Volume
from segattn.volumes.structures import Structure, merged

# A value this close to an integer is that integer.
_TOLERANCE = 1e-3
# Up to this many values are labels however they lie. More must form regions, or they are grey levels.
_FEW_IN_SLICE, _FEW_IN_VOLUME = 16, 48
# Fewer values from 0 to 255 may be a structure with outlines drawn around it.
_FEW_GREYS = 5
_SLAB_VOXELS = 1 << 22
_SWAPPED = "Check that images and labels are not swapped."
_SOFT = "If it holds probabilities or fractions of one label, pass --set mask_threshold=0.5."


def read_mask(source: Any, scan: Volume | None = None, threshold: float | None = None) -> Volume:
    """Read a label map from anything that `read_volume` takes, as integers (1, i, j, k).

    The structures of an RTSTRUCT or a SEG get the values 1 to n, and lie on the grid of `scan` if they can.
    With a `threshold`, the mask is a soft one, and gets the value 1 wherever it reaches that.

    Raises:
        InputError: The values are no labels: not finite, interpolated, an image's, or in several channels.
    """
    if isinstance(source, str | os.PathLike) and is_structure_set(Path(source)):
        return _numbered(named_structures(source, scan, share_of(threshold)) or [], Path(source))
    volume = read_source(source, labels=True)
    with collect_problems() as problems:
        array = _one_channel(volume.array)
        labels = thresholded(array, threshold) if threshold else _whole_labels(array)
    report(problems, volume.path)
    return replace(volume, array=labels)


def read_structures(path: AnyPath, scan: Volume | None = None, threshold: float = HALF) -> list[Structure]:
    """Like `named_structures`, but a plain label map gives one for each of its values."""
    if (named := named_structures(path, scan, threshold)) is not None:
        return named
    mask = read_mask(path)
    values = [int(value) for value in distinct_values(mask.array) if value]
    return [Structure(str(value), partial(_equal_to, mask, value), value) for value in values]


def segment_names(path: Path) -> dict[int, str]:
    """The names that a readable mask gives to its values. Few formats store any."""
    format = format_of(path)
    return format.label_names(path) if format else {}


def _equal_to(mask: Volume, value: int) -> Volume:
    return mask.with_array(mask.array == value)


def _numbered(structures: list[Structure], path: Path) -> Volume:
    if not structures:
        raise InputError("The file holds no structure that encloses anything.", "Export it again.", path)
    mask = merged(structures, range(1, len(structures) + 1), path)
    return replace(mask, source=replace(mask.source or Source("array"), path=path))


def _one_channel(array: np.ndarray) -> np.ndarray:
    if not all(np.array_equal(array[0], channel, equal_nan=True) for channel in array[1:]):
        raise InputError(
            f"The mask has {len(array)} channels that differ, like a colour image or a one-hot mask.",
            f"{_SWAPPED} Save a mask with one channel, and one whole number for each label.",
        )
    return array[:1]


def _whole_labels(array: np.ndarray) -> np.ndarray:
    if array.dtype == bool:
        return array.astype(np.uint8)
    few = _FEW_IN_SLICE if 1 in array.shape[1:] else _FEW_IN_VOLUME
    if array.dtype.kind in "iu" and int(array.max()) - int(array.min()) < few:
        return array
    values = distinct_values(array).astype(float)
    if not np.isfinite(values).all():
        raise InputError("The mask holds NaN or infinite values.", "Set them to 0, or to a label.")
    if len(values) >= _FEW_GREYS and (values[0], values[-1]) == (0, 255) and _greys_are_edges(array):
        raise _not_labels(values, blended=True)
    rounded = np.rint(values)
    whole = np.unique(rounded)
    drift = np.abs(values - rounded)
    is_fractional = drift.max() > _TOLERANCE
    if (
        np.count_nonzero(whole) > MAX_CLASSES
        or np.abs(whole).max() > np.iinfo(np.uint32).max
        or (is_fractional and len(whole) < len(values))
        or (len(whole) > few and _is_speckled(array, few))
    ):
        raise _not_labels(values, blended=_is_blended(array, values))
    if array.dtype.kind in "iu":
        return array
    if is_fractional:
        worst = values[drift.argmax()]
        warn(
            f"The labels are not whole numbers, and are rounded: {worst:.4g} is read as {round(worst)}.",
            "Save the mask with an integer type and no scaling.",
        )
    dtype = np.result_type(np.min_scalar_type(int(whole[0])), np.min_scalar_type(int(whole[-1])))
    return np.rint(array, out=np.empty_like(array, dtype), casting="unsafe")


def distinct_values(array: np.ndarray) -> np.ndarray:
    """The sorted distinct values. Masks are mostly long runs, so only the start of each run is sorted."""
    flat = array.ravel("K")
    slabs = (flat[start : start + _SLAB_VOXELS + 1] for start in range(0, flat.size, _SLAB_VOXELS))
    run_starts = [np.unique(slab[1:][slab[1:] != slab[:-1]]) for slab in slabs]
    return np.unique(np.concatenate([flat[:1], *run_starts]))


def _sample_block(array: np.ndarray) -> np.ndarray:
    """A block around the highest value, which shows the texture at a cost that does not grow with the scan."""
    centre = np.unravel_index(array.T.argmax(), array.T.shape)[::-1]
    reach = 512 if 1 in array.shape[1:] else 48
    return array[tuple(slice(max(index - reach, 0), index + reach) for index in centre)]


def _greys_are_edges(array: np.ndarray) -> bool:
    """Whether the values between 0 and 255 only lead from one to the other, as after resizing by a whole factor."""
    block = _sample_block(array)[0]
    grey = (block > 0) & (block < 255)
    slope = np.zeros(block.shape, bool)
    for axis in range(3):
        before, after = np.roll(block, 1, axis), np.roll(block, -1, axis)
        slope |= (np.minimum(before, after) < block) & (block < np.maximum(before, after))
    return bool(np.mean(block == 0) > 0.25 and np.count_nonzero(grey & slope) > 0.9 * np.count_nonzero(grey))


def _is_speckled(array: np.ndarray, few: int) -> bool:
    """Whether many values are scattered: along no axis do half of their voxels repeat in the next one."""
    block = _sample_block(array)
    values, codes, totals = np.unique(np.rint(block), return_inverse=True, return_counts=True)
    # Values that occur once each, such as landmarks, have no texture to judge by.
    if len(values) <= few or np.median(totals) == 1:
        return False
    lines = (np.moveaxis(codes.reshape(block.shape), axis, 0) for axis in (1, 2, 3))
    repeats = [np.bincount(line[1:][line[1:] == line[:-1]], minlength=len(values)) for line in lines]
    return bool(np.mean(np.max(repeats, axis=0) < totals / 2) > 0.75)


def _not_labels(values: np.ndarray, *, blended: bool) -> InputError:
    found = f"The mask holds {len(values):,} distinct values from {values[0]:.4g} to {values[-1]:.4g}"
    if len(values) > MAX_CLASSES and np.array_equal(values, np.rint(values)):
        found += f", past the limit of {MAX_CLASSES:,} labels"
    if blended:
        return InputError(
            f"{found}: it resembles an interpolated or anti-aliased mask.",
            f"Resample masks by nearest neighbour. {_SOFT}",
        )
    may_be_soft = values[0] >= 0 and values[-1] <= 255
    return InputError(f"{found}: it resembles an image.", f"{_SWAPPED} {_SOFT}" if may_be_soft else _SWAPPED)


def _is_blended(array: np.ndarray, values: np.ndarray) -> bool:
    """Blending leaves the insides of labels as plateaus. An image has at most a plain background."""
    foreground = array[(array >= 0.5) | (array <= -0.5)]
    if foreground.size > 0.75 * array.size:
        return False
    if values[0] >= 0 and values[-1] <= 1 + _TOLERANCE:
        return bool(np.mean(array < 0.05) > 0.25)
    if np.array_equal(values, np.rint(values)):
        counts = np.sort(np.unique(foreground, return_counts=True)[1])
        return bool(counts[-3:].sum() > 0.15 * foreground.size)
    return bool(np.count_nonzero(np.abs(foreground - np.rint(foreground)) < 0.05) > 0.25 * foreground.size)
