"""FcaNet's criterion: rank the frequencies by their scores alone, and then try the best 1, 2, 4, … together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from segattn.evaluation.paired import LEVEL, chance_of_equal_arms, seed_noise
from segattn.gates._frequencies import COUNTS, Frequency

# Trains with each set of frequencies, and gives the scores (sets, seeds, patients). Its second argument is the step:
# 0 for the candidates alone, and 1 for the best ones together.
Scorer = Callable[[list[list[Frequency]], int], np.ndarray]


@dataclass(frozen=True)
class Selection:
    """What `select_frequencies` found.

    Attributes:
        finished: False if `stop_after` has paused the selection. The other fields are then empty.
        frequencies: The set that scored best.
        ranking: Each candidate and its Dice alone, the best first.
        sets: For n of 1, 2, 4 and so on, the Dice of the best n candidates together.
        seed_noise: The standard deviation of a candidate's Dice from seed to seed.
        p_value: How often equal candidates would differ this much by chance, or None if the noise is unknown.
        above_noise: Whether `p_value` is under 0.05.
        verdict: The findings in plain words.

    Example:
        >>> selection = segattn.select_frequencies(
        ...     "my_data", out="frequencies", candidates="low2", seeds=1, time="10m", progress=False
        ... )
        >>> sorted(frequency for frequency, dice in selection.ranking)
        [(0, 0, 0), (0, 0, 1)]
        >>> selection.above_noise  # One seed cannot tell the candidates from noise.
        False
    """

    finished: bool
    frequencies: Sequence[Frequency] = ()
    ranking: Sequence[tuple[Frequency, float]] = ()
    sets: Mapping[int, float] = field(default_factory=dict)
    seed_noise: float | None = None
    p_value: float | None = None
    above_noise: bool = False
    verdict: str = ""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def set_sizes(candidates: int) -> list[int]:
    return [count for count in COUNTS if count <= candidates]


def select(candidates: Sequence[Frequency], score: Scorer) -> Selection:
    alone = score([[candidate] for candidate in candidates], 0)
    ranking = sorted(zip(candidates, alone.mean(axis=(1, 2)).tolist(), strict=True), key=lambda entry: -entry[1])
    best = [frequency for frequency, _ in ranking]
    sizes = set_sizes(len(candidates))
    together = score([best[:size] for size in sizes], 1)
    sets = dict(zip(sizes, together.mean(axis=(1, 2)).tolist(), strict=True))
    size = max(sets, key=sets.__getitem__)
    p_value = chance_of_equal_arms(alone)
    above_noise = p_value is not None and p_value < LEVEL
    verdict = f"The ranking {_against_noise(p_value)}. The best {size} scored highest, "
    verdict += f"and the spread between the sets {_against_noise(chance_of_equal_arms(together))}."
    if not above_noise:
        verdict += " There is no evidence to prefer these frequencies to the default ones."
    return Selection(True, best[:size], ranking, sets, seed_noise(alone), p_value, above_noise, verdict)


def _against_noise(p_value: float | None) -> str:
    if p_value is None:
        return "cannot be judged, which takes two seeds, two patients and scores that vary"
    return f"{'stands above' if p_value < LEVEL else 'lies within'} the noise (p = {p_value:.2g})"
