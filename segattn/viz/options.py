"""The options of `figure` and `view`, checked and with their defaults filled in."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from segattn.errors import InputError, require_index, unknown_name
from segattn.viz.case import CaseLayers
from segattn.viz.ranges import Range
from segattn.volumes.geometry import Shape


@dataclass(frozen=True)
class DisplayOptions:
    """What is shown of a case.

    The fields are the arguments of `figure`, with three differences. `position` is the voxel in canonical order, the
    channel None means that a colour picture is shown in colour, and `hidden` holds the indices of labels.
    """

    position: Shape
    channel: int | None
    window: Range
    site: str | None
    head: int
    opacity: float
    hidden: frozenset[int]


def resolve_options(
    case: CaseLayers,
    site: str | None,
    head: int,
    channel: int | None,
    voxel: Sequence[int] | None,
    window: Sequence[float] | None,
    opacity: float,
    hide: Sequence[str],
) -> DisplayOptions:
    if site is None:
        site = next(iter([*case.map_sites, *case.sites]), None)
    elif not case.sites:
        remedy = "Pass the result of model.predict(scan, attention=True)."
        raise InputError(f"There are no attention maps, so there is no site {site!r}.", remedy)
    elif site not in case.sites:
        raise unknown_name("site", site, case.sites)
    require_index("head", head, case.head_count(site))
    if channel is not None:
        require_index("channel", channel, len(case.scan.array))
        channel = int(channel)
    elif not case.in_colour:
        channel = 0
    if not 0 <= opacity <= 1:
        raise InputError(f"The opacity is {opacity}.", "Give one from 0 to 1.")
    position = case.focus() if voxel is None else _position_of(voxel, case)
    if window is None:
        window = case.window_and_limits(channel, position)[0]
    elif np.shape(window) != (2,) or not -math.inf < window[0] < window[1] < math.inf:
        raise InputError(f"The window is {window}.", "Give the intensities for black and white, lower first.")
    hidden = frozenset(_label_index(name, case) for name in ([hide] if isinstance(hide, str) else hide))
    low, high = map(float, window)
    return DisplayOptions(position, channel, (low, high), site, int(head), float(opacity), hidden)


def _label_index(name: str, case: CaseLayers) -> int:
    if str(name) not in case.labels.classes:
        raise unknown_name("label", str(name), case.labels.names)
    return case.labels.names.index(str(name))


def _position_of(voxel: Sequence[int], case: CaseLayers) -> Shape:
    if np.shape(voxel) != (3,):
        raise InputError(f"The voxel is {voxel}.", "Give three indices (i, j, k), in the scan's own order.")
    for axis, size in zip(case.orientation.axes, case.shape, strict=True):
        require_index(f"voxel's index {'ijk'[axis]}", voxel[axis], size)
    return _mirrored([int(voxel[axis]) for axis in case.orientation.axes], case)


def _mirrored(indices: Sequence[int], case: CaseLayers) -> Shape:
    """Count from the other end along each axis that the file stores flipped. This is its own inverse."""
    return tuple(
        size - 1 - index if flip else index
        for index, size, flip in zip(indices, case.shape, case.orientation.flips, strict=True)
    )
