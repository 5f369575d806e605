"""The DCT frequencies that `fca` can use. A frequency has an index from 0 to 6 for each axis."""

import itertools
from collections.abc import Sequence

from segattn.errors import InputError, unknown_name

Frequency = tuple[int, ...]

BASE_GRID = 7
COUNTS = (1, 2, 4, 8, 16, 32)

# FcaNet's rankings: the best frequencies on ImageNet, the lowest, and the worst. Each has one digit for each axis.
_PUBLISHED_2D = {
    "top": "00 01 60 05 02 10 12 40 50 16 30 04 06 03 35 22 46 63 33 53 55 21 61 52 54 32 31 41 23 20 65 13",
    "low": "00 01 10 11 02 20 21 12 22 03 30 40 04 13 31 05 14 23 32 41 50 06 15 24 33 42 51 60 16 25 34 43",
    "bot": "66 14 34 36 26 43 11 24 44 45 56 15 42 62 25 51 64 13 65 20 23 41 31 32 54 52 61 21 55 53 33 63",
}


def all_frequencies(spatial_dims: int) -> list[Frequency]:
    """Every frequency, from the lowest to the highest."""
    frequencies = itertools.product(range(BASE_GRID), repeat=spatial_dims)
    return sorted(frequencies, key=lambda frequency: sum(index**2 for index in frequency))


def select_frequencies(selection: str | Sequence[Sequence[int]], spatial_dims: int) -> list[Frequency]:
    """The frequencies of an explicit list, or of a name such as "low8": the first 8 of the ranking "low"."""
    if isinstance(selection, str):
        named = _named_selections(spatial_dims)
        if selection not in named:
            raise unknown_name(f"{spatial_dims}D frequencies of the gate 'fca':", selection, named)
        return named[selection]
    frequencies = [tuple(frequency) for frequency in selection]
    if not frequencies or not set(frequencies) <= set(all_frequencies(spatial_dims)):
        raise InputError(
            f"The option 'frequencies' of the gate 'fca' cannot be {selection!r}.",
            f"List one or more frequencies, each of {spatial_dims} indices from 0 to {BASE_GRID - 1}.",
        )
    return frequencies


def _named_selections(spatial_dims: int) -> dict[str, list[Frequency]]:
    rankings = {"low": all_frequencies(spatial_dims)}
    if spatial_dims == 2:
        rankings = {name: [tuple(map(int, pair)) for pair in text.split()] for name, text in _PUBLISHED_2D.items()}
    named = {f"{name}{count}": ranking[:count] for name, ranking in rankings.items() for count in COUNTS}
    return {"auto": named["top16" if spatial_dims == 2 else "low8"], **named}
