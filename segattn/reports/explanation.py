"""The report of `segattn explain`: what each gate's map marks, and what is lost without it."""

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from segattn.evaluation.explanation import NEGLIGIBLE_DICE, Explanation
from segattn.evaluation.statistics import Interval
from segattn.reports.charts import BASELINE_STYLE, LEGEND_STYLE, WIDTH_INCHES, draw_interval, name_rows
from segattn.reports.pages import render
from segattn.reports.snapshot import Snapshot
from segattn.viz.charts import BLUE, GREY, ORANGE, add_chart
from segattn.viz.inch_figure import GRID_COLOUR, InchFigure

_NAMES_WIDTH, _ROW_HEIGHT, _MARGINS, _LEGEND_HEIGHT = 1.0, 0.36, 0.75, 0.4


def explanation_report(explanation: Explanation, snapshot: Snapshot) -> str:
    """The report as one HTML page that loads nothing, with `snapshot` as its example."""
    chart = evidence_figure(explanation)
    return render("explanation.html", explanation=explanation, intervals=chart, snapshot=snapshot)


def evidence_figure(explanation: Explanation) -> InchFigure:
    """Two interval plots with a row for each site. The first is left out where no gate has a spatial map."""
    sites = explanation.sites
    height = _MARGINS + _ROW_HEIGHT * sum(max(1, len(site.auroc)) for site in sites)
    width = (WIDTH_INCHES - _NAMES_WIDTH) / 2
    figure = InchFigure(WIDTH_INCHES, height + _LEGEND_HEIGHT)
    left = _NAMES_WIDTH - 0.3
    handles = []
    if any(site.auroc for site in sites):
        axes = add_chart(figure, left, 0, width, height, "Does the map mark the structures?")
        handles += _draw_separation(axes, explanation)
        left += width
    axes = add_chart(figure, left, 0, width, height, "Does the network need it?")
    handles += _draw_loss(axes, explanation)
    for axes in figure.axes:
        name_rows(axes, [site.site for site in sites])
    figure.legend(handles=handles, loc="lower center", ncols=5, handletextpad=0.4, **LEGEND_STYLE)
    return figure


def _draw_separation(axes: Axes, explanation: Explanation) -> list[Artist]:
    intensity = _mirrored(explanation.intensity_auroc)
    axes.axvline(0.5, **BASELINE_STYLE)
    axes.axvline(intensity.mean, color=ORANGE, linewidth=1.2)
    axes.axvspan(*intensity.ends, color=ORANGE, alpha=0.15, linewidth=0)
    for row, site in enumerate(explanation.sites):
        for head, (trained, untrained) in enumerate(zip(site.auroc, site.untrained_auroc, strict=True)):
            step = 1 / len(site.auroc)
            middle = row - 0.5 + (head + 0.5) * step
            draw_interval(axes, _mirrored(trained), middle - 0.16 * step, BLUE, "^" if trained.mean >= 0.5 else "v")
            draw_interval(axes, untrained, middle + 0.16 * step, GREY)
    axes.set(xlim=(min(0.48, axes.get_xlim()[0]), 1.02), xlabel="AUROC in the better direction; 0.5 is chance")
    return [
        Line2D([], [], color=BLUE, marker="^", markersize=5, label="map, higher on them"),
        Line2D([], [], color=BLUE, marker="v", markersize=5, label="map, lower on them"),
        Line2D([], [], color=GREY, marker="o", markersize=5, label="untrained network"),
        Line2D([], [], color=ORANGE, label="image intensity"),
    ]


def _draw_loss(axes: Axes, explanation: Explanation) -> list[Artist]:
    label = f"Dice within ±{NEGLIGIBLE_DICE}"
    band = axes.axvspan(-NEGLIGIBLE_DICE, NEGLIGIBLE_DICE, color=GRID_COLOUR, alpha=0.6, linewidth=0, label=label)
    axes.axvline(0, **BASELINE_STYLE)
    for row, site in enumerate(explanation.sites):
        draw_interval(axes, site.dice_lost, row, BLUE)
    low, high = axes.get_xlim()
    margin = max(NEGLIGIBLE_DICE, 0.03 * (high - low))
    axes.set(xlim=(low - margin, high + margin), xlabel="Dice lost when the gate's maps are replaced by their means")
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    return [band]


def _mirrored(auroc: Interval) -> Interval:
    """An AUROC below chance, mirrored so that it can be compared with the others."""
    if auroc.mean >= 0.5:
        return auroc
    low, high = auroc.ends
    return Interval(1 - auroc.mean, 1 - high, 1 - low)
