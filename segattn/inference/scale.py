"""At what size the network sees a scan, where either its size or that of the training scans is unknown."""

import numpy as np

from segattn.errors import warn
from segattn.inference.model_folder import ModelSpec
from segattn.volumes.geometry import Orientation, Volume
from segattn.volumes.sizes import as_stored, by_affine, with_spacing

_TOLERANCE = 1.01


def at_training_scale(scan: Volume, spec: ModelSpec) -> Volume:
    """The scan with its spacing in the units of the model's plan. Results still go to the scan's own grid."""
    least, most = np.array(spec.ranges.spacing_mm).T
    if spec.plan.calibrated:
        return scan if scan.calibrated else _with_typical_size(scan, np.sqrt(least * most))
    if counts_only_pixels(spec):
        return with_spacing(scan, [1, 1, 1])
    unsized = by_affine(scan)
    if unsized is scan:
        return scan
    # The model may have learnt from scans whose affine counted pixels. If so, their spacings cover this scan's affine.
    grid = unsized.canonical().grid
    covered = (least / _TOLERANCE <= grid.spacing_mm) & (grid.spacing_mm <= most * _TOLERANCE)
    if not covered[np.array(grid.shape) > 1].all():
        return scan
    # A model that has seen other spacings than 1 knows millimetres, and then the user's word stands.
    if as_stored(scan) is not scan and not _trained_at_one(spec):
        return scan
    if spec.plan.calibrated is None:
        cause = "This model was trained on sizes from the affine alone, so the network sees this scan at that size too."
        warn(cause, "Volumes use the true size. Train again to make use of it.", scan.path, severity="note")
    return unsized


def counts_only_pixels(spec: ModelSpec) -> bool:
    """Whether the model knows only pixels, so that any size would mislead it, wherever that comes from."""
    return spec.plan.calibrated is False and _trained_at_one(spec)


def _trained_at_one(spec: ModelSpec) -> bool:
    return np.allclose(spec.ranges.spacing_mm, 1, rtol=_TOLERANCE - 1)


def _with_typical_size(scan: Volume, canonical_mm: np.ndarray) -> Volume:
    spacing = canonical_mm[np.argsort(Orientation.of(scan.affine).axes)]
    shown = " × ".join(f"{length:.3g}" for length, size in zip(spacing, scan.grid.shape, strict=True) if size > 1)
    cause = f"The scan's size is unknown, so the network takes it to be {shown} mm, as was typical in training."
    warn(cause, "Give the true size with --spacing-mm, or in the `spacing_mm` column of a manifest.", scan.path)
    return with_spacing(scan, spacing.tolist())
