"""How a scan looks, in a few numbers that do not depend on the scale of its intensities."""

import math

import numpy as np

_SAMPLES = 4096
_QUANTILES = np.array([0.01, 0.25, 0.5, 0.75, 0.99])
# A smooth or a constant scan gets this roughness, since that of 0 has no logarithm.
_SMOOTHEST = 1e-3


def appearance(image: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """For each channel of a canonical image, its three quartiles and the logarithm of its roughness: (channels, 4).

    All are shares of the way from the 1st to the 99th percentile. Roughness is the mean difference between neighbours
    along the axis with the finest spacing.
    """
    shape = image.shape[1:]
    step = max(1, (math.prod(shape) / _SAMPLES) ** (1 / max(1, sum(size > 1 for size in shape))))
    points = [np.arange(min(step, size) / 2, size, step).astype(int) for size in shape]
    spacing = np.where(np.array(shape) > 1, spacing_mm, np.inf)
    # The first of those that are as fine, so that rounding in a header does not choose.
    finest = int(np.argmax(spacing <= 1.01 * spacing.min()))
    neighbours = [(along - 1).clip(min=0) if axis == finest else along for axis, along in enumerate(points)]
    return np.array([_traits(channel[np.ix_(*points)], channel[np.ix_(*neighbours)]) for channel in image])


def _traits(values: np.ndarray, neighbours: np.ndarray) -> list[float]:
    finite = np.isfinite(values) & np.isfinite(neighbours)
    values, neighbours = values[finite].astype(float), neighbours[finite].astype(float)
    ordered = np.sort(values) if values.size else np.zeros(1)
    low, *quartiles, high = ordered[(_QUANTILES * len(ordered)).astype(int)].tolist()
    if low == high:
        return [0, 0, 0, math.log(_SMOOTHEST)]
    roughness = np.abs(values.clip(low, high) - neighbours.clip(low, high)).mean() / (high - low)
    return [*((value - low) / (high - low) for value in quartiles), math.log(max(roughness, _SMOOTHEST))]
