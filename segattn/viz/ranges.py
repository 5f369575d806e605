"""Which values run from black to white in a scan, and from dark to bright in a map."""

import math

import numpy as np

Range = tuple[float, float]

_SCAN_SAMPLES, _MAP_SAMPLES = 100_000, 2_000_000
_AIR_HU = -1000.0
_SOFT_TISSUE_HU = (-160.0, 240.0)


def _sample(array: np.ndarray, count: int) -> np.ndarray:
    """A view of about `count` voxels, regularly spaced."""
    axes = max(1, sum(size > 3 for size in array.shape))
    step = max(1, round((array.size / count) ** (1 / axes)))
    return array[tuple(slice(None, None, step if size > 3 else 1) for size in array.shape)]


def intensity_ranges(scan: np.ndarray, structure: np.ndarray) -> tuple[Range, Range]:
    """The window to open with, and the limits within which it can move.

    Args:
        scan: The voxels of one channel, or of a colour picture.
        structure: Intensities that the window should tell apart, in any shape. It may be empty.
    """
    values = _sample(scan, _SCAN_SAMPLES).astype(np.float64)
    finite = np.isfinite(values)
    values[~finite] = values[finite].min(initial=0)
    structure = structure[np.isfinite(structure)].astype(np.float64)
    if _is_ct(values):
        values = values.clip(min=_AIR_HU)
        low, high = _SOFT_TISSUE_HU
        # A rib or a corner of lung among the organs is no reason to give up their contrast.
        widen = structure.size and not low < np.median(structure) < high
    else:
        # The background is left out, or the brightness would depend on how wide the margin is.
        body = values[values > values.min()]
        low, high = np.percentile(values, 0.5), np.percentile(body if body.size else values, 99.5)
        widen = structure.size
    if widen:
        darkest, brightest = np.percentile(structure.clip(min=values.min()), (2, 98))
        low, high = min(low, darkest), max(high, brightest)
    if high <= low:
        high = low + max(1, abs(low))
    return (float(low), float(high)), (float(min(low, values.min())), float(max(high, values.max())))


def map_range(values: np.ndarray) -> Range:
    """The values' range, widened to whole tenths so that a flat map is not stretched into a pattern."""
    values = _sample(values, _MAP_SAMPLES)
    least, most = float(np.fmin.reduce(values, axis=None)), float(np.fmax.reduce(values, axis=None))
    if not math.isfinite(most - least):
        return 0.0, 1.0
    # The slack keeps rounding errors at 0 and 1 from adding a tenth.
    low, high = math.floor(least * 10 + 0.01), math.ceil(most * 10 - 0.01)
    if low == high:
        # A flat map gets a tenth on each side, but none beyond 0 or 1 if it lies there.
        low = low if low == 0 else low - 1
        high = high if high == 10 else high + 1
    return low / 10, high / 10


def to_bytes(values: np.ndarray, window: Range) -> np.ndarray:
    """Grey levels from 0 to 255. Non-finite voxels are background, so they are black."""
    low, high = window
    levels = (values.astype(np.float32) - low) * (255 / max(high - low, 1e-30))
    return np.nan_to_num(levels, copy=False, nan=0, posinf=0).clip(0, 255).round().astype(np.uint8)


def _is_ct(values: np.ndarray) -> bool:
    """Whether the values look like Hounsfield units: some are air, and hardly any but the padding lie below air."""
    below_air = (values < _AIR_HU - 100) & (values > values.min())
    return bool(np.mean(values < _AIR_HU + 100) > 0.01 and below_air.mean() < 0.02)
