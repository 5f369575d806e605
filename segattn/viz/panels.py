"""The parts of a panel that shows one slice: its pixels and map, orientation letters, ruler and colour bar."""

import math

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke
from PIL import Image

from segattn.viz.case import Slice
from segattn.viz.inch_figure import FAINT_COLOUR, PLAIN_TEXT, InchFigure
from segattn.viz.ranges import Range, to_bytes
from segattn.volumes.units import length_text

OPACITY = 0.6
MAP_COLOURS = colormaps["inferno"](np.arange(256), bytes=True)[:, :3]
_HALO = [withStroke(linewidth=1.8, foreground="black")]
_TEXT_STYLE = {"color": "white", "path_effects": _HALO, **PLAIN_TEXT}
_LETTER_STYLE = {"size": 8, "weight": "bold", "ha": "center", "va": "center_baseline", **_TEXT_STYLE}
# The middle (x, y) and the inward direction of the left, right, top and bottom edge, as a plane's letters are ordered.
_EDGES = ((0, 0.5, 1, 0), (1, 0.5, -1, 0), (0.5, 1, 0, -1), (0.5, 0, 0, 1))
_INSET_INCHES = 0.1


def blend(pixels: np.ndarray, values: np.ndarray, limits: Range, opacity: float) -> np.ndarray:
    """A slice's pixels with a map over them, as bytes (rows, columns, 3)."""
    colours = MAP_COLOURS.take(resized(to_bytes(values, limits), pixels.shape[:2]), axis=0)
    # Under a map a colour picture turns grey, since its own colours would be read as values.
    grey = Image.fromarray(pixels).convert("L").convert("RGB")
    return np.asarray(Image.blend(grey, Image.fromarray(colours), opacity))


def resized(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A copy with this many rows and columns that covers the same area, by nearest neighbour."""
    for axis, size in enumerate(shape):
        array = array.take(((np.arange(size) + 0.5) * array.shape[axis] / size).astype(int), axis)
    return array


def frame(axes: Axes, slice_: Slice, mm_per_inch: float) -> Axes:
    """Make black axes that centre a slice in its true proportions, and count mm from its top left corner."""
    width, height = slice_.size_mm
    spare_x, spare_y = (_inches(axes) * mm_per_inch - slice_.size_mm) / 2
    axes.set_axis_off()
    axes.set(xlim=(-spare_x, width + spare_x), ylim=(height + spare_y, -spare_y))
    axes.add_artist(Rectangle((0, 0), 1, 1, transform=axes.transAxes, color="black", linewidth=0, zorder=-1))
    return axes


def draw_pixels(axes: Axes, slice_: Slice, pixels: np.ndarray) -> None:
    width, height = slice_.size_mm
    rgb = pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)
    axes.imshow(rgb, extent=(0, width, height, 0), origin="upper", aspect="equal", interpolation="antialiased")


def draw_letters(axes: Axes, slice_: Slice) -> None:
    inset_x, inset_y = _INSET_INCHES / _inches(axes)
    for letter, (x, y, inward_x, inward_y) in zip(slice_.letters, _EDGES, strict=False):
        x, y = x + inward_x * inset_x, y + inward_y * inset_y
        axes.text(x, y, letter, transform=axes.transAxes, **_LETTER_STYLE)


def draw_ruler(axes: Axes, slice_: Slice) -> None:
    """Draw a bar of a round length, in a unit that suits it, or in pixels where the size is unknown."""
    if not slice_.ruler:
        return
    inset_x, inset_y = _INSET_INCHES / _inches(axes)
    (bar,) = axes.plot([], [], transform=axes.transAxes, color="white", linewidth=1.2, path_effects=_HALO)
    text = axes.text(inset_x, 1.2 * inset_y, "", transform=axes.transAxes, size=6.5, **_TEXT_STYLE)

    def fit(axes: Axes) -> None:
        span_mm = np.ptp(axes.get_xlim())
        decade = 10.0 ** math.floor(math.log10(span_mm / 4))
        length_mm = max(step * decade for step in (1, 2, 5) if step * decade <= span_mm / 4 * 1.001)
        bar.set_data([inset_x, inset_x + length_mm / span_mm], [0.7 * inset_y] * 2)
        text.set_text(length_text(length_mm, slice_.calibrated))

    fit(axes)
    # The user may zoom in later.
    axes.callbacks.connect("xlim_changed", fit)


def draw_colourbar(figure: InchFigure, left: float, top: float, width: float, limits: Range) -> None:
    """Draw the maps' colours with the values at both ends, centred on the height `top`."""
    label_width = 0.32
    axes = figure.axes_at(left + label_width, top - 0.04, width - 2 * label_width, 0.08)
    axes.set_axis_off()
    axes.imshow(MAP_COLOURS[None], extent=(*limits, 0, 1), aspect="auto", interpolation="nearest")
    style = {"size": 8, "color": FAINT_COLOUR, "va": "center_baseline"}
    figure.text_at(left + label_width - 0.05, top, f"{limits[0]:g}", ha="right", **style)
    figure.text_at(left + width - label_width + 0.05, top, f"{limits[1]:g}", **style)


def _inches(axes: Axes) -> np.ndarray:
    return np.array(axes.bbox.size) / axes.figure.dpi
