"""The report of `segattn select-frequencies`: each candidate's Dice, on the grid of frequencies."""

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Normalize
from matplotlib.patches import Rectangle

from segattn.evaluation.selection import Selection
from segattn.reports.pages import WIDTH_INCHES, render
from segattn.viz.charts import ORANGE, place_chart
from segattn.viz.sheet import FAINT_INK, INK, Sheet

_MAX_SIDE, _COLUMNS = 5.0, 4


def selection_report(selection: Selection, grid: Sheet) -> str:
    return render("selection.html", selection=selection, grid=grid)


def frequency_sheet(selection: Selection) -> Sheet:
    """One grid in 2D, and in 3D one for each index along the first axis. The chosen frequencies are framed."""
    scores = {(0, *frequency)[-3:]: dice for frequency, dice in selection.ranking}
    chosen, dim = {(0, *frequency)[-3:] for frequency in selection.frequencies}, len(selection.frequencies[0])
    layers, cells = sorted({layer for layer, *_ in scores}), 1 + max(max(key[1:]) for key in scores)
    side = min(_MAX_SIDE, 1 + 0.6 * cells, WIDTH_INCHES / min(len(layers), _COLUMNS))
    sheet = Sheet.of_size(WIDTH_INCHES, (side + 0.1) * -(-len(layers) // _COLUMNS))
    share = Normalize(min(scores.values()), max(scores.values()))
    for index, layer in enumerate(layers):
        left, top = index % _COLUMNS * side, index // _COLUMNS * (side + 0.1)
        axes = place_chart(sheet, left, top, side, side, f"Index {layer} along axis 0" if dim == 3 else "Dice alone")
        for (_, row, column), dice in ((key, dice) for key, dice in scores.items() if key[0] == layer):
            shade, edge = float(share(dice)), ORANGE if (layer, row, column) in chosen else "none"
            fill = colormaps["Blues"](0.1 + 0.8 * shade)
            axes.add_patch(Rectangle((column - 0.46, row - 0.46), 0.92, 0.92, fc=fill, ec=edge, linewidth=2))
            axes.text(
                column, row, f"{dice:.3f}", ha="center", va="center", size=7, color="white" if shade > 0.6 else INK
            )
        ticks, limits = np.arange(cells), (-0.5, cells - 0.5)
        axes.set(xlim=limits, ylim=limits[::-1], xticks=ticks, yticks=ticks, xlabel=f"Along axis {dim - 1}")
        axes.set_ylabel(f"Along axis {dim - 2}", size=8, color=FAINT_INK)
    return sheet
