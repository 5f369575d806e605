"""From a scan to the network's input. Training and prediction share this one path."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from segattn.config import Plan
from segattn.config.plan import Normalization, Window, ZScore
from segattn.runtime.limits import require_voxels
from segattn.runtime.memory import MORE_MEMORY, refusing_lack_of_memory
from segattn.volumes.geometry import Grid, Shape, Volume
from segattn.volumes.hounsfield import ct_offset
from segattn.volumes.resampling import resize_image

Resample = Callable[[np.ndarray, Normalization, np.ndarray], None]

AIR_HU = -1000
_RANGE_SAMPLES = 200_000
# A scan of bytes that comes to more values than this is held in float16, which is still finer than its own steps.
_HUGE_VALUES = 1 << 27


def working_shape(grid: Grid, plan: Plan) -> Shape:
    """The shape that covers a canonical grid's field of view at the plan's spacing."""
    # The extra thousandth keeps float32 noise in a header from deciding a size that ends in exactly .5.
    sizes = np.floor(np.array(grid.shape) * grid.spacing_mm / plan.spacing_mm + 0.501).clip(min=1)
    # The slice axis, and an axis of a single voxel, are never resampled.
    return tuple(
        own if axis == plan.slice_axis or own == 1 else int(size)
        for axis, (own, size) in enumerate(zip(grid.shape, sizes, strict=True))
    )


def resample_on_host(channel: np.ndarray, scheme: Normalization, out: np.ndarray) -> None:
    """Clean a channel (x, y, z) and resize it into `out`."""
    resize_image(channel, out.shape, partial(_clean, scheme=scheme), out)


def preprocess(scan: Volume, plan: Plan, resample: Resample = resample_on_host) -> np.ndarray:
    """The scan in canonical orientation, at the plan's spacing and normalised: floats (channels, x, y, z)."""
    canonical = scan.canonical()
    shape = working_shape(canonical.grid, plan)
    require_voxels((len(scan.array), *shape), scan.path, "At the model's spacing, the scan would have")
    action = f"resample this scan to the model's spacing, where it has {' × '.join(map(str, shape))} voxels"
    with refusing_lack_of_memory(action, scan.path, f"Check the scan's spacing. {MORE_MEMORY}"):
        is_huge = scan.array.itemsize == 1 and len(scan.array) * math.prod(shape) > _HUGE_VALUES
        result = np.empty((len(scan.array), *shape), np.float16 if is_huge else np.float32)
        for channel, planned, output in zip(canonical.array, plan.normalization, result, strict=True):
            scheme = scheme_for(channel, planned)
            resample(channel, scheme, output)
            mean, std = (scheme.mean, scheme.std) if isinstance(scheme, Window) else _mean_and_std(output)
            output -= mean
            output /= std
    return result


def scheme_for(channel: np.ndarray, planned: Normalization) -> Normalization:
    """How one channel of one scan, in canonical orientation, is normalised. Only a mixed plan depends on the scan."""
    if not isinstance(planned, Window) or planned.kind != "mixed":
        return planned
    offset = ct_offset(channel)
    if offset is None:
        return ZScore()
    return planned.model_copy(update={name: getattr(planned, name) + offset for name in ("low", "high", "mean")})


def intensity_range(scan: Volume) -> np.ndarray:
    """Each channel's 1st and 99th percentile, (channels, 2), from a regular sample."""
    step = max(1, round((scan.array[0].size / _RANGE_SAMPLES) ** (1 / 3)))
    ranges = []
    for channel in scan.array[:, ::step, ::step, ::step]:
        values = channel[np.isfinite(channel)].astype(np.float64)
        if not values.size:
            values = np.zeros(1)
        # CT scanners pad the corners with one value far below air.
        padded = values.min() < AIR_HU - 100 and not np.any((values > values.min()) & (values < AIR_HU - 100))
        ranges.append(np.percentile(values.clip(min=AIR_HU) if padded else values, (1, 99)))
    return np.array(ranges)


def _clean(plane: np.ndarray, scheme: Normalization) -> np.ndarray:
    """Non-finite voxels become background. A window clips before resampling can smear CT padding."""
    if isinstance(scheme, Window):
        return np.where(np.isfinite(plane), plane, scheme.low).clip(scheme.low, scheme.high)
    return np.where(np.isfinite(plane), plane, 0)


def _mean_and_std(image: np.ndarray) -> tuple[float, float]:
    """The mean and deviation of the non-zero voxels, so that the amount of empty margin does not matter."""
    total = squares = 0.0
    for plane in image:
        values = plane.ravel().astype(np.float64)
        total += values.sum()
        squares += (values * values).sum()
    count = max(1, int(np.count_nonzero(image)))
    mean = total / count
    std = max(squares / count - mean**2, 0) ** 0.5
    # A constant image has no deviation to divide by.
    return mean, std if std > 1e-5 * abs(mean) else abs(mean) or 1.0
