"""Inference on scores (arms, seeds, patients), in which seeds and patients are both samples of larger populations.

docs/studies.md gives the formulas.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from segattn.evaluation.statistics import Interval

LEVEL = 0.05
# Nominal. An arm that keeps its own noise loses some of it, which leaves about four in five.
POWER = 0.85


@dataclass(frozen=True)
class Difference:
    """An arm minus the control, and the true gain that would have been found four times in five."""

    interval: Interval
    detectable: float | None


def differences(scores: np.ndarray) -> list[Difference]:
    """Each further arm against the first. The intervals hold for all arms at once."""
    arms, seeds, patients = scores.shape
    gains = scores[1:] - scores[0]
    if min(seeds, patients) < 2:
        return [Difference(Interval(float(gain.mean()), None, None), None) for gain in gains]
    # A few seeds say little about one arm's noise, so the arms pool theirs. One that is noisier keeps its own.
    pooled = 2 * (_mean_square(scores, 0, 1) - _mean_square(scores, 0, 1, 2))
    freedom = np.array([patients - 1, (arms - 1) * (seeds - 1)])
    critical = stats.t.isf(LEVEL / 2 / (arms - 1), freedom)
    # A repeat of the study draws its own estimate of the gain, and its own estimate of the noise.
    margin = np.hypot(stats.norm.ppf(POWER), critical * (stats.f.ppf(POWER, freedom, freedom) ** 0.5 - 1))
    found = []
    for gain in gains:
        between_seeds = max(0, pooled, _mean_square(gain, 0) - _mean_square(gain, 0, 1))
        variances, mean = np.array([_mean_square(gain, 1), between_seeds]) / gain.size, float(gain.mean())
        # Each part has its own t, as by Banerjee. One t for their sum, as by Satterthwaite, fails at three seeds.
        half, detectable = (float(t**2 @ variances) ** 0.5 for t in (critical, critical + margin))
        bounds = (mean - half, mean + half) if half else (None, None)
        found.append(Difference(Interval(mean, *bounds), detectable or None))
    return found


def seed_noise(scores: np.ndarray) -> float | None:
    """The standard deviation of an arm's mean score from seed to seed."""
    return float(scores.mean(axis=2).var(axis=1, ddof=1).mean() ** 0.5) if scores.shape[1] > 1 else None


def chance_of_equal_arms(scores: np.ndarray) -> float | None:
    """The p-value of a quasi-F test that no arm differs from another, or None where the noise is unknown."""
    if min(scores.shape) < 2:
        return None
    above, below = [(0,), (0, 1, 2)], [(0, 1), (0, 2)]
    sums, freedoms = [], []
    for terms in (above, below):
        squares = np.array([_mean_square(scores, *axes) for axes in terms])
        if not squares.any():
            return None
        sums.append(squares.sum())
        freedoms.append(squares.sum() ** 2 / (squares**2 / [_freedom(scores, axes) for axes in terms]).sum())
    return float(stats.f.sf(sums[0] / sums[1], *freedoms))


def _mean_square(scores: np.ndarray, *axes: int) -> float:
    """That of the analysis of variance, for the effect of one axis or the interaction of several."""
    effect = scores.mean(axis=tuple(set(range(scores.ndim)) - set(axes)), keepdims=True)
    for axis in axes:
        effect = effect - effect.mean(axis=axis, keepdims=True)
    # Rounded, so that equal scores have no variance at all.
    return float((effect.round(12) ** 2).mean() * scores.size / _freedom(scores, axes))


def _freedom(scores: np.ndarray, axes: tuple[int, ...]) -> int:
    return int(np.prod([scores.shape[axis] - 1 for axis in axes]))
