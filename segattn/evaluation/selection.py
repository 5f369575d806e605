"""FcaNet's criterion: rank the frequencies by their scores alone, and then try the best 1, 2, 4, … together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from segattn.evaluation.paired import LEVEL, chance_of_equal_arms, seed_noise
from segattn.gates._frequencies import COUNTS, Frequency

# From some sets of frequencies, and the step (0 or 1), to their scores (sets, seeds, patients).
Scorer = Callable[[list[list[Frequency]], int], np.ndarray]


@dataclass(frozen=True)
class Selection:
    """What `select_frequencies` found.

    Attributes:
        finished: False if `stop_after` has paused it, and the rest is empty.
        frequencies: The set that scored best.
        ranking: Each candidate and its Dice alone, the best first.
        sets: By their number, the Dice of the best candidates together.
        seed_noise: The standard deviation of a candidate's Dice from seed to seed.
        p_value: How often equal candidates would spread this widely; None where the noise is unknown.
        above_noise: Whether that is under 5%.
        verdict: The same in plain words.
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
    best, sizes = [frequency for frequency, _ in ranking], set_sizes(len(candidates))
    together = score([best[:size] for size in sizes], 1)
    sets = dict(zip(sizes, together.mean(axis=(1, 2)).tolist(), strict=True))
    size, p_value = max(sets, key=sets.__getitem__), chance_of_equal_arms(alone)
    above_noise = p_value is not None and p_value < LEVEL
    verdict = f"The ranking {_standing(p_value)}. "
    verdict += (
        f"The best {size} scored highest, and the spread between the sets {_standing(chance_of_equal_arms(together))}."
    )
    verdict += "" if above_noise else " There is no evidence to prefer these frequencies to the default ones."
    return Selection(True, best[:size], ranking, sets, seed_noise(alone), p_value, above_noise, verdict)


def _standing(p_value: float | None) -> str:
    if p_value is None:
        return "cannot be judged, which takes two seeds, two patients and scores that vary"
    return f"{'stands above' if p_value < LEVEL else 'lies within'} the noise (p = {p_value:.2g})"
