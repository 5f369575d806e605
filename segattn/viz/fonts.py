"""A font for text that matplotlib's own cannot show, such as a label's name in Chinese."""

from functools import cache

from matplotlib import font_manager
from matplotlib.font_manager import FontProperties
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text


def can_draw(text: str) -> bool:
    """Whether any font on this machine has all of these characters."""
    return _font_file(text, FontProperties()) is not None


def choose_font(text: Text) -> None:
    """Give a text another font if its own lacks some of its characters."""
    font = text.get_fontproperties()
    if not text.get_text().isascii() and (file := _font_file(text.get_text(), font)):
        font.set_file(file)


def _font_file(text: str, preferred: FontProperties) -> str | None:
    own = font_manager.findfont(preferred)
    return own if _covers(font_manager.get_font(own), text) else _installed_font(text)


@cache
def _installed_font(text: str) -> str | None:
    # matplotlib's own list of fonts is made once, and would lack one that the user has installed since.
    files = sorted(font_manager.findSystemFonts(), key=lambda file: ("bold" in file.lower(), file))
    for file in files:
        try:
            font = FT2Font(file)
        except (OSError, RuntimeError):
            continue
        # The font called Last Resort has a box for every character.
        if font.scalable and "resort" not in font.family_name.lower() and _covers(font, text):
            return file
    return None


def _covers(font: FT2Font, text: str) -> bool:
    return all(font.get_char_index(ord(character)) for character in text if not character.isspace())
