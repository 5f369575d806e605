"""The colours of labels."""

from collections.abc import Iterator, Sequence
from colorsys import hsv_to_rgb
from itertools import count

from segattn.volumes.structures import Colour

# The colours that the colour scale of attention maps lacks come first.
PALETTE = (
    *("#00d5ff", "#5dee4a", "#ff6ec7", "#ffd92f", "#6f8dff", "#ff8a3d", "#21c7a0", "#c58cff", "#ff4040"),
    *("#2b8cbe", "#2f9e2f", "#d11f8f", "#b0a018", "#a9c6ff", "#b5651d", "#a5f0cf", "#8a4fe0", "#ffb3a7"),
)
# Steps of these sizes through hue, saturation and brightness never come back to where they have been.
_IRRATIONAL_STEPS = (5**0.5 / 2 - 0.5, 2**0.5, 3**0.5)


def parse_colour(text: str) -> Colour:
    """The colour that a text such as "#ff8800" stands for."""
    red, green, blue = bytes.fromhex(text.removeprefix("#"))
    return red, green, blue


def with_default_colours(colours: Sequence[Colour | None]) -> list[Colour]:
    """The colours, with one that no other has in place of each None. As a rule it depends only on its position."""
    defaults = _default_colours()
    by_position = [next(defaults) for _ in colours]
    taken = set(colours)
    spare = (colour for colour in defaults if colour not in taken)
    return [own or (next(spare) if usual in taken else usual) for own, usual in zip(colours, by_position, strict=True)]


def _default_colours() -> Iterator[Colour]:
    yield from map(parse_colour, PALETTE)
    for number in count():
        hue, saturation, brightness = (number * step % 1 for step in _IRRATIONAL_STEPS)
        red, green, blue = (round(255 * part) for part in hsv_to_rgb(hue, 1 - saturation / 2, 1 - brightness / 3))
        yield red, green, blue
