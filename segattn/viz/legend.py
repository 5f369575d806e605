"""The legend of a figure's outlines."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.lines import Line2D

from segattn.viz.outlines import DASHES, label_colour
from segattn.viz.scene import Scene
from segattn.viz.sheet import INK, PLAIN, Sheet, shortened

_MAX_LEGEND, _MAX_NAME = 18, 28


def legend_grid(scene: Scene, width: float) -> tuple[int, int]:
    """The columns and rows that hold the legend of any slice."""
    names = [*_styles(scene), *scene.labels.names]
    longest = min(_MAX_NAME, max(map(len, names), default=0))
    columns = max(1, int(width / (0.5 + 0.07 * longest)))
    return columns, math.ceil(min(len(names), _MAX_LEGEND) / columns)


def draw_legend(sheet: Sheet, top: float, scene: Scene, classes: Sequence[int], columns: int) -> None:
    entries = [(name, Line2D([], [], color=INK, lw=1.2, ls=style)) for name, style in _styles(scene).items()]
    entries += [
        (scene.labels.names[index], Line2D([], [], color=label_colour(index), lw=5, solid_capstyle="butt"))
        for index in classes
    ]
    if (unlisted := len(entries) - _MAX_LEGEND + 1) > 1:
        entries[-unlisted:] = [(f"and {unlisted} more", Line2D([], [], lw=0))]
    if not entries:
        return
    legend = sheet.legend(
        [handle for _, handle in entries],
        # The names are set afterwards, since matplotlib may drop one that starts with an underscore.
        ["label"] * len(entries),
        ncols=columns,
        loc="upper left",
        bbox_to_anchor=(0, 1 - top / sheet.get_figheight()),
        frameon=False,
        fontsize=8.5,
        borderaxespad=0,
        handlelength=1.6,
        handletextpad=0.5,
        columnspacing=1.4,
    )
    for text, (name, _) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=shortened(name, _MAX_NAME), color=INK, **PLAIN)


def _styles(scene: Scene) -> dict[str, Any]:
    """The line style of each mask that the scene has, as `draw_outlines` draws it."""
    masks = {"prediction": scene.predicted, "reference": scene.reference}
    return dict(zip((name for name in masks if masks[name] is not None), ("-", DASHES), strict=False))
