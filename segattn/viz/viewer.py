"""The notebook viewer."""

from base64 import b64encode
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from segattn.errors import warn
from segattn.viz.board import Board
from segattn.viz.choices import Choices, choose
from segattn.viz.panels import OPACITY
from segattn.viz.scene import Scene

if TYPE_CHECKING:
    from segattn.viz.controls import Controls

_DPI = 110


class Viewer:
    """Shows in a notebook as widgets, and as a still picture wherever they are not running."""

    def __init__(self, scene: Scene, choices: Choices) -> None:
        self._scene, self._start, self._board = scene, choices, Board(scene, choices, _DPI)
        self._controls: Controls | None = None
        if find_spec("ipywidgets"):
            from segattn.viz import controls

            self._controls = controls.Controls(scene, choices, self._render)
        else:
            warn(
                "The sliders need ipywidgets, so this is a still picture.",
                'Install it with: pip install ".[notebook]"',
            )

    def __repr__(self) -> str:
        return f"<segattn viewer of {' × '.join(map(str, self._scene.shape))} voxels, for a notebook>"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        live = self._controls.box._repr_mimebundle_(**options) if self._controls else {}
        still = self._controls.picture.value if self._controls else self._render(self._start)
        return {**live, "text/plain": repr(self), "image/png": b64encode(still).decode()}

    def _render(self, choices: Choices) -> bytes:
        if not self._board.suits(choices):
            self._board = Board(self._scene, choices, _DPI)
        return self._board.show(choices, crosshair=True).png()


def view(
    subject: Any,
    *,
    reference: Any = None,
    site: str | None = None,
    head: int = 0,
    channel: int | None = None,
    voxel: Sequence[int] | None = None,
    window: Sequence[float] | None = None,
    opacity: float = OPACITY,
) -> Viewer:
    """Explore a prediction or a scan in a notebook. It opens as `figure` draws these arguments.

    Returns:
        An object that shows itself as the last line of a cell, or through IPython's `display`.
    """
    scene = Scene.read(subject, reference)
    return Viewer(scene, choose(scene, site, head, channel, voxel, window, opacity))
