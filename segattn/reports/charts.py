"""What the reports' charts share: their width, their styles, and rows of intervals."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from matplotlib.axes import Axes

from segattn.evaluation.statistics import Interval
from segattn.viz.charts import BLUE, GREY, ORANGE, add_chart
from segattn.viz.inch_figure import GRID_COLOUR, PLAIN_TEXT, TEXT_COLOUR, InchFigure, shortened

WIDTH_INCHES = 10.0
# A wider chart could not be read on a phone.
NARROW_INCHES = 5.0
LEGEND_STYLE: dict[str, Any] = {"frameon": False, "fontsize": 8, "labelcolor": TEXT_COLOUR}
EFFECT_COLOURS = {"better": BLUE, "worse": ORANGE}
# The line that marks no difference, or chance.
BASELINE_STYLE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": ":"}
_NAME_LENGTH, _LETTER_INCHES = 20, 0.08


@contextmanager
def forest_plot(names: Sequence[str], row_height: float) -> Iterator[tuple[InchFigure, Axes]]:
    """A chart to draw differences from the control on, with a row for each name. It is then centred on zero."""
    names_width = _LETTER_INCHES * min(_NAME_LENGTH, max(map(len, names)))
    height = 0.85 + row_height * len(names)
    figure = InchFigure(NARROW_INCHES, height)
    axes = add_chart(figure, names_width, 0, NARROW_INCHES - names_width, height - 0.05, "")
    axes.axvline(0, **BASELINE_STYLE)
    yield figure, axes
    reach = max(map(abs, axes.get_xlim()))
    axes.set(xlim=(-reach, reach), xlabel="Dice minus the control's")
    axes.locator_params("x", nbins=5)
    name_rows(axes, names)


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Give a chart a row for each name, the first at the top. Only a figure's first chart shows the names."""
    labels = [shortened(name, _NAME_LENGTH) if axes is axes.figure.axes[0] else "" for name in names]
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.set_yticks(range(len(names)), labels, size=9, color=TEXT_COLOUR, **PLAIN_TEXT)
    axes.tick_params(axis="y", length=0, pad=8)
    axes.spines["left"].set_visible(False)
    for row in range(1, len(names)):
        axes.axhline(row - 0.5, color=GRID_COLOUR, linewidth=0.5)


def draw_interval(axes: Axes, interval: Interval, y: float, colour: str, marker: str = "o") -> None:
    axes.hlines(y, *interval.ends, color=colour, linewidth=1.5)
    axes.plot(interval.mean, y, marker, color=colour, markersize=5)
