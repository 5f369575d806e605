"""The report of `segattn explain`: what each gate's map marks, and what is lost without it."""

from dataclasses import replace

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from segattn.evaluation.explanation import NEGLIGIBLE_DICE, Explanation
from segattn.evaluation.statistics import Interval
from segattn.reports.pages import WIDTH_INCHES, case_view, render
from segattn.reports.snapshot import Snapshot
from segattn.viz.charts import BLUE, GREY, ORANGE, draw_interval, name_rows, place_chart
from segattn.viz.sheet import INK, RULE, Sheet

_NAMES, _ROW, _MARGINS, _LEGEND = 1.0, 0.36, 0.75, 0.4


def explanation_report(explanation: Explanation, snapshot: Snapshot) -> str:
    """The report as one HTML page that loads nothing, with `snapshot` as its example."""
    return render(
        "explanation.html",
        explanation=explanation,
        intervals=evidence_sheet(explanation),
        snapshot=snapshot,
        example=case_view(snapshot),
    )


def evidence_sheet(explanation: Explanation) -> Sheet:
    """Two interval plots with a row for each site. The first is left out where no gate has a spatial map."""
    sites = explanation.sites
    height = _MARGINS + _ROW * sum(max(1, len(site.auroc)) for site in sites)
    mapped, each = any(site.auroc for site in sites), (WIDTH_INCHES - _NAMES) / 2
    sheet, left = Sheet.of_size(WIDTH_INCHES, height + _LEGEND), _NAMES - 0.3
    handles = []
    if mapped:
        axes = place_chart(sheet, left, 0, each, height, "Does the map mark the structures?")
        handles += _draw_separation(axes, explanation)
    axes = place_chart(sheet, left + each * mapped, 0, each, height, "Does the network need it?")
    handles += _draw_loss(axes, explanation)
    for axes in sheet.axes:
        name_rows(axes, [site.site for site in sites], written=axes is sheet.axes[0])
    sheet.legend(
        handles=handles, loc="lower center", ncols=5, frameon=False, fontsize=8, labelcolor=INK, handletextpad=0.4
    )
    return sheet


def _draw_separation(axes: Axes, explanation: Explanation) -> list[Line2D | Patch]:
    intensity = _folded(explanation.intensity_auroc)
    axes.axvline(0.5, color=GREY, linewidth=0.8, linestyle=":")
    axes.axvline(intensity.mean, color=ORANGE, linewidth=1.2)
    axes.axvspan(*intensity.ends, color=ORANGE, alpha=0.15, linewidth=0)
    for row, site in enumerate(explanation.sites):
        for head, (trained, untrained) in enumerate(zip(site.auroc, site.untrained_auroc, strict=True)):
            step = 1 / len(site.auroc)
            middle = row - 0.5 + (head + 0.5) * step
            draw_interval(axes, _folded(trained), middle - 0.16 * step, BLUE, "^" if trained.mean >= 0.5 else "v")
            draw_interval(axes, untrained, middle + 0.16 * step, GREY, "o")
    axes.set(xlim=(min(0.48, axes.get_xlim()[0]), 1.02), xlabel="AUROC in the better direction; 0.5 is chance")
    return [
        Line2D([], [], color=BLUE, marker="^", markersize=5, label="map, higher on them"),
        Line2D([], [], color=BLUE, marker="v", markersize=5, label="map, lower on them"),
        Line2D([], [], color=GREY, marker="o", markersize=5, label="untrained network"),
        Line2D([], [], color=ORANGE, label="image intensity"),
    ]


def _draw_loss(axes: Axes, explanation: Explanation) -> list[Line2D | Patch]:
    label = f"Dice within ±{NEGLIGIBLE_DICE}"
    band = axes.axvspan(-NEGLIGIBLE_DICE, NEGLIGIBLE_DICE, color=RULE, alpha=0.6, linewidth=0, label=label)
    axes.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
    for row, site in enumerate(explanation.sites):
        draw_interval(axes, site.dice_lost, row, BLUE, "o")
    low, high = axes.get_xlim()
    margin = max(NEGLIGIBLE_DICE, 0.03 * (high - low))
    axes.set(xlim=(low - margin, high + margin), xlabel="Dice lost when the gate's maps are replaced by their means")
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    return [band]


def _folded(auroc: Interval) -> Interval:
    """An AUROC below chance, mirrored so that it can be compared with the others."""
    if auroc.mean >= 0.5:
        return auroc
    low, high = auroc.ends
    return replace(auroc, mean=1 - auroc.mean, low=1 - high, high=1 - low)
