"""Inference on scores (arms, seeds, patients), in which seeds and patients are both samples of larger populations.

docs/studies.md gives the formulas.
"""

import math
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
from scipy import stats

from segattn.evaluation.statistics import Interval

LEVEL = 0.05
# The power that the formula aims for. An arm that is judged by its own noise loses some, which leaves about 0.8.
POWER = 0.85


@dataclass(frozen=True)
class Difference:
    """An arm minus the control.

    Attributes:
        interval: The difference, with its confidence interval.
        detectable: The true gain that would have been found four times in five.
        standard_error: That of the difference.
        scarce: What widens the interval most by being few: "cases", "seeds" or "tasks".
    """

    interval: Interval
    detectable: float | None = None
    standard_error: float | None = None
    scarce: str | None = None


def differences(scores: np.ndarray, *, fixed: int = 0) -> list[Difference]:
    """Each further arm against the first. The intervals hold for all arms at once.

    The last `fixed` arms have one set of scores, repeated for each seed. Their noise is unknown and not zero, so they
    join no pool, and their intervals allow only for the patients and for the seeds of the first arm.
    """
    arms, seeds, patients = scores.shape
    gains = scores[1:] - scores[0]
    if min(seeds, patients) < 2:
        return [Difference(Interval(float(gain.mean()), None, None)) for gain in gains]
    steady = _steady_arms(scores[: arms - fixed].mean(axis=2))
    found = []
    for arm, gain in enumerate(gains, start=1):
        # A few seeds say little about one arm's noise, so the arms pool theirs. One that is noisier keeps its own.
        pool = scores[steady if {0, arm} <= set(steady) else [0, arm]]
        pooled = 2 * (_mean_square(pool, 0, 1) - _mean_square(pool, 0, 1, 2))
        between_seeds = max(0, pooled, _mean_square(gain, 0) - _mean_square(gain, 0, 1))
        variances = np.array([_mean_square(gain, 1), between_seeds]) / gain.size
        mean = float(gain.mean())
        # The patients' and the seeds' variance each get their own t quantile, which is Banerjee's method.
        # Satterthwaite's single quantile for their sum gives intervals that are too narrow at three seeds.
        factors = _factors(arms - 1, patients - 1, _freedom(pool, (0, 1)))
        half, detectable = (float(t**2 @ variances) ** 0.5 for t in factors)
        scarce = ("cases", "seeds")[np.argmax(factors[0] ** 2 * variances)]
        found.append(_difference(mean, half, detectable, float(variances.sum()) ** 0.5, scarce))
    return found


def task_differences(dice: np.ndarray, errors: np.ndarray) -> list[Difference]:
    """Each further arm against the first, from mean scores (arms, tasks). The intervals hold for all arms at once.

    A task's gain holds the noise of its patients and seeds already, so this is a paired t interval over the tasks.
    `errors` (arms − 1, tasks) has the standard error of each gain within its task, or 0 where that is unknown.
    """
    arms, tasks = dice.shape
    (critical,), (reach,) = _factors(arms - 1, tasks - 1)
    found = []
    for gains, within in zip(dice[1:] - dice[0], errors, strict=True):
        # A few noisy tasks can agree by chance. As in the modified Hartung–Knapp method, their own noise is the least.
        error = (max(_mean_square(gains, 0), float(np.mean(within**2))) / tasks) ** 0.5
        found.append(_difference(float(gains.mean()), float(critical) * error, float(reach) * error, error, "tasks"))
    return found


def _difference(mean: float, half_width: float, detectable: float, error: float, scarce: str) -> Difference:
    """Scores that never vary have no interval."""
    if not error:
        return Difference(Interval(mean, None, None))
    return Difference(Interval(mean, mean - half_width, mean + half_width), detectable, error, scarce)


@cache
def _factors(comparisons: int, *freedom: int) -> tuple[np.ndarray, np.ndarray]:
    """For each part of the variance, how many standard errors make half an interval, and how many a detectable gain."""
    critical = stats.t.isf(LEVEL / 2 / comparisons, freedom)
    # A repeat of the study draws its own estimate of the gain, and its own estimate of the noise.
    margin = np.hypot(stats.norm.ppf(POWER), critical * (stats.f.ppf(POWER, freedom, freedom) ** 0.5 - 1))
    return critical, critical + margin


def _steady_arms(means: np.ndarray) -> list[int]:
    """The arms that can pool their noise, from the mean scores (arms, seeds).

    The noisiest arm is dropped for as long as an F test finds it far noisier than the rest, as when a run collapses.
    """
    steady = list(range(len(means)))
    own = means.shape[1] - 1  # The degrees of freedom that one arm adds.
    while len(steady) > 2:
        rest = min(map(list, combinations(steady, len(steady) - 1)), key=lambda arms: _mean_square(means[arms], 0, 1))
        within = _mean_square(means[rest], 0, 1)
        freedom = _freedom(means[rest], (0, 1))
        excess = (_mean_square(means[steady], 0, 1) * (freedom + own) - within * freedom) / own
        if excess <= within * stats.f.isf(LEVEL / len(steady), own, freedom):
            break
        steady = rest
    return steady


def seed_noise(scores: np.ndarray) -> float | None:
    """The standard deviation of an arm's mean score from seed to seed."""
    return float(scores.mean(axis=2).var(axis=1, ddof=1).mean() ** 0.5) if scores.shape[1] > 1 else None


def chance_of_equal_arms(scores: np.ndarray) -> float | None:
    """The p-value of a quasi-F test that no arm differs from another, or None where the noise is unknown."""
    if min(scores.shape) < 2:
        return None
    # The axes are 0 for arms, 1 for seeds and 2 for patients. The degrees of freedom are Satterthwaite's.
    numerator, denominator = [(0,), (0, 1, 2)], [(0, 1), (0, 2)]
    sums, freedoms = [], []
    for terms in (numerator, denominator):
        squares = np.array([_mean_square(scores, *axes) for axes in terms])
        if not squares.any():
            return None
        sums.append(squares.sum())
        freedoms.append(squares.sum() ** 2 / (squares**2 / [_freedom(scores, axes) for axes in terms]).sum())
    return float(stats.f.sf(sums[0] / sums[1], *freedoms))


def _mean_square(scores: np.ndarray, *axes: int) -> float:
    """The mean square of an analysis of variance, for the effect of one axis or the interaction of several."""
    effect = scores.mean(axis=tuple(set(range(scores.ndim)) - set(axes)), keepdims=True)
    for axis in axes:
        effect = effect - effect.mean(axis=axis, keepdims=True)
    # Rounded, so that equal scores have no variance at all.
    return float((effect.round(12) ** 2).mean() * scores.size / _freedom(scores, axes))


def _freedom(scores: np.ndarray, axes: tuple[int, ...]) -> int:
    return math.prod(scores.shape[axis] - 1 for axis in axes)
