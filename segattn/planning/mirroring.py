"""Which axes may be mirrored without teaching the network that a left organ is a right one."""

import re

import numpy as np

from segattn.errors import warn
from segattn.planning.fingerprint import Fingerprint
from segattn.volumes.geometry import AXIS_NAMES

# For each canonical axis, the words in a label's name that give it a side.
_SIDE_WORDS = ({"left", "right", "l", "r"}, {"anterior", "posterior"}, {"superior", "inferior", "upper", "lower"})
# A structure is to one side of a point when its centre is this many of its standard deviations away, which
# puts some four fifths of it on that side.
_MARGIN = 1.0
# The share of cases that must agree. With fewer than five cases that means all, and chance alone often gives
# it: mirroring is then given up, which is the safe mistake.
_AGREEMENT = 0.8
# A mirrored scan is unlike the others if its correlation with them falls by more than this.
_CLEAR_DROP = 0.03


def choose_mirror_axes(fingerprint: Fingerprint, axes: list[int], given: list[int] | None) -> tuple[list[int], str]:
    """Those of the network's axes along which the data is symmetric, and the reason.

    It warns if `given` holds an axis along which a label has a side.
    """
    sided = {axis: evidence for axis, evidence in sided_axes(fingerprint).items() if axis in axes}
    for axis in sided.keys() & set(given or ()):
        warn(
            f"plan.mirror_axes mirrors {AXIS_NAMES[axis]}, although {sided[axis]}.",
            f"Leave axis {axis} out, unless you are sure that the side does not matter.",
        )
    vetoes = _lopsided_axes(fingerprint) | sided
    reason = "; ".join(f"not {AXIS_NAMES[axis]}, since {vetoes[axis]}" for axis in axes if axis in vetoes)
    symmetric = "no label keeps to a side, and a mirrored scan looks like any other"
    return [axis for axis in axes if axis not in vetoes], reason or symmetric


def sided_axes(fingerprint: Fingerprint) -> dict[int, str]:
    """The axes along which the labels have a side, each with its evidence.

    An axis is sided if a label's name says so, if a label keeps to one side of another, or if it keeps to one side
    of the scan.
    """
    names = fingerprint.labels.names
    absent = np.full(3, np.nan)
    structures = [fingerprint.structures(name) for name in names]
    centres = np.array([[found.centre_mm if found else absent for found in cases] for cases in structures])
    spreads = np.array([[found.spread_mm if found else absent for found in cases] for cases in structures])

    sided: dict[int, str] = {}
    for index, name in enumerate(names):
        offsets = (centres[index] - centres[:index]) / np.minimum(spreads[index], spreads[:index])
        for other, axis in np.argwhere(_one_sided(offsets)):
            sided.setdefault(int(axis), f"label {name} keeps to one side of label {names[other]}")
    for index, axis in np.argwhere(_one_sided(centres / spreads)):
        sided.setdefault(int(axis), f"label {names[index]} keeps to one side of the scan")
    for name in names:
        words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
        for axis, side_words in enumerate(_SIDE_WORDS):
            if words & side_words:
                sided.setdefault(axis, f"the name {name} gives a side")
    return dict(sorted(sided.items()))


def _lopsided_axes(fingerprint: Fingerprint) -> dict[int, str]:
    """The axes along which most scans, once mirrored, look less like the other scans. Each has its evidence."""
    thumbnails = np.array([case.thumbnail for case in fingerprint.cases if case.thumbnail is not None])
    if len(thumbnails) < 2:
        return {}
    others = (thumbnails.sum(axis=0) - thumbnails) / (len(thumbnails) - 1)
    upright = (thumbnails * others).mean(axis=(1, 2, 3))
    lopsided = {}
    for axis in range(3):
        mirrored = (np.flip(thumbnails, 1 + axis) * others).mean(axis=(1, 2, 3))
        if np.mean(upright - mirrored > _CLEAR_DROP) >= _AGREEMENT:
            fall = f"from {upright.mean():.2f} to {mirrored.mean():.2f}"
            lopsided[axis] = f"mirroring takes the correlation between scans {fall}"
    return lopsided


def _one_sided(offsets: np.ndarray) -> np.ndarray:
    """Whether each structure keeps to one side along each axis: (structures, axes).

    `offsets` is (structures, cases, axes), in standard deviations, and NaN where a case lacks the structure.
    """
    cases = np.isfinite(offsets).sum(axis=1)
    agreeing = np.maximum((offsets > _MARGIN).sum(axis=1), (offsets < -_MARGIN).sum(axis=1))
    return (cases > 0) & (agreeing >= _AGREEMENT * cases)
