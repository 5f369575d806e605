"""The legend of a figure's outlines."""

import math
from collections.abc import Sequence
from unicodedata import east_asian_width

from matplotlib.lines import Line2D

from segattn.errors import printable, warn
from segattn.viz.case import CaseLayers
from segattn.viz.fonts import can_draw
from segattn.viz.inch_figure import PLAIN_TEXT, TEXT_COLOUR, InchFigure, shortened
from segattn.viz.outlines import LINE_STYLES
from segattn.volumes.labels import LabelMap

MAX_LEGEND_ENTRIES = 60
_MAX_NAME_LENGTH = 28


def legend_grid(case: CaseLayers, classes: Sequence[int], width: float) -> tuple[int, int]:
    """How many columns and rows the legend of these classes needs in this width."""
    names = [*case.masks, *(case.labels.names[index] for index in classes)]
    longest = max((_width(shortened(name, _MAX_NAME_LENGTH)) for name in names), default=0)
    columns = max(1, int(width / (0.5 + 0.07 * longest)))
    return columns, math.ceil(min(len(names), MAX_LEGEND_ENTRIES) / columns)


def draw_legend(figure: InchFigure, top: float, case: CaseLayers, classes: Sequence[int], columns: int) -> None:
    """List the line style of each mask, and then the colour of each of these classes."""
    names = [*case.masks, *(_drawable_name(case.labels, index) for index in classes)]
    handles = [Line2D([], [], color=TEXT_COLOUR, lw=1.2, ls=style) for style in LINE_STYLES[: len(case.masks)]]
    handles += [Line2D([], [], color=case.colours[index], lw=5, solid_capstyle="butt") for index in classes]
    if not names:
        return
    if len(names) > MAX_LEGEND_ENTRIES:
        last = MAX_LEGEND_ENTRIES - 1
        names[last:] = [f"and {len(names) - last} more"]
        handles[last:] = [Line2D([], [], lw=0)]
    legend = figure.legend(
        handles,
        # The names are set afterwards, since matplotlib may drop one that starts with an underscore.
        ["label"] * len(names),
        ncols=columns,
        loc="upper left",
        bbox_to_anchor=(0, 1 - top / figure.get_figheight()),
        frameon=False,
        fontsize=8.5,
        borderaxespad=0,
        handlelength=1.6,
        handletextpad=0.5,
        columnspacing=1.4,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=shortened(name, _MAX_NAME_LENGTH), color=TEXT_COLOUR, **PLAIN_TEXT)


def _width(text: str) -> int:
    """A Chinese character is about as wide as two letters."""
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in text)


def _drawable_name(labels: LabelMap, index: int) -> str:
    name = labels.names[index]
    if can_draw(printable(name)):
        return name
    stand_in = f"label {labels.written_values[index + 1]}"
    remedy = "Install a font that has, such as one of the Noto fonts."
    warn(f"No font here has the characters of {name!r}, so the figure calls it {stand_in}.", remedy)
    return stand_in
