"""Filling the HTML templates. A page is one file: its style and pictures are inside it."""

from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from segattn import __version__
from segattn.evaluation.wording import in_units, size_notes, title_of, units_of
from segattn.reports.mistakes import KINDS
from segattn.reports.pictures import map_figure, mistakes_figure, outlines_figure, weights_figure
from segattn.reports.snapshot import Snapshot
from segattn.viz.inch_figure import InchFigure
from segattn.viz.legend import MAX_LEGEND_ENTRIES
from segattn.viz.outlines import classes_in


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    """One for all pages, so that each template is compiled once."""
    environment = Environment(
        loader=PackageLoader("segattn.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "embedded": _embedded, "legend": _legend}
    environment.filters |= {
        draw.__name__: draw for draw in (outlines_figure, mistakes_figure, map_figure, weights_figure)
    }
    environment.globals |= {"version": __version__, "max_legend_entries": MAX_LEGEND_ENTRIES, "mistake_kinds": KINDS}
    environment.globals |= {"units_of": units_of, "in_units": in_units, "title_of": title_of, "size_notes": size_notes}
    return environment


def _legend(shots: Sequence[Snapshot]) -> list[tuple[str, str]]:
    """The name and colour of each label in a case's slices. The page sets them: a browser has fonts for any script."""
    labels, slices = shots[0].labels, [shot.slice for shot in shots]
    return [(labels.names[index], slices[0].colours[index]) for index in classes_in(slices, labels)]


def _number(value: float | None, digits: int = 3) -> str:
    # Adding 0.0 turns a negative zero into a plain one.
    return "–" if value is None else f"{round(value, digits) + 0.0:.{digits}f}".replace("-", "−")


def _embedded(figure: InchFigure) -> str:
    return "data:image/png;base64," + b64encode(figure.png()).decode()
