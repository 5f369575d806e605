"""The colours of labels. Every picture, page and file takes them from here."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import count, islice, product

import numpy as np

from segattn.volumes.labels import LabelMap
from segattn.volumes.structures import Colour

# The colours that the colour scale of attention maps lacks come first.
_FIRST = (
    *("#00d5ff", "#5dee4a", "#ff6ec7", "#ffd92f", "#6f8dff", "#ff8a3d", "#21c7a0", "#c58cff", "#ff4040"),
    *("#2b8cbe", "#2f9e2f", "#d11f8f", "#b0a018", "#a9c6ff", "#b5651d", "#a5f0cf", "#8a4fe0", "#ffb3a7"),
)
# A prime, since atlases number their left and right sides a round distance apart.
_PALETTE_SIZE = 1021
# Neighbours in the body, such as ribs and vertebrae, tend to have consecutive values, so these differ most.
_RUN, _RUN_DISTANCE = 4, 45
_MIN_LIGHTNESS, _MIN_CHROMA = 50, 30
_RGB_TO_RELATIVE_XYZ = np.array([[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0177, 0.1095, 0.8728]])


def parse_colour(text: str) -> Colour:
    """The colour that a text such as "#ff8800" stands for."""
    red, green, blue = bytes.fromhex(text.removeprefix("#"))
    return red, green, blue


def colour_text(colour: Colour) -> str:
    return "#" + bytes(colour).hex()


def label_colours(labels: LabelMap, chosen: Mapping[str, str] = {}) -> list[str]:
    """Each label's colour, such as "#ff8800", in the order of `labels.names`. `chosen` is the setting `colours`."""
    own = [parse_colour(chosen[name]) if name in chosen else None for name in labels.names]
    return list(map(colour_text, with_default_colours(own, labels.written_values[1:].tolist())))


def with_default_colours(colours: Sequence[Colour | None], values: Sequence[int]) -> list[Colour]:
    """The labels' colours, with one that no other has in place of each None.

    It follows from the label's value, unless another label has taken it. So it does not depend on which other labels a
    mask happens to hold.
    """
    # A picture's mask often has 255 where a volume's has 1.
    places = [0 if list(values) == [255] else (value - 1) % _PALETTE_SIZE for value in values]
    palette = _palette()
    usual = list(islice(palette, max(places, default=-1) + 1))
    spare = (colour for colour in palette if colour not in colours)
    result, taken = [], set(colours)
    for own, place in zip(colours, places, strict=True):
        result.append(own or (next(spare) if usual[place] in taken else usual[place]))
        taken.add(result[-1])
    return result


def _palette() -> Iterator[Colour]:
    """After the first colours, each is the one that looks least like any before it (Glasbey et al., 2007)."""
    first = list(map(parse_colour, _FIRST))
    yield from first
    candidates, looks = _candidates()
    distances = [np.linalg.norm(looks - look, axis=1) for look in _cielab(np.array(first))]
    nearest = np.min(distances, axis=0)
    for _ in count():
        distances = distances[-_RUN:]
        # Rounding keeps the choice between two equal candidates the same on every machine.
        best = (nearest * (np.min(distances, axis=0) > _RUN_DISTANCE)).round(6).argmax()
        red, green, blue = candidates[best].tolist()
        yield red, green, blue
        distances.append(np.linalg.norm(looks - looks[best], axis=1))
        nearest = np.minimum(nearest, distances[-1])


@cache
def _candidates() -> tuple[np.ndarray, np.ndarray]:
    """The colours that stand out on a grey scan, as RGB and as CIELAB."""
    colours = np.array(list(product(range(0, 256, 15), repeat=3)))
    looks = _cielab(colours)
    visible = (looks[:, 0] > _MIN_LIGHTNESS) & (np.hypot(looks[:, 1], looks[:, 2]) > _MIN_CHROMA)
    return colours[visible], looks[visible]


def _cielab(colours: np.ndarray) -> np.ndarray:
    """sRGB bytes (n, 3) in the space where distance is how different two colours look. None may be nearly black."""
    shares = colours / 255
    linear = np.where(shares > 0.04045, ((shares + 0.055) / 1.055) ** 2.4, shares / 12.92)
    x, y, z = np.cbrt(linear @ _RGB_TO_RELATIVE_XYZ.T).T
    return np.column_stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])
