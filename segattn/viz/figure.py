"""A scan in its three planes, as a matplotlib figure."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from segattn.viz.board import Board
from segattn.viz.choices import choose
from segattn.viz.panels import OPACITY
from segattn.viz.scene import Scene


def figure(
    subject: Any,
    *,
    reference: Any = None,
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
        site: The gate whose map is laid over the scan, and whose channel weights are charted. By default the
            finest with a map.
        head: The map's head.
        channel: The scan's channel. By default the first; a colour picture is shown in colour.
        voxel: The indices (i, j, k), in the scan's own order, at which the planes meet. By default on the
            structure.
        window: The intensities that are drawn black and white.
        opacity: The map's, from 0, which hides it, to 1.

    Returns:
        A figure that pyplot does not know of, whose first axes are the planes. Save it with `savefig`.
    """
    scene = Scene.read(subject, reference)
    choices = choose(scene, site, head, channel, voxel, window, opacity)
    return Board(scene, choices).show(choices)
