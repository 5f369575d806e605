"""Noticing a scan that is far from what a model was trained on."""

from segattn.config import Plan
from segattn.config.plan import TrainingRanges, Window
from segattn.data.preprocess import intensity_range
from segattn.errors import warn
from segattn.volumes.geometry import AXIS_NAMES, Volume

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
            cause = f"The {name} spacing of {spacing:.3g} mm lies far from the training data's"
            report(f"{cause} {least:.3g} to {most:.3g} mm.", "the header's spacing and units")
            break
    names = plan.channels if len(plan.channels) == len(scan.array) else range(len(scan.array))
    for channel, (low, high) in enumerate(intensity_range(canonical)):
        lows, highs, spreads = ranges.low[channel], ranges.high[channel], ranges.spread[channel]
        slack = spreads[1] * (_CT_SHIFT if isinstance(plan.normalization[channel], Window) else _OTHER_SHIFT)
        near = lows[0] - slack <= low <= lows[1] + slack and highs[0] - slack <= high <= highs[1] + slack
        if not near or high - low < spreads[0] / _SPREAD_FACTOR:
            report(
                f"The intensities of channel {names[channel]} run from "
                f"{low:.4g} to {high:.4g}, far from the training data's {lows[0]:.4g} to {highs[1]:.4g}.",
                "that the scan has the same modality and units",
            )
