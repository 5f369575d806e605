"""From a scan to the network's input. Training and prediction share this one path."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from segattn.config import Plan
from segattn.config.plan import NnUNetRules, Normalization, Window, ZScore
from segattn.data import nnunet_resampling
from segattn.runtime.limits import require_voxels
from segattn.runtime.memory import MORE_MEMORY, refusing_lack_of_memory
from segattn.volumes.geometry import Box, Grid, Shape, Volume, bounding_box
from segattn.volumes.hounsfield import ct_offset
from segattn.volumes.resampling import resize_image

Resample = Callable[[np.ndarray, Normalization, np.ndarray], None]

AIR_HU = -1000
WHOLE: Box = (slice(None),) * 3
_RANGE_SAMPLES = 200_000
# A scan of bytes that comes to more values than this is held in float16, which is still finer than its own steps.
_HUGE_VALUES = 1 << 27


def seen_box(scan: Volume, plan: Plan) -> Box:
    """The part of a scan that the network sees, in canonical order. nnU-Net crops a scan to its non-zero voxels."""
    return (plan.nnunet and bounding_box(_non_zero(scan.canonical().array))) or WHOLE


def working_shape(grid: Grid, plan: Plan) -> Shape:
    """The shape that covers a canonical grid's field of view at the plan's spacing."""
    if plan.nnunet:
        return nnunet_resampling.resampled_shape(grid.shape, *nnunet_resampling.spacings(grid, plan))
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
    """The scan's `seen_box` in canonical orientation, at the plan's spacing and normalised: floats (C, x, y, z)."""
    canonical = scan.canonical()
    channels = canonical.array[:, *seen_box(scan, plan)]
    grid = Grid(channels.shape[1:], canonical.affine)
    shape = working_shape(grid, plan)
    require_voxels((len(scan.array), *shape), scan.path, "At the model's spacing, the scan would have")
    action = f"resample this scan to the model's spacing, where it has {' × '.join(map(str, shape))} voxels"
    with refusing_lack_of_memory(action, scan.path, f"Check the scan's spacing. {MORE_MEMORY}"):
        is_huge = scan.array.itemsize == 1 and len(scan.array) * math.prod(shape) > _HUGE_VALUES
        result = np.empty((len(scan.array), *shape), np.float16 if is_huge else np.float32)
        schemes = list(map(scheme_for, canonical.array, plan.normalization))
        if plan.nnunet:
            thick = nnunet_resampling.thick_axis(plan.nnunet, *nnunet_resampling.spacings(grid, plan))
            _normalize_then_resample(channels, schemes, plan.nnunet, thick, result)
        else:
            _resample_then_normalize(channels, schemes, resample, result)
    return result


def _resample_then_normalize(
    channels: np.ndarray, schemes: list[Normalization], resample: Resample, result: np.ndarray
) -> None:
    for channel, scheme, output in zip(channels, schemes, result, strict=True):
        resample(channel, scheme, output)
    mask = _mask_for(result, schemes)
    for scheme, output in zip(schemes, result, strict=True):
        _normalize(output, scheme, mask)


def _normalize_then_resample(
    channels: np.ndarray, schemes: list[Normalization], rules: NnUNetRules, thick: int | None, result: np.ndarray
) -> None:
    mask = _mask_for(channels, schemes)
    for channel, scheme, output in zip(channels, schemes, result, strict=True):
        image = np.empty(channel.shape, np.float32, order="F")
        for z in range(image.shape[2]):
            image[..., z] = _clean(channel[..., z].astype(np.float32), scheme)
        _normalize(image, scheme, mask)
        nnunet_resampling.resample(image, rules, thick, output)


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


def _non_zero(channels: np.ndarray) -> np.ndarray:
    """Where any channel has a finite value other than zero."""
    return reduce(np.logical_or, ((channel != 0) & np.isfinite(channel) for channel in channels))


def _mask_for(channels: np.ndarray, schemes: list[Normalization]) -> np.ndarray:
    """The non-zero region with its holes filled. It is left empty if no scheme needs it."""
    if all(scheme.kind != "zscore_masked" for scheme in schemes):
        return np.empty(0, bool)
    from scipy import ndimage  # Slow to import, and other predictions do without it.

    return ndimage.binary_fill_holes(_non_zero(channels))


def _normalize(image: np.ndarray, scheme: Normalization, mask: np.ndarray) -> None:
    """Shift and scale a clean channel in place."""
    if isinstance(scheme, Window):
        offset, scale = scheme.mean, scheme.std
    elif scheme.kind == "none":
        return
    elif scheme.kind == "rescale":
        offset = float(image.min())
        scale = float(image.max()) - offset or 1.0
    elif scheme.kind == "zscore_all":
        offset, scale = _mean_and_std(image, image.size)
    else:
        # Only non-zero voxels count, so that the amount of empty margin does not matter.
        offset, scale = _mean_and_std(image, np.count_nonzero(mask if scheme.kind == "zscore_masked" else image))
    image -= offset
    image /= scale
    if scheme.kind == "zscore_masked":
        image *= mask


def _mean_and_std(image: np.ndarray, count: int | np.integer) -> tuple[float, float]:
    """The mean and deviation of `count` voxels, outside which the image is zero."""
    total = squares = 0.0
    for plane in image.T if image.flags.f_contiguous else image:
        values = plane.ravel().astype(np.float64)
        total += values.sum()
        squares += (values * values).sum()
    count = max(1, int(count))
    mean = total / count
    std = max(squares / count - mean**2, 0) ** 0.5
    # A constant image has no deviation to divide by.
    return mean, std if std > 1e-5 * abs(mean) else abs(mean) or 1.0
