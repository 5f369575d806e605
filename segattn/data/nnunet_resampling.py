"""nnU-Net's rules for resampling a scan. A network that learnt under them gives other masks under any others."""

from collections.abc import Sequence

import numpy as np

from segattn.config import Plan
from segattn.config.plan import NnUNetRules
from segattn.volumes.geometry import Grid, Shape
from segattn.volumes.resampling import apply_weights
from segattn.volumes.splines import nearest_voxels, nearest_weights, spline_weights

# Slices count as thick if they lie more than this many times as far apart as the finest voxels.
_ANISOTROPY = 3


def spacings(grid: Grid, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    """The spacing of a canonical grid, in a header's single precision, and that at which the network sees it."""
    own = grid.spacing_mm.astype(np.float32).astype(float)
    return own, np.where(np.arange(3) == plan.slice_axis, own, plan.spacing_mm)


def resampled_shape(shape: Shape, own_mm: np.ndarray, new_mm: np.ndarray) -> Shape:
    return tuple(np.round(own_mm / new_mm * shape).clip(min=1).astype(int).tolist())


def thick_axis(rules: NnUNetRules, *spacings_mm: Sequence[float] | np.ndarray) -> int | None:
    """The axis along which the nearest slice is taken, if any. The first spacing that is anisotropic decides."""
    for spacing in map(np.asarray, spacings_mm if rules.nearest_slices else ()):
        if spacing.max() / spacing.min() > _ANISOTROPY:
            coarsest = np.flatnonzero(np.isclose(spacing, spacing.max(), rtol=1e-6, atol=0))
            return int(coarsest[0]) if len(coarsest) == 1 else None
    return None


def resample(image: np.ndarray, rules: NnUNetRules, thick: int | None, out: np.ndarray) -> None:
    """Resize (x, y, z) into `out`. A spline overshoots, so it is held to the range of the image or of a thick slice."""
    weights = [spline_weights(*sizes, rules.spline_order) for sizes in zip(image.shape, out.shape, strict=True)]
    within = tuple(axis for axis in range(3) if axis != thick)
    low, high = image.min(within, keepdims=True), image.max(within, keepdims=True)
    if thick is not None:
        sizes, reverse = (image.shape[thick], out.shape[thick]), thick in rules.reversed_axes
        weights[thick] = nearest_weights(*sizes, reverse=reverse)
        low, high = (bound.take(nearest_voxels(*sizes, reverse=reverse), thick) for bound in (low, high))
    apply_weights(weights, image, np.asarray, out)
    out.clip(low, high, out=out)
