"""The viewer as a Jupyter widget. This is the only module that imports anywidget, which comes with ipyniivue."""

from typing import Any

import anywidget
import traitlets

from segattn.viz.assets import script, web_file
from segattn.viz.scene import Scene


class SceneWidget(anywidget.AnyWidget):
    """Sends each piece of a scene when the browser asks for it.

    The pieces are not among the widget's state, or a notebook that saves its widgets would hold the whole scan.
    """

    _esm = script("widget.js")
    _css = web_file("viewer.css")
    scene = traitlets.Dict().tag(sync=True)

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene=scene.description)
        self._packed = scene.packed
        self.on_msg(self._answer)

    def _answer(self, _widget: Any, request: dict[str, Any], _buffers: Any) -> None:
        self.send({"request": request["request"]}, [self._packed(request["part"], request["index"])])
