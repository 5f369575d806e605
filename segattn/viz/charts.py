"""The look that all charts share, and the charts of a gate's channel and branch weights."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from segattn.viz.inch_figure import FAINT_COLOUR, GRID_COLOUR, PLAIN_TEXT, InchFigure, shortened
from segattn.viz.ranges import map_range

if TYPE_CHECKING:
    from segattn.inference.averaging import ChannelWeights

BLUE, ORANGE, GREY = "#1f6fb5", "#d9690f", "#8a94a3"
WEIGHTS_HEIGHT = 1.45
_BRANCH_COLOURS = (BLUE, ORANGE, "#23906b", "#a4509f")


def add_chart(figure: InchFigure, left: float, top: float, width: float, height: float, title: str) -> Axes:
    """Add axes that fit in this box together with their title, their ticks and the label of the x axis."""
    axes = figure.axes_at(left + 0.5, top + 0.28, width - 0.65, height - 0.7)
    figure.text_at(left + 0.5, top + 0.12, title)
    axes.set_facecolor("none")
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GRID_COLOUR)
    axes.tick_params(labelsize=7.5, color=GRID_COLOUR, labelcolor=FAINT_COLOUR, length=2.5, pad=2)
    axes.xaxis.label.set(size=8, color=FAINT_COLOUR)
    axes.xaxis.set_label_coords(0.5, -0.22 / (height - 0.7))
    return axes


def draw_site_weights(figure: InchFigure, top: float, site: str, weights: Mapping[str, "ChannelWeights"]) -> None:
    charts = {f"{site}: {name} weights": values for name, values in weights.items()}
    draw_weights(figure, top, charts, columns=len(charts))


def draw_weights(figure: InchFigure, top: float, charts: Mapping[str, "ChannelWeights"], *, columns: int) -> None:
    """Draw a row of charts, by title.

    Each shows every channel's mean weight, ± one standard deviation between windows, with a colour for each branch.
    """
    for column, (title, weights) in enumerate(charts.items()):
        width = figure.get_figwidth() / columns
        left = column * width
        axes = add_chart(figure, left, top, width, WEIGHTS_HEIGHT, shortened(title, int(11 * width)))
        means, deviations = np.atleast_2d(weights.mean, weights.std)
        channels = np.arange(means.shape[1])
        for branch, (mean, deviation) in enumerate(zip(means, deviations, strict=True)):
            colour = _BRANCH_COLOURS[branch % len(_BRANCH_COLOURS)]
            axes.vlines(channels, mean - deviation, mean + deviation, color=colour, alpha=0.35, linewidth=1)
            axes.plot(channels, mean, "o", color=colour, markersize=3 if len(mean) <= 64 else 1.8, markeredgewidth=0)
            if len(means) > 1:
                right = left + width - 0.15 - 0.12 * (len(means) - 1 - branch)
                figure.text_at(right, top + 0.12, str(branch), color=colour, ha="right", weight="bold", size=8)
        low, high = map_range(np.append(means, (0, 1)))
        axes.set(ylim=(low - 0.04, high + 0.04), yticks=[low, (low + high) / 2, high], xlabel="Channel")
        axes.grid(axis="y", color=GRID_COLOUR, linewidth=0.5)
        if len(weights.labels) == len(channels):
            # A run of channels with one label gets one tick, and ticks are left out until the rest fit.
            starts = [n for n in channels if n == 0 or weights.labels[n] != weights.labels[n - 1]]
            ticks = starts[:: math.ceil(len(starts) / max(1, int(1.5 * width)))]
            axes.set_xticks(ticks, [shortened(weights.labels[tick], 10) for tick in ticks], **PLAIN_TEXT)
        else:
            axes.set_xticks(sorted({0, len(channels) // 2, len(channels) - 1}))
