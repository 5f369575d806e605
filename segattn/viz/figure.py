"""A scan in its three planes, as a matplotlib figure."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from segattn.viz.case import CaseLayers
from segattn.viz.options import resolve_options
from segattn.viz.panels import OPACITY
from segattn.viz.renderer import PlanesRenderer
from segattn.volumes.sizes import SizeOption


def figure(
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
) -> Figure:
    """Draw a prediction or a scan in its three planes, with the patient's right on the left.

    Args:
        subject: A `Prediction`, or anything that `read_volume` takes.
        reference: A mask to outline, as a file or an object, stored in any orientation.
        spacing_mm: The size of a bare scan's voxels, as for `--spacing-mm`. A prediction has its size already.
        site: The gate whose map is laid over the scan, and whose channel weights are charted. The default is the
            finest site that has a map.
        head: Which head of that map is shown, for a gate with several.
        channel: The scan's channel. The default is the first, but a colour picture is shown in colour.
        voxel: The indices (i, j, k), in the scan's own order, at which the planes meet. The default is a voxel
            inside the labelled structure.
        window: The intensities that are drawn black and white.
        opacity: The opacity of the map, from 0, which hides it, to 1.

    Returns:
        A matplotlib figure whose first axes are the planes. It is not registered with pyplot: save it with `savefig`.

    Raises:
        InputError: If a file cannot be read, the reference cannot be placed on the scan, or an option is out of range.

    Example:
        >>> prediction = segattn.load_model("runs/first").predict("scan.nii.gz", attention=True)
        >>> figure = segattn.figure(prediction, site="skip0")
        >>> [text.get_text() for text in figure.texts[:3]]
        ['Axial', 'Coronal', 'Sagittal']
        >>> figure.savefig("attention.png")
    """
    case = CaseLayers.read(subject, reference, spacing_mm)
    options = resolve_options(case, site, head, channel, voxel, window, opacity)
    return PlanesRenderer(case, options).render(options)
