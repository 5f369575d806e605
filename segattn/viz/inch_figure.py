"""A matplotlib figure that is laid out by hand, in inches from its top left corner."""

from io import BytesIO
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

from segattn.errors import printable
from segattn.viz.fonts import choose_font

TEXT_COLOUR, FAINT_COLOUR, GRID_COLOUR = "#1c2430", "#5b6675", "#d5dae1"
# Users' names must not be read as formulas, whatever their own matplotlib settings say.
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


class InchFigure(Figure):
    """A figure without a layout engine. Matplotlib's engines draw everything twice, which is slow."""

    def __init__(self, width: float, height: float, dpi: int = 150) -> None:
        super().__init__(figsize=(width, height), dpi=dpi, facecolor="white")
        self.set_layout_engine("none")

    def axes_at(self, left: float, top: float, width: float, height: float) -> Axes:
        across, down = self.get_size_inches()
        return self.add_axes((left / across, 1 - (top + height) / down, width / across, height / down))

    def text_at(self, left: float, top: float, text: str, **style: Any) -> None:
        across, down = self.get_size_inches()
        style = {"size": 9, "color": TEXT_COLOUR, "va": "center", **style}
        self.text(left / across, 1 - top / down, text, **style, **PLAIN_TEXT)

    def draw(self, renderer: RendererBase) -> None:
        for text in self.findobj(Text):
            choose_font(text)
        super().draw(renderer)

    def png(self) -> bytes:
        """The figure as a PNG file. Unlike `savefig`, this does not depend on the user's `savefig.*` settings."""
        canvas = FigureCanvasAgg(self)
        canvas.draw()
        picture = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba())
        file = BytesIO()
        picture.convert("RGB").save(file, "PNG", compress_level=1)
        return file.getvalue()

    # Without this, a notebook that has not loaded pyplot would show the figure as a line of text.
    _repr_png_ = png


def shortened(text: str, length: int) -> str:
    """A user's name as a figure can show it. No font has control characters, and names often differ at their end."""
    text = printable(text)
    ending = (length - 1) // 2
    return text if len(text) <= length else text[: length - 1 - ending] + "…" + text[len(text) - ending :]
