"""The report of `segattn compare`: a forest plot, what each arm costs, and the arms' maps on one case."""

from collections.abc import Callable, Mapping

from matplotlib import colormaps
from matplotlib.ticker import MaxNLocator

from segattn.evaluation.comparison import ArmResult, Comparison
from segattn.reports.pages import WIDTH_INCHES, case_view, render
from segattn.reports.snapshot import Snapshot, side_by_side_sheet
from segattn.reports.tables import HEADER, table_row
from segattn.viz.charts import BLUE, GREY, ORANGE, draw_interval, name_rows, place_chart
from segattn.viz.sheet import INK, RULE, Sheet, shortened

_NAMES, _ROW = 1.2, 0.34
_COLOURS = {"better": BLUE, "worse": ORANGE}
_COSTS: dict[str, Callable[[ArmResult], float]] = {
    "Milliseconds of a run for each step": lambda arm: 1000 * arm.seconds / arm.steps,
    "Thousands of parameters": lambda arm: arm.parameters / 1000,
}


def comparison_report(comparison: Comparison, snapshots: Mapping[str, Snapshot]) -> str:
    return render(
        "comparison.html",
        comparison=comparison,
        forest=_forest_sheet(comparison),
        header=HEADER,
        rows=[table_row(arm) for arm in comparison.arms.values()],
        costs=_costs_sheet(comparison),
        side_by_side=side_by_side_sheet(snapshots, WIDTH_INCHES) if snapshots else None,
        snapshots=snapshots,
        views={arm: case_view(shot) for arm, shot in snapshots.items() if shot.maps or shot.weights},
    )


def _forest_sheet(comparison: Comparison) -> Sheet:
    control, *arms = comparison.arms.values()
    height = 0.85 + _ROW * len(arms)
    sheet = Sheet.of_size(WIDTH_INCHES, height)
    axes = place_chart(sheet, _NAMES, 0, WIDTH_INCHES - _NAMES, height - 0.05, "")
    axes.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
    for row, arm in enumerate(arms):
        gains = [own - theirs for own, theirs in zip(arm.seed_dice, control.seed_dice, strict=True)]
        axes.plot(gains, [row + 0.22] * len(gains), "o", color=GREY, markersize=2.5, markeredgewidth=0)
        if arm.difference:
            draw_interval(axes, arm.difference, row - 0.08, _COLOURS.get(arm.effect, INK))
    reach = max(map(abs, axes.get_xlim()))
    axes.set(xlim=(-reach, reach), xlabel="Dice minus the control's")
    name_rows(axes, [arm.name for arm in arms])
    return sheet


def _costs_sheet(comparison: Comparison) -> Sheet:
    height, each = max(3, 0.5 + 0.2 * len(comparison.arms)), (WIDTH_INCHES - 1.6) / len(_COSTS)
    sheet, palette = Sheet.of_size(WIDTH_INCHES, height), colormaps["tab10"]
    for column, (title, cost) in enumerate(_COSTS.items()):
        axes = place_chart(sheet, 0.1 + column * each, 0, each, height - 0.05, "Dice")
        for index, arm in enumerate(comparison.arms.values()):
            colour, marker = palette((index - 1) % 10) if index else INK, "os^D"[-(-index // 10) % 4]
            axes.vlines(cost(arm), min(arm.seed_dice), max(arm.seed_dice), color=colour, alpha=0.5, linewidth=1)
            axes.plot(cost(arm), arm.dice, marker, color=colour, markersize=5)
        axes.set_xlabel(title)
        axes.ticklabel_format(useOffset=False)
        axes.xaxis.set_major_locator(MaxNLocator(6))
        axes.grid(color=RULE, linewidth=0.5)
    sheet.legend(
        axes.lines,
        [shortened(name, 18) for name in comparison.arms],
        loc="center right",
        frameon=False,
        fontsize=8,
        labelcolor=INK,
        handletextpad=0,
    )
    return sheet
