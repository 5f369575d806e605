"""The report of a study of several datasets: for each arm, a forest plot of the tasks and of their mean."""

from urllib.parse import quote

from segattn.evaluation.comparison import ArmResult, Comparison
from segattn.reports.charts import EFFECT_COLOURS, draw_interval, forest_plot
from segattn.reports.pages import render
from segattn.reports.tables import TASK_COLUMNS, other_changes, study_table
from segattn.viz.inch_figure import TEXT_COLOUR, InchFigure

_ROW_HEIGHT = 0.26


def pooled_report(pooled: Comparison, folders: dict[str, str]) -> str:
    """`folders` gives each task's folder, relative to the report."""
    header, rows = study_table(pooled)
    forests = {name: _forest_figure(pooled, arm) for name, arm in pooled.arms.items() if arm.difference}
    links = {task: quote(f"{folder}/report.html") for task, folder in folders.items()}
    notes = [TASK_COLUMNS, *other_changes(pooled)]
    return render("pooled.html", pooled=pooled, header=header, rows=rows, notes=notes, forests=forests, links=links)


def _forest_figure(pooled: Comparison, arm: ArmResult) -> InchFigure:
    results = [*(study.arms[arm.name] for study in pooled.tasks.values()), arm]
    with forest_plot([*pooled.tasks, "All tasks"], _ROW_HEIGHT) as (figure, axes):
        for row, result in enumerate(results):
            if result.difference:
                colour = EFFECT_COLOURS.get(result.effect, TEXT_COLOUR)
                draw_interval(axes, result.difference, row, colour, "D" if result is arm else "o")
    return figure
