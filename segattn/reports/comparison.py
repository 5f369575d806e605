"""The report of `segattn compare`: a forest plot, what each arm costs, and the arms' maps on one case."""

import math
from collections.abc import Callable, Mapping

import numpy as np
from matplotlib import colormaps

from segattn.evaluation.comparison import ArmResult, Comparison
from segattn.reports.charts import (
    EFFECT_COLOURS,
    LEGEND_STYLE,
    NARROW_INCHES,
    draw_interval,
    forest_plot,
)
from segattn.reports.pages import render
from segattn.reports.snapshot import Snapshot
from segattn.reports.tables import study_table
from segattn.viz.charts import GREY, add_chart
from segattn.viz.inch_figure import GRID_COLOUR, TEXT_COLOUR, InchFigure, shortened

# In inches.
_LEGEND_WIDTH, _ROW_HEIGHT = 1.5, 0.34
_COSTS: dict[str, Callable[[ArmResult], float]] = {
    "Milliseconds of a run for each step": lambda arm: 1000 * (arm.seconds or 0) / (arm.steps or 1),
    "Thousands of parameters": lambda arm: (arm.parameters or 0) / 1000,
}


def comparison_report(comparison: Comparison, snapshots: Mapping[str, Snapshot]) -> str:
    header, rows = study_table(comparison)
    return render(
        "comparison.html",
        comparison=comparison,
        forest=_forest_figure(comparison),
        header=header,
        rows=rows,
        costs={title: _cost_figure(comparison, title) for title in _COSTS},
        snapshots=snapshots,
    )


def _forest_figure(comparison: Comparison) -> InchFigure:
    control, *arms = comparison.arms.values()
    with forest_plot([arm.name for arm in arms], _ROW_HEIGHT) as (figure, axes):
        for row, arm in enumerate(arms):
            gains = np.subtract(arm.seed_dice if arm.trained else arm.dice, control.seed_dice)
            axes.plot(gains, [row + 0.22] * len(gains), "o", color=GREY, markersize=2.5, markeredgewidth=0)
            if arm.difference:
                draw_interval(axes, arm.difference, row - 0.08, EFFECT_COLOURS.get(arm.effect, TEXT_COLOUR))
    return figure


def _cost_figure(comparison: Comparison, title: str) -> InchFigure:
    arms, cost = [arm for arm in comparison.arms.values() if arm.trained], _COSTS[title]
    height = max(3, 0.5 + 0.2 * len(arms))
    figure = InchFigure(NARROW_INCHES, height)
    axes = add_chart(figure, 0.1, 0, NARROW_INCHES - _LEGEND_WIDTH, height - 0.05, "Dice")
    for index, arm in enumerate(arms):
        # The control comes first. The other arms share ten colours, and each ten have a marker of their own.
        colour = TEXT_COLOUR if index == 0 else colormaps["tab10"]((index - 1) % 10)
        marker = "os^D"[math.ceil(index / 10) % 4]
        axes.vlines(cost(arm), min(arm.seed_dice), max(arm.seed_dice), color=colour, alpha=0.5, linewidth=1)
        axes.plot(cost(arm), arm.dice, marker, color=colour, markersize=5)
    axes.set_xlabel(title)
    axes.ticklabel_format(useOffset=False)
    axes.locator_params("x", nbins=5)
    axes.grid(color=GRID_COLOUR, linewidth=0.5)
    names = [shortened(arm.name, 18) for arm in arms]
    figure.legend(axes.lines, names, loc="center right", handletextpad=0, **LEGEND_STYLE)
    return figure
