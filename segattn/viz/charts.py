"""Charts: training curves, and the weights of channels and branches."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from segattn.evaluation.statistics import Interval
from segattn.viz.ranges import map_range
from segattn.viz.sheet import FAINT_INK, INK, PLAIN, RULE, Sheet, shortened

if TYPE_CHECKING:
    from segattn.inference.averaging import ChannelWeights

Curves = Sequence[Mapping[str, float | None]]

BLUE, ORANGE, GREY = "#1f6fb5", "#d9690f", "#8a94a3"
WEIGHTS_HEIGHT = 1.45
_BRANCH_COLOURS = (BLUE, ORANGE, "#23906b", "#a4509f")
_CURVES = {
    "Loss": {"train_loss": ("training", BLUE), "val_loss": ("validation patches", ORANGE)},
    "Dice on validation patches": {"val_dice": ("", ORANGE)},
    "Learning rate": {"learning_rate": ("", GREY)},
}
_MARKED_POINTS = 30


def place_chart(sheet: Sheet, left: float, top: float, width: float, height: float, title: str) -> Axes:
    """Axes that fit, with their title, ticks and the label of the x axis, in this box."""
    axes = sheet.place(left + 0.5, top + 0.28, width - 0.65, height - 0.7)
    sheet.write(left + 0.5, top + 0.12, title)
    axes.set_facecolor("none")
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(RULE)
    axes.tick_params(labelsize=7.5, color=RULE, labelcolor=FAINT_INK, length=2.5, pad=2)
    axes.xaxis.label.set(size=8, color=FAINT_INK)
    axes.xaxis.set_label_coords(0.5, -0.22 / (height - 0.7))
    return axes


def name_rows(axes: Axes, names: Sequence[str], *, written: bool = True) -> None:
    """Give a chart a row for each name, the first at the top."""
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.set_yticks(range(len(names)), [shortened(name, 20) * written for name in names], size=9, color=INK, **PLAIN)
    axes.tick_params(axis="y", length=0, pad=8)
    axes.spines["left"].set_visible(False)
    for row in range(1, len(names)):
        axes.axhline(row - 0.5, color=RULE, linewidth=0.5)


def draw_interval(axes: Axes, interval: Interval, height: float, colour: str, marker: str = "o") -> None:
    axes.hlines(height, *interval.ends, color=colour, linewidth=1.5)
    axes.plot(interval.mean, height, marker, color=colour, markersize=5)


def curves_sheet(curves: Curves, width: float) -> Sheet:
    """The curves that have at least one value, side by side."""

    def points(key: str) -> np.ndarray:
        return np.array([(row["step"], row[key]) for row in curves if row.get(key) is not None], float)

    charts = {title: lines for title, lines in _CURVES.items() if any(len(points(key)) for key in lines)}
    sheet, each = Sheet.of_size(width, 2.5), width / max(1, len(charts))
    for column, (title, lines) in enumerate(charts.items()):
        axes = place_chart(sheet, column * each + 0.1, 0, each - 0.1, 2.5, title)
        for key, (name, colour) in lines.items():
            if len(line := points(key)):
                marker = "o" if len(line) <= _MARKED_POINTS else ""
                axes.plot(*line.T, color=colour, linewidth=1.3, marker=marker, markersize=2.5, label=name)
        if len(axes.lines) > 1:
            axes.legend(frameon=False, fontsize=8, labelcolor=INK, loc="upper right")
        axes.set_xlabel("Step")
        axes.set_xlim(left=0)
        axes.set_ylim(0, 1 if "val_dice" in lines else 1.08 * axes.get_ylim()[1])
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.grid(axis="y", color=RULE, linewidth=0.5)
    return sheet


def draw_weights(sheet: Sheet, left: float, top: float, width: float, title: str, weights: "ChannelWeights") -> None:
    """Each channel's mean weight, ± one deviation between windows, with a colour for each branch."""
    axes = place_chart(sheet, left, top, width, WEIGHTS_HEIGHT, shortened(title, int(11 * width)))
    means, deviations = np.atleast_2d(weights.mean), np.atleast_2d(weights.std)
    channels = np.arange(means.shape[1])
    for branch, (mean, deviation) in enumerate(zip(means, deviations, strict=True)):
        colour = _BRANCH_COLOURS[branch % len(_BRANCH_COLOURS)]
        axes.vlines(channels, mean - deviation, mean + deviation, color=colour, alpha=0.35, linewidth=1)
        size = 3 if len(channels) <= 64 else 1.8
        axes.plot(channels, mean, "o", color=colour, markersize=size, markeredgewidth=0)
        if len(means) > 1:
            right = left + width - 0.15 - 0.12 * (len(means) - 1 - branch)
            sheet.write(right, top + 0.12, str(branch), color=colour, ha="right", weight="bold", size=8)
    low, high = map_range(np.append(means, (0, 1)))
    axes.set(ylim=(low - 0.04, high + 0.04), yticks=[low, (low + high) / 2, high], xlabel="Channel")
    axes.grid(axis="y", color=RULE, linewidth=0.5)
    if len(weights.labels) == len(channels):
        starts = [n for n in range(len(channels)) if not n or weights.labels[n] != weights.labels[n - 1]]
        ticks = starts[:: -(-len(starts) // max(1, int(1.5 * width)))]
        axes.set_xticks(ticks, [shortened(weights.labels[tick], 10) for tick in ticks], **PLAIN)
    else:
        axes.set_xticks(sorted({0, len(channels) // 2, len(channels) - 1}))
