"""The training curves in the report of a run."""

from collections.abc import Mapping, Sequence

from matplotlib.ticker import MaxNLocator

from segattn.reports.charts import LEGEND_STYLE, WIDTH_INCHES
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


def curves_figure(curves: Curves) -> InchFigure:
    """The curves that have at least one value, side by side."""
    logged = {key for row in curves for key, value in row.items() if value is not None}
    charts = {title: lines for title, lines in _CHARTS.items() if logged.intersection(lines)}
    figure = InchFigure(WIDTH_INCHES, 2.5)
    for column, (title, lines) in enumerate(charts.items()):
        width = WIDTH_INCHES / len(charts)
        axes = add_chart(figure, column * width + 0.1, 0, width - 0.1, 2.5, title)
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
