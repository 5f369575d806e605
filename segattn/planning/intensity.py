"""How each channel's intensities are normalised: found from its name or, where that is silent, from its values."""

import re
from typing import Any

import numpy as np

from segattn.config.plan import Normalization, Window, ZScore
from segattn.data.preprocess import AIR_HU
from segattn.errors import InputError
from segattn.planning.fingerprint import Fingerprint

# Uptake is clipped here or higher, so that a hot bladder does not drown the rest.
_SUV_CEILING = 15.0
# The uptake of muscle.
_SUV_BACKGROUND = 0.7


def choose_normalization(fingerprint: Fingerprint, given: list[Any] | None) -> tuple[list[Normalization], str]:
    """A scheme for each channel, and the reasons. `given` holds schemes or their kinds."""
    count = fingerprint.intensity_ranges.shape[1]
    if given and len(given) not in (1, count):
        cause = f"plan.normalization has {len(given)} entries for {count} channels."
        raise InputError(cause, "Give one, or one for each channel.")
    # One name may stand for a file of several channels, such as a colour picture.
    names = fingerprint.channels if len(fingerprint.channels) == count else ("",) * count
    colour = count == 3 and fingerprint.single_slices
    schemes: list[Any] = []
    reasons = []
    for channel, name in enumerate(names):
        ranges = fingerprint.intensity_ranges[:, channel]
        values = _labelled_values(fingerprint, channel)
        kind, reason = (given[channel % len(given)], "as set") if given else _detect_kind(name, ranges, values, colour)
        if kind == "ct":
            schemes.append(_ct_window(ranges, values))
        elif kind == "suv":
            schemes.append(_suv_window(values))
        else:
            schemes.append(ZScore() if kind == "zscore" else kind)
        reasons.append(reason)
    return schemes, "; ".join(dict.fromkeys(reasons))


def _detect_kind(name: str, ranges: np.ndarray, values: np.ndarray, colour: bool) -> tuple[str, str]:
    """Whether a channel is "ct", "suv" or else "zscore", and the reason.

    Args:
        name: The channel's name, which may be empty.
        ranges: Its 1st and 99th percentile in each scan, (cases, 2).
        values: A sample of its intensities inside the labels.
        colour: Whether the scans are colour pictures.
    """
    words = set(re.findall("[a-z]+", name.lower()))
    pet = words & {"pet", "pt", "suv"}
    mr = words & {"mr", "mri"}
    if words & {"ct", "cta", "cect", "ncct"} and not pet:
        return (
            "ct",
            f"the channel is named {name}, so it is clipped to the labels' range and scaled alike in every scan",
        )
    low, high = np.median(ranges, axis=0)
    if AIR_HU - 100 <= low <= -700 and -100 <= high <= 3100 and not mr:
        return "ct", "the intensities run from air to tissue in HU, so they are clipped to the labels' range"
    if (pet or not mr) and _looks_like_suv(ranges, values, named=bool(pet)):
        return "suv", "the intensities are on the SUV scale, so they are clipped and scaled alike in every scan"
    if pet:
        return "zscore", "PET, but not in SUV in every scan, so each is scaled by its own mean and deviation"
    if colour:
        return (
            "zscore",
            "each colour of each picture is scaled by its own mean and deviation, which evens out the light",
        )
    return "zscore", "neither HU nor SUV, so each scan is scaled by its own mean and deviation"


def _looks_like_suv(ranges: np.ndarray, values: np.ndarray, *, named: bool) -> bool:
    """Whether every scan runs from about 0 to a few units.

    Data that is scaled from 0 to 1 does so too. So unless the channel is `named` as PET, the labels must also be hot.
    """
    low, high = ranges.T
    on_scale = low.min() > -0.2 and np.median(low) < 0.7 and high.min() > 0.2 and high.max() < 100
    hot_labels = np.median(high) < 30 and np.median(values) > 2
    return bool(on_scale and (named or hot_labels))


def _labelled_values(fingerprint: Fingerprint, channel: int) -> np.ndarray:
    """The sampled intensities inside all labels. What is not finite, or is below air, counts as air."""
    samples = [found.intensities[channel] for name in fingerprint.labels.names for found in fingerprint.present(name)]
    values = np.concatenate(samples, dtype=np.float64)
    return np.where(np.isfinite(values), values, AIR_HU).clip(min=AIR_HU)


def _suv_window(values: np.ndarray) -> Window:
    high = max(_SUV_CEILING, float(np.percentile(values, 90)))
    return Window(kind="suv", low=0, high=high, mean=_SUV_BACKGROUND, std=2 * high / _SUV_CEILING)


def _ct_window(ranges: np.ndarray, values: np.ndarray) -> Window:
    low, high = np.percentile(values, (0.5, 99.5))
    # Labels of nearly one intensity must not flatten their surroundings into the same value.
    scan_range = np.ptp(np.median(ranges, axis=0))
    margin = max(0, 0.1 * scan_range - (high - low)) / 2
    low, high = max(low - margin, AIR_HU), high + margin
    values = values.clip(low, high)
    std = max(values.std(), (high - low) / 10) or 1.0
    return Window(kind="ct", low=low, high=high, mean=values.mean(), std=std)
