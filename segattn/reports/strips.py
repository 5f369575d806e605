"""The strips in which a report shows every case's score. They are SVG, so the page's own fonts name their rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from segattn.evaluation.statistics import Interval


@dataclass(frozen=True)
class Strip:
    """SVG paths in a box of 200 × 20. A dot is a line without length, whose round ends stay round when stretched."""

    cases: str
    interval: str
    mean: str


def strip(scores: Iterable[float], interval: Interval, most: float) -> Strip:
    """Scores from 0 to `most` as dots at random heights, above their mean and its interval."""

    def across(score: float) -> int:
        return round(200 * min(score / most, 1))

    jitter = np.random.default_rng(0)
    dots = {(across(score), int(jitter.integers(3, 11))) for score in scores}
    low, high = map(across, interval.ends)
    return Strip("".join(f"M{x} {y}h0" for x, y in sorted(dots)), f"M{low} 16H{high}", f"M{across(interval.mean)} 16h0")
