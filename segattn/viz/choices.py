"""What of a scene is shown: the options of `figure` and `view`, checked and with their defaults filled in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from segattn.errors import InputError, unknown_name
from segattn.viz.ranges import Range
from segattn.viz.scene import Scene
from segattn.volumes.geometry import Shape


@dataclass(frozen=True)
class Choices:
    """The options of `figure`, except that `position` is canonical and the channel None means colour."""

    position: Shape
    channel: int | None
    window: Range
    site: str | None
    head: int
    opacity: float


def choose(
    scene: Scene,
    site: str | None,
    head: int,
    channel: int | None,
    voxel: Sequence[int] | None,
    window: Sequence[float] | None,
    opacity: float,
) -> Choices:
    if site is None:
        site = next((site for site in scene.sites if site in scene.maps), next(iter(scene.sites), None))
    elif not scene.sites:
        raise InputError(
            f"There are no attention maps, so there is no site {site!r}.",
            "Pass the result of model.predict(scan, attention=True).",
        )
    elif site not in scene.sites:
        raise unknown_name("site", site, scene.sites)
    _require_index("head", head, scene.heads(site))
    if channel is not None:
        _require_index("channel", channel, len(scene.scan.array))
    elif not scene.in_colour:
        channel = 0
    if not 0 <= opacity <= 1:
        raise InputError(f"The opacity is {opacity}.", "Give one from 0 to 1.")
    position = scene.focus() if voxel is None else _position_of(voxel, scene)
    if window is None:
        window = scene.ranges(channel, position)[0]
    elif np.shape(window) != (2,) or not -math.inf < window[0] < window[1] < math.inf:
        raise InputError(f"The window is {window}.", "Give the intensities for black and white, lower first.")
    return Choices(position, channel, (float(window[0]), float(window[1])), site, head, opacity)


def voxel_of(position: Shape, scene: Scene) -> Shape:
    """A canonical position as indices in the scan's own order."""
    by_axis = dict(zip(scene.orientation.axes, _mirrored(position, scene), strict=True))
    return tuple(by_axis[axis] for axis in range(3))


def _position_of(voxel: Sequence[int], scene: Scene) -> Shape:
    if np.shape(voxel) != (3,):
        raise InputError(f"The voxel is {voxel}.", "Give three indices (i, j, k), in the scan's own order.")
    for axis, size in zip(scene.orientation.axes, scene.shape, strict=True):
        _require_index(f"voxel's index {'ijk'[axis]}", voxel[axis], size)
    return _mirrored([int(voxel[axis]) for axis in scene.orientation.axes], scene)


def _mirrored(indices: Sequence[int], scene: Scene) -> Shape:
    return tuple(
        size - 1 - index if flip else index
        for index, size, flip in zip(indices, scene.shape, scene.orientation.flips, strict=True)
    )


def _require_index(what: str, index: object, count: int) -> None:
    if not isinstance(index, Integral) or int(index) not in range(count):
        remedy = f"Give a whole number from 0 to {count - 1}." if count > 1 else "Only 0 exists."
        raise InputError(f"The {what} is {index!r}.", remedy)
