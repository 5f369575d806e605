"""What `view` returns: an object that shows itself in a notebook."""

from base64 import b64encode
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from segattn.errors import warn
from segattn.viz.assets import web_file
from segattn.viz.case import CaseLayers
from segattn.viz.options import DisplayOptions
from segattn.viz.page import write_page
from segattn.viz.renderer import planes_figure
from segattn.viz.scene import Scene

_DPI = 110


class Viewer:
    """Shows in a notebook as a widget, and as a still picture wherever that is not running."""

    def __init__(self, case: CaseLayers, options: DisplayOptions) -> None:
        self._case = case
        self._options = options
        self._live = find_spec("ipyniivue") is not None

    def __repr__(self) -> str:
        return f"<segattn viewer of {' × '.join(map(str, self._case.shape))} voxels, for a notebook>"

    def _ipython_display_(self) -> None:
        """The widget and the picture are outputs of their own, since a reopened notebook has only the picture."""
        from IPython.display import display

        if self._live:
            display({"text/html": web_file("notebook.html")}, raw=True)
            display(self._widget_bundle | {"text/plain": ""}, raw=True)
        display({"text/plain": repr(self), "image/png": b64encode(self._still_png).decode()}, raw=True)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        """For the programs that take one output and do not call `_ipython_display_`."""
        live = self._widget_bundle if self._live else {}
        return live | {"text/plain": repr(self), "image/png": b64encode(self._still_png).decode()}

    def _warn_if_still(self) -> None:
        if not self._live:
            remedy = 'Install it with: pip install ".[notebook]"'
            warn("The viewer needs ipyniivue, so this is a still picture.", remedy)

    def _write_page(self, path: Path, title: str) -> None:
        write_page(path, self._scene, self._still_png, title)

    @cached_property
    def _scene(self) -> Scene:
        return Scene(self._case, self._options)

    @cached_property
    def _still_png(self) -> bytes:
        return planes_figure(self._case, self._options, _DPI).png()

    @cached_property
    def _widget_bundle(self) -> dict[str, Any]:
        from segattn.viz.widget import SceneWidget

        bundle: Any = SceneWidget(self._scene)._repr_mimebundle_()
        return bundle[0]
