"""Means with intervals, and the area under the ROC curve."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Interval:
    """A mean with its 95% interval. One observation gives no interval, and the bounds are then None."""

    mean: float
    low: float | None
    high: float | None

    @property
    def ends(self) -> tuple[float, float]:
        """The bounds, or the mean twice where there are none."""
        return (self.mean, self.mean) if self.low is None or self.high is None else (self.low, self.high)


def mean_interval(values: Sequence[float], *, bounds: tuple[float, float]) -> Interval:
    """Student's t interval of the mean, cut to the range that the quantity can take."""
    mean = float(np.mean(values))
    if len(values) < 2:
        return Interval(mean, None, None)
    half = float(stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values)))
    return Interval(mean, max(bounds[0], mean - half), min(bounds[1], mean + half))


def grouped_interval(values: Sequence[float], groups: Sequence[Hashable], *, bounds: tuple[float, float]) -> Interval:
    """The mean of all values, with an interval in which each group counts as one observation.

    This is the cluster-robust t interval. With groups of one size, it is the plain interval of the groups' means.
    """
    mean = float(np.mean(values))
    deviations = dict.fromkeys(groups, 0.0)
    for group, value in zip(groups, values, strict=True):
        deviations[group] += value - mean
    typical_size = len(values) / len(deviations)
    spread = mean_interval([mean + total / typical_size for total in deviations.values()], bounds=bounds)
    return Interval(mean, spread.low, spread.high)


def auroc(positives: np.ndarray, negatives: np.ndarray) -> float:
    """The chance that a positive scores above a negative, with ties counting half."""
    ordered = np.sort(negatives)
    below = np.searchsorted(ordered, positives, "left")
    not_above = np.searchsorted(ordered, positives, "right")
    return float((below + not_above).mean() / (2 * len(ordered)))
