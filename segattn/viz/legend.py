"""The legend of a figure's outlines."""

import math
from collections.abc import Sequence

from matplotlib.lines import Line2D

from segattn.viz.case import CaseLayers
from segattn.viz.inch_figure import PLAIN_TEXT, TEXT_COLOUR, InchFigure, shortened
from segattn.viz.outlines import LINE_STYLES, label_colour

MAX_LEGEND_ENTRIES = 18
_MAX_NAME_LENGTH = 28


def legend_grid(case: CaseLayers, width: float) -> tuple[int, int]:
    """How many columns and rows the legend needs in this width, whichever slices are shown."""
    names = [*case.masks, *case.labels.names]
    longest = min(_MAX_NAME_LENGTH, max(map(len, names), default=0))
    columns = max(1, int(width / (0.5 + 0.07 * longest)))
    return columns, math.ceil(min(len(names), MAX_LEGEND_ENTRIES) / columns)


def draw_legend(figure: InchFigure, top: float, case: CaseLayers, classes: Sequence[int], columns: int) -> None:
    """List the line style of each mask, and then the colour of each of these classes."""
    names = [*case.masks, *(case.labels.names[index] for index in classes)]
    handles = [Line2D([], [], color=TEXT_COLOUR, lw=1.2, ls=style) for style in LINE_STYLES[: len(case.masks)]]
    handles += [Line2D([], [], color=label_colour(index), lw=5, solid_capstyle="butt") for index in classes]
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
