"""The training curves in the report of a run."""

from collections.abc import Mapping, Sequence

from matplotlib.ticker import MaxNLocator

from segattn.reports.charts import LEGEND_STYLE
from segattn.viz.charts import BLUE, GREY, ORANGE, add_chart
from segattn.viz.inch_figure import GRID_COLOUR, InchFigure

# The rows of metrics.csv.
Curves = Sequence[Mapping[str, float | None]]

# By a chart's title and then by a column of metrics.csv, a line's name and colour.
_CHARTS = {
    "Loss": {"train_loss": ("training", BLUE), "val_loss": ("validation patches", ORANGE)},
    "Dice on validation patches": {"val_dice": ("", ORANGE)},
    "Learning rate": {"learning_rate": ("", GREY)},
}
_MAX_MARKED_POINTS = 30
_WIDTH, _HEIGHT = 3.2, 2.3


def curve_figures(curves: Curves) -> dict[str, InchFigure]:
    """By title, a figure for each chart that has at least one value."""
    logged = {key for row in curves for key, value in row.items() if value is not None}
    return {title: _chart(curves, title) for title, lines in _CHARTS.items() if logged.intersection(lines)}


def _chart(curves: Curves, title: str) -> InchFigure:
    figure, lines = InchFigure(_WIDTH, _HEIGHT, dpi=200), _CHARTS[title]
    axes = add_chart(figure, 0.05, 0, _WIDTH - 0.05, _HEIGHT, title)
    for key, (name, colour) in lines.items():
        if points := [(row["step"], row[key]) for row in curves if row.get(key) is not None]:
            steps, values = zip(*points, strict=True)
            marker = "o" if len(points) <= _MAX_MARKED_POINTS else ""
            axes.plot(steps, values, color=colour, linewidth=1.3, marker=marker, markersize=2.5, label=name)
    if len(axes.lines) > 1:
        axes.legend(loc="upper right", **LEGEND_STYLE)
    axes.set(xlabel="Step", xlim=(0, None), ylim=(0, 1 if "val_dice" in lines else 1.08 * axes.get_ylim()[1]))
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.grid(axis="y", color=GRID_COLOUR, linewidth=0.5)
    return figure
