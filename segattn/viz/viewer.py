"""The notebook viewer."""

from base64 import b64encode
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from segattn.errors import warn
from segattn.viz.case import CaseLayers
from segattn.viz.options import DisplayOptions, resolve_options
from segattn.viz.panels import OPACITY
from segattn.viz.renderer import PlanesRenderer
from segattn.volumes.sizes import SizeOption

if TYPE_CHECKING:
    from segattn.viz.controls import Controls

_DPI = 110


class Viewer:
    """Shows in a notebook as widgets, and as a still picture wherever they are not running."""

    def __init__(self, case: CaseLayers, options: DisplayOptions) -> None:
        self._case = case
        self._start = options
        self._renderer = PlanesRenderer(case, options, _DPI)
        self._controls: Controls | None = None
        if find_spec("ipywidgets"):
            from segattn.viz import controls

            self._controls = controls.Controls(case, options, self._render)
        else:
            remedy = 'Install it with: pip install ".[notebook]"'
            warn("The sliders need ipywidgets, so this is a still picture.", remedy)

    def __repr__(self) -> str:
        return f"<segattn viewer of {' × '.join(map(str, self._case.shape))} voxels, for a notebook>"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        live = self._controls.box._repr_mimebundle_(**options) if self._controls else {}
        still = self._controls.picture.value if self._controls else self._render(self._start)
        return {**live, "text/plain": repr(self), "image/png": b64encode(still).decode()}

    def _render(self, options: DisplayOptions) -> bytes:
        if not self._renderer.can_render(options):
            self._renderer = PlanesRenderer(self._case, options, _DPI)
        return self._renderer.render(options, crosshair=True).png()


def view(
    subject: Any,
    *,
    reference: Any = None,
    spacing_mm: SizeOption = None,
    site: str | None = None,
    head: int = 0,
    channel: int | None = None,
    voxel: Sequence[int] | None = None,
    window: Sequence[float] | None = None,
    opacity: float = OPACITY,
) -> Viewer:
    """Explore a prediction or a scan in a notebook, with sliders for the slices and the window.

    The viewer opens on the picture that `figure` draws for the same arguments. Without the `notebook` extra it warns,
    and shows that picture alone.

    Args:
        subject: A `Prediction`, or anything that `read_volume` takes.
        reference: A mask to outline, as a file or an object, stored in any orientation.
        spacing_mm: The size of a bare scan's voxels, as for `--spacing-mm`. A prediction has its size already.
        site: The gate whose map is shown first.
        head: The head of that map that is shown first.
        channel: The scan's channel that is shown first.
        voxel: The indices (i, j, k), in the scan's own order, at which the planes first meet.
        window: The intensities that are first drawn black and white.
        opacity: The opacity that the map starts with, from 0 to 1.

    Returns:
        An object that shows itself as the last line of a cell, or through IPython's `display`.

    Raises:
        InputError: If a file cannot be read, the reference cannot be placed on the scan, or an option is out of range.

    Example:
        >>> prediction = segattn.load_model("runs/first").predict("scan.nii.gz", attention=True)
        >>> segattn.view(prediction)
        <segattn viewer of ... voxels, for a notebook>
    """
    case = CaseLayers.read(subject, reference, spacing_mm)
    return Viewer(case, resolve_options(case, site, head, channel, voxel, window, opacity))
