"""A scan in its three planes, as a matplotlib figure."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from segattn.errors import AnyPath
from segattn.viz.options import resolve_options
from segattn.viz.panels import OPACITY
from segattn.viz.reading import read_case
from segattn.viz.renderer import planes_figure
from segattn.volumes.sizes import SizeOption

if TYPE_CHECKING:
    from segattn.inference.model import Model


def figure(
    subject: Any,
    *,
    mask: Any = None,
    reference: Any = None,
    model: "AnyPath | Model | None" = None,
    spacing_mm: SizeOption = None,
    frame: int | None = None,
    site: str | None = None,
    head: int = 0,
    channel: int | None = None,
    voxel: Sequence[int] | None = None,
    window: Sequence[float] | None = None,
    opacity: float = OPACITY,
    hide: Sequence[str] = (),
) -> Figure:
    """Draw a prediction or a scan in its three planes, with the patient's right on the left.

    Args:
        subject: A `Prediction`, or anything that `read_volume` takes.
        mask: A mask to outline on a bare scan, as a file or an object, stored in any orientation.
        reference: Another mask, which is dashed if it is drawn beside a prediction or `mask`.
        model: A model, a model folder, a packed model or a run folder. It gives the labels' names and colours, and
            without `mask` it predicts the scan, with its attention maps.
        spacing_mm: The size of a bare scan's voxels, as for `--spacing-mm`. A prediction has its size already.
        frame: Which frame of a series in time is shown, counted from 0. A 4D mask gives the same frame.
        site: The gate whose map is laid over the scan, and whose channel weights are charted. The default is the
            finest site that has a map.
        head: Which head of that map is shown, for a gate with several.
        channel: The scan's channel. The default is the first, but a colour picture is shown in colour.
        voxel: The indices (i, j, k), in the scan's own order, at which the planes meet. The default is a voxel
            inside the labelled structure.
        window: The intensities that are drawn black and white.
        opacity: The opacity of the map, from 0, which hides it, to 1.
        hide: The names of the labels that are left out.

    Returns:
        A matplotlib figure whose first axes are the planes. It is not registered with pyplot: save it with `savefig`.

    Raises:
        InputError: If a file cannot be read, a mask cannot be placed on the scan, or an option is out of range.

    Example:
        >>> prediction = segattn.load_model("runs/first").predict("scan.nii.gz", attention=True)
        >>> figure = segattn.figure(prediction, site="skip0")
        >>> [text.get_text() for text in figure.texts[:3]]
        ['Axial', 'Coronal', 'Sagittal']
        >>> figure.savefig("attention.png")
    """
    case = read_case(subject, mask, reference, model, spacing_mm, frame)
    return planes_figure(case, resolve_options(case, site, head, channel, voxel, window, opacity, hide))
