"""The viewer as one HTML file, which holds all that it shows and may load nothing else."""

from base64 import b64encode
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from segattn.viz.assets import niivue_licence, script, web_file
from segattn.viz.scene import Scene


def write_page(path: Path, scene: Scene, still_png: bytes, title: str) -> None:
    pieces = ((part, index, b64encode(scene.packed(part, index)).decode()) for part, index in scene.pieces_by_need())
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(web_file("page.html"))
    page = template.stream(
        title=title,
        style=web_file("viewer.css"),
        still=b64encode(still_png).decode(),
        licence=niivue_licence(),
        description=scene.description,
        pieces=pieces,
        script=script("page.js"),
    )
    page.dump(str(path), "utf-8", errors="replace")
