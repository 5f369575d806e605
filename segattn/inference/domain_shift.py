"""Noticing a scan that is far from what a model was trained on."""

import numpy as np

from segattn.config import Plan
from segattn.config.plan import Normalization, TrainingRanges, Window
from segattn.data.preprocess import intensity_range, scheme_for
from segattn.errors import warn
from segattn.volumes.geometry import AXIS_NAMES, Volume
from segattn.volumes.hounsfield import NEAR_ZERO, OFFSET_HU, intensity_scale
from segattn.volumes.units import length_text, length_unit

_SPACING_FACTOR = 2
_SPREAD_FACTOR = 5
# How far a percentile may stray, in multiples of the widest training spread. CT is not rescaled per scan, so a
# shift there changes the result.
_CT_SHIFT, _OTHER_SHIFT = 0.5, 5


def warn_of_domain_shift(scan: Volume, plan: Plan, ranges: TrainingRanges) -> None:
    """Warn of the first axis whose sampling is unusual, and of every channel whose intensities are."""

    def report(cause: str, check: str) -> None:
        warn(cause, f"Check {check}, and look closely at the result.", scan.path)

    canonical = scan.canonical()
    grid = canonical.grid
    for axis in plan.axes:
        name, spacing = AXIS_NAMES[axis], grid.spacing_mm[axis]
        least, most = ranges.spacing_mm[axis]
        if grid.shape[axis] == 1 and plan.window_voxels[axis] > 1:
            cause = f"The scan is a single slice along {name}, far from the training data, which were not."
            report(cause, "the header's orientation")
            break
        if grid.shape[axis] > 1 and not least / _SPACING_FACTOR <= spacing <= most * _SPACING_FACTOR:
            unit = length_unit(most, plan.calibrated is not False)
            trained = f"{least * unit.factor:.3g} to {unit.text(most)}"
            cause = f"The {name} spacing of {length_text(spacing, scan.calibrated)} lies far from the training data's"
            check = "the header's spacing and units" if scan.calibrated else "the scan's size, which --spacing-mm gives"
            report(f"{cause} {trained}.", check)
            break
    names = plan.channels if len(plan.channels) == len(scan.array) else range(len(scan.array))
    for channel, (low, high) in enumerate(intensity_range(canonical) if ranges.low else ()):
        lows, highs, spreads = ranges.low[channel], ranges.high[channel], ranges.spread[channel]
        scheme = scheme_for(canonical.array[channel], plan.normalization[channel])
        slack = spreads[1] * (_CT_SHIFT if isinstance(scheme, Window) else _OTHER_SHIFT)
        near = lows[0] - slack <= low <= lows[1] + slack and highs[0] - slack <= high <= highs[1] + slack
        found = f"The intensities of channel {names[channel]} run from {low:.4g} to {high:.4g}"
        if offset := _offset_from_training(scan.array[channel], scheme, lows, highs):
            cause, remedy = offset
            warn(f"{found}, and {cause}", remedy, scan.path)
        elif not near or high - low < spreads[0] / _SPREAD_FACTOR:
            cause = f"{found}, far from the training data's {lows[0]:.4g} to {highs[1]:.4g}."
            report(cause, "that the scan has the same modality and units")


def _offset_from_training(
    channel: np.ndarray, scheme: Normalization, lows: tuple[float, float], highs: tuple[float, float]
) -> tuple[str, str] | None:
    """The cause and the remedy, if one of a CT and the training scans is in HU and the other is offset from it.

    The ranges alone can hide this, since bone widens them by more than the offset.
    """
    if not isinstance(scheme, Window) or scheme.kind != "ct":
        return None
    if lows[1] < NEAR_ZERO and intensity_scale(channel) == "offset":
        cause = f"seem to be offset from HU by about {OFFSET_HU}, far from the training data, which were in HU."
        return cause, "Subtract the offset, or convert the scan again with its rescale intercept."
    # Soft tissue lies a little below the offset at the least.
    if lows[0] >= NEAR_ZERO and highs[0] > 0.8 * OFFSET_HU and intensity_scale(channel) == "hu":
        cause = f"are in HU, far from the training data, which seem to be offset from HU by about {OFFSET_HU}."
        return cause, "Add that offset to the scan, or train again on scans in HU."
    return None
