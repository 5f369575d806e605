"""Whether a scan's intensities are Hounsfield units (HU), judged from where its air and its soft tissue lie."""

import math
import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

# "offset" is HU + 1024 or so, as many scanners store it. "unclear" may be a CT in HU that shows no air.
Scale = Literal["hu", "offset", "windowed", "other", "unclear"]

OFFSET_HU = 1024
# What each scale of CT adds to HU.
CT_OFFSETS: dict[Scale, int] = {"hu": 0, "offset": OFFSET_HU}
_SAMPLES = 30_000
# Scanners pad the corners with a value below this. Air lies below the next, and the body above the last.
_PADDING_HU, _AIR_HU, _BODY_HU = -1100, -700, -500
# Fat, water and organs lie within this many HU of 0.
_SOFT_HU = 200
# Hardly any tissue lies in this range of HU, between lung and fat. An MR's values have no such gap.
_GAP_HU = (-600, -300)
# Organs are brighter than this in HU, and the background of most MRs is darker.
_DARK = 15
# Noise and interpolation take a scan without negative values down to this.
NEAR_ZERO = -50


def names_ct(channel: str) -> bool:
    """Whether a channel's name says that it is CT."""
    words = set(re.findall("[a-z]+", channel.lower()))
    return bool(words & {"ct", "cta", "cect", "ncct"} and not words & {"pet", "pt", "suv"})


def intensity_scale(channel: np.ndarray) -> Scale:
    """What one channel would be as a CT, from a regular sample of its voxels."""
    values = _sample(channel)
    if not values.size or values.min() == values.max():
        return "unclear"
    if np.mean(values <= _AIR_HU) >= 0.01:
        return "hu" if _soft_share(values) >= 0.25 else "unclear"
    # A window leaves all the air on its lowest value.
    clipped = np.mean(values == values.min()) >= 0.05
    if _has_negative_values(values):
        return "windowed" if clipped else "unclear"
    if _soft_share(values - OFFSET_HU) >= 0.5 and _has_gap_below_fat(values - OFFSET_HU):
        return "offset"
    if values.max() <= 255:
        return "windowed" if clipped else "unclear"
    # A CT that is cropped to the inside of the body is mostly soft tissue. An MR is brighter, or has a dark background.
    cropped_ct = _soft_share(values) >= 0.5 and np.mean(values < _DARK) < 0.25
    return "unclear" if cropped_ct and not clipped else "other"


def ct_offset(channel: np.ndarray) -> int | None:
    """What a scan among CTs and MRs adds to HU, or None if it is no CT. Without air, its fat still shows a CT."""
    scale = intensity_scale(channel)
    return 0 if scale == "unclear" and _has_negative_values(_sample(channel)) else CT_OFFSETS.get(scale)


def odd_scales(scales: Sequence[Scale], channel: str) -> tuple[Scale, list[int]]:
    """The scale of most CTs in a channel, given each case's, and the indices of the cases that clearly have another."""
    # An MR may happen to look like an offset CT, so that scale needs a name or a true CT beside it.
    if "hu" not in scales and not ("offset" in scales and names_ct(channel)):
        return "unclear", []
    usual: Scale = "hu" if scales.count("hu") >= scales.count("offset") else "offset"
    return usual, [index for index, scale in enumerate(scales) if scale not in (usual, "unclear")]


def _sample(channel: np.ndarray) -> np.ndarray:
    long_axes = max(1, sum(size > 1 for size in channel.shape))
    step = math.ceil((channel.size / _SAMPLES) ** (1 / long_axes))
    sample = channel[::step, ::step, ::step].astype(np.float64)
    return sample[np.isfinite(sample) & (sample > _PADDING_HU)]


def _has_negative_values(values: np.ndarray) -> bool:
    return bool(np.count_nonzero(values < NEAR_ZERO) >= max(1, 0.01 * values.size))


def _has_gap_below_fat(hu: np.ndarray) -> bool:
    in_gap = np.count_nonzero((hu > _GAP_HU[0]) & (hu < _GAP_HU[1]))
    return bool(in_gap < 0.25 * np.count_nonzero(np.abs(hu) <= _SOFT_HU))


def _soft_share(hu: np.ndarray) -> float:
    """The share of the body that is soft tissue, if these values are HU. A few stray voxels make no body."""
    body = int(np.count_nonzero(hu > _BODY_HU))
    return int(np.count_nonzero(np.abs(hu) <= _SOFT_HU)) / max(body, 0.005 * hu.size)
