"""Drawing a slice with its map, outlines, orientation letters and scales."""

import math

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke
from PIL import Image

from segattn.viz.ranges import Range, to_bytes
from segattn.viz.scene import Cut
from segattn.viz.sheet import FAINT_INK, PLAIN, Sheet

OPACITY = 0.6
_MAP_COLOURS = colormaps["inferno"](np.arange(256), bytes=True)[:, :3]
_HALO = [withStroke(linewidth=1.8, foreground="black")]
_MARK = {"color": "white", "path_effects": _HALO, **PLAIN}
# Left, right, top and bottom, in the order of a plane's letters.
_EDGES = ((0, 0.5, 1, 0), (1, 0.5, -1, 0), (0.5, 1, 0, -1), (0.5, 0, 0, 1))
_INSET_INCHES = 0.1


def blend(pixels: np.ndarray, values: np.ndarray, limits: Range, opacity: float) -> np.ndarray:
    """A slice's pixels with a map over them, as bytes (rows, columns, 3)."""
    colours = _MAP_COLOURS.take(resized(to_bytes(values, limits), pixels.shape[:2]), axis=0)
    # Under a map a colour picture turns grey, since its own colours would be read as values.
    grey = Image.fromarray(pixels).convert("L").convert("RGB")
    return np.asarray(Image.blend(grey, Image.fromarray(colours), opacity))


def resized(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A copy with this many rows and columns that covers the same area, by nearest neighbour."""
    for axis, size in enumerate(shape):
        array = array.take(((np.arange(size) + 0.5) * array.shape[axis] / size).astype(int), axis)
    return array


def frame(axes: Axes, cut: Cut, mm_per_inch: float) -> Axes:
    """Make black axes that centre a slice in its true proportions, and count mm from its top left corner."""
    width, height = cut.size_mm
    spare_x, spare_y = (_inches(axes) * mm_per_inch - cut.size_mm) / 2
    axes.set_axis_off()
    axes.set(xlim=(-spare_x, width + spare_x), ylim=(height + spare_y, -spare_y))
    axes.add_artist(Rectangle((0, 0), 1, 1, transform=axes.transAxes, color="black", linewidth=0, zorder=-1))
    return axes


def draw_pixels(axes: Axes, cut: Cut, pixels: np.ndarray) -> None:
    width, height = cut.size_mm
    axes.imshow(
        pixels if pixels.ndim == 3 else np.dstack([pixels] * 3),
        extent=(0, width, height, 0),
        origin="upper",
        aspect="equal",
        interpolation="antialiased",
    )


def draw_letters(axes: Axes, cut: Cut) -> None:
    inset_x, inset_y = _INSET_INCHES / _inches(axes)
    for letter, (x, y, inward_x, inward_y) in zip(cut.letters, _EDGES, strict=False):
        place = (x + inward_x * inset_x, y + inward_y * inset_y)
        axes.text(
            *place, letter, transform=axes.transAxes, size=8, weight="bold", ha="center", va="center_baseline", **_MARK
        )


def draw_ruler(axes: Axes, cut: Cut) -> None:
    """Draw a round length, unless the file has no geometry to vouch for it."""
    if not cut.letters:
        return
    (inset_x, inset_y), span_mm = _INSET_INCHES / _inches(axes), np.ptp(axes.get_xlim())
    decade = 10.0 ** math.floor(math.log10(span_mm / 4))
    length_mm = max(step * decade for step in (1, 2, 5) if step * decade <= span_mm / 4 * 1.001)
    ends, height = [inset_x, inset_x + length_mm / span_mm], [0.7 * inset_y] * 2
    axes.plot(ends, height, transform=axes.transAxes, color="white", linewidth=1.2, path_effects=_HALO)
    axes.text(inset_x, 1.2 * inset_y, f"{length_mm:g} mm", transform=axes.transAxes, size=6.5, **_MARK)


def draw_scale(sheet: Sheet, left: float, top: float, width: float, limits: Range) -> None:
    """Draw the maps' colours with the values at both ends, centred on the height `top`."""
    room = 0.32
    axes = sheet.place(left + room, top - 0.04, width - 2 * room, 0.08)
    axes.set_axis_off()
    axes.imshow(_MAP_COLOURS[None], extent=(*limits, 0, 1), aspect="auto", interpolation="nearest")
    style = {"size": 8, "color": FAINT_INK, "va": "center_baseline"}
    sheet.write(left + room - 0.05, top, f"{limits[0]:g}", ha="right", **style)
    sheet.write(left + width - room + 0.05, top, f"{limits[1]:g}", **style)


def _inches(axes: Axes) -> np.ndarray:
    return np.array(axes.bbox.size) / axes.figure.dpi
