"""A figure that is laid out by hand, in inches from its top left corner."""

from io import BytesIO
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

INK, FAINT_INK, RULE = "#1c2430", "#5b6675", "#d5dae1"
# Users' names must not be read as formulas, whatever their own matplotlib settings say.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


class Sheet(Figure):
    """Matplotlib's layout engines draw everything twice, which is too slow for a slider."""

    @classmethod
    def of_size(cls, width: float, height: float, dpi: int = 150) -> "Sheet":
        sheet = cls(figsize=(width, height), dpi=dpi, facecolor="white")
        sheet.set_layout_engine("none")
        return sheet

    def place(self, left: float, top: float, width: float, height: float) -> Axes:
        across, down = self.get_size_inches()
        return self.add_axes((left / across, 1 - (top + height) / down, width / across, height / down))

    def write(self, left: float, top: float, text: str, **style: Any) -> Text:
        across, down = self.get_size_inches()
        style = {"size": 9, "color": INK, "va": "center", **style}
        return self.text(left / across, 1 - top / down, text, **style, **PLAIN)

    def png(self) -> bytes:
        canvas, file = FigureCanvasAgg(self), BytesIO()
        canvas.draw()
        picture = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba())
        picture.convert("RGB").save(file, "PNG", compress_level=1)
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        """Without pyplot, a notebook would show a figure as a line of text."""
        return self.png()


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
