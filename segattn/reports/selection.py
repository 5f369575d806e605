"""The report of `segattn select-frequencies`: each candidate's Dice, on the grid of frequencies."""

import math

from matplotlib import colormaps
from matplotlib.colors import Normalize
from matplotlib.patches import Rectangle

from segattn.evaluation.selection import Selection
from segattn.reports.charts import WIDTH_INCHES
from segattn.reports.pages import render
from segattn.viz.charts import ORANGE, add_chart
from segattn.viz.inch_figure import FAINT_COLOUR, TEXT_COLOUR, InchFigure

_MAX_SIDE, _COLUMNS = 5.0, 4


def selection_report(selection: Selection, grid: InchFigure) -> str:
    return render("selection.html", selection=selection, grid=grid)


def frequency_figure(selection: Selection) -> InchFigure:
    """One grid in 2D, and in 3D one for each index along the first axis. The chosen frequencies are framed."""
    dim = len(selection.frequencies[0])
    scores = dict(selection.ranking)
    # A grid is known by the indices before the last two, of which there are none in 2D.
    grids = sorted({frequency[:-2] for frequency in scores})
    cells = 1 + max(max(frequency[-2:]) for frequency in scores)
    side = min(_MAX_SIDE, 1 + 0.6 * cells, WIDTH_INCHES / min(len(grids), _COLUMNS))
    figure = InchFigure(WIDTH_INCHES, (side + 0.1) * math.ceil(len(grids) / _COLUMNS))
    limits = (-0.5, cells - 0.5)
    charts = {}
    for index, grid in enumerate(grids):
        row, column = divmod(index, _COLUMNS)
        title = f"Index {grid[0]} along axis 0" if grid else "Dice alone"
        axes = charts[grid] = add_chart(figure, column * side, row * (side + 0.1), side, side, title)
        axes.set(xlim=limits, ylim=limits[::-1], xticks=range(cells), yticks=range(cells))
        axes.set_xlabel(f"Along axis {dim - 1}")
        axes.set_ylabel(f"Along axis {dim - 2}", size=8, color=FAINT_COLOUR)
    normalize = Normalize(min(scores.values()), max(scores.values()))
    for frequency, dice in scores.items():
        axes = charts[frequency[:-2]]
        y, x = frequency[-2:]
        shade = float(normalize(dice))
        fill = colormaps["Blues"](0.1 + 0.8 * shade)
        edge = ORANGE if frequency in selection.frequencies else "none"
        axes.add_patch(Rectangle((x - 0.46, y - 0.46), 0.92, 0.92, fc=fill, ec=edge, linewidth=2))
        axes.text(x, y, f"{dice:.3f}", ha="center", va="center", size=7, color="white" if shade > 0.6 else TEXT_COLOUR)
    return figure
