"""Filling the HTML templates. A page is one file: its style and pictures are inside it."""

from base64 import b64encode
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from segattn import __version__
from segattn.reports.snapshot import Snapshot, snapshot_sheet
from segattn.viz.outlines import classes_in, label_colour
from segattn.viz.sheet import Sheet

WIDTH_INCHES = 10.0
_MAX_LEGEND = 18


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("segattn.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "embedded": _embedded}
    return environment.get_template(template).render(version=__version__, **values)


def case_view(shot: Snapshot) -> dict[str, Any]:
    """What the macro `case` shows. Names stay out of the picture, as the browser has fonts for any script."""
    present = classes_in([shot.cut], shot.labels)
    return {
        "sheet": snapshot_sheet(shot, WIDTH_INCHES),
        "legend": [(shot.labels.names[index], label_colour(index)) for index in present[:_MAX_LEGEND]],
        "unlisted": max(0, len(present) - _MAX_LEGEND),
        "omitted": shot.omitted,
    }


def _number(value: float | None, digits: int = 3) -> str:
    return "–" if value is None else f"{round(value, digits) + 0.0:.{digits}f}".replace("-", "−")


def _embedded(sheet: Sheet) -> str:
    return "data:image/png;base64," + b64encode(sheet.png()).decode()
