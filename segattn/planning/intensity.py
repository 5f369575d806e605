"""How each channel's intensities are normalised: found from its name or, where that is silent, from its values."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from segattn.config.plan import Normalization, Window, ZScore
from segattn.data.preprocess import AIR_HU
from segattn.errors import InputError
from segattn.planning.fingerprint import Fingerprint
from segattn.volumes.hounsfield import names_ct, odd_scales

# Uptake is clipped here or higher, so that a hot bladder does not drown the rest.
_SUV_CEILING = 15.0
# The uptake of muscle.
_SUV_BACKGROUND = 0.7
# One window serves the CTs best, and is given up only if this share of the scans is on another scale.
_MIXED_SHARE = 0.1
# The channel names by which nnU-Net chooses another normalisation than CT's.
_NNUNET_NAMES = ("nonorm", "rgb_to_0_1", "rescale_to_0_1", "zscore")


def choose_normalization(fingerprint: Fingerprint, given: list[Any] | None) -> tuple[list[Normalization], str]:
    """A scheme for each channel, and the reasons. `given` holds schemes or their kinds."""
    count = fingerprint.intensity_ranges.shape[1]
    if given and len(given) not in (1, count):
        cause = f"plan.normalization has {len(given)} entries for {count} channels."
        raise InputError(cause, "Give one, or one for each channel.")
    choices = [
        _choose(fingerprint, channel, name, given[channel % len(given)] if given else None)
        for channel, name in enumerate(_channel_names(fingerprint.channels, count))
    ]
    return [scheme for scheme, _ in choices], "; ".join(dict.fromkeys(reason for _, reason in choices))


def _channel_names(names: Sequence[str], count: int) -> Sequence[str]:
    """A name for each channel. One name may stand for a file of several, such as a colour picture."""
    if len(names) == count:
        return names
    return [names[0] if len(names) == 1 and names[0].lower() in _NNUNET_NAMES else ""] * count


def _choose(fingerprint: Fingerprint, channel: int, name: str, given: Any) -> tuple[Normalization, str]:
    """One channel's scheme, and the reason."""
    if not given and name.lower() in _NNUNET_NAMES:
        return _as_in_nnunet(name, np.array([case.extremes[channel] for case in fingerprint.cases]))
    ranges = fingerprint.intensity_ranges[:, channel]
    values = _labelled_values(fingerprint, channel)
    colour = fingerprint.intensity_ranges.shape[1] == 3 and fingerprint.single_slices
    kind, reason = (given, "as set") if given else _detect_kind(name, ranges, values, colour)
    if kind == "ct" and not given:
        _, odd = odd_scales([case.scales[channel] for case in fingerprint.cases if case.scales], name)
        if len(odd) >= _MIXED_SHARE * len(ranges):
            mixed = f"{len(odd)} of the {len(ranges)} scans are on another scale than the other CTs"
            return ZScore(), f"{mixed}, so no window suits all, and each is scaled by its own mean and deviation"
    if kind == "ct":
        return _ct_window(ranges, values), reason
    if kind == "suv":
        return _suv_window(values), reason
    return (ZScore() if kind == "zscore" else given), reason


def _as_in_nnunet(name: str, extremes: np.ndarray) -> tuple[Normalization, str]:
    """The scheme that one of nnU-Net's names asks for. `extremes` is each scan's lowest and highest value."""
    named, own_scale = f"the channel is named {name}", "each scan is scaled by its own mean and deviation"
    low, high = float(extremes.min()), float(extremes.max())
    if name.lower() == "nonorm":
        # The window leaves room for other scans. Its floor fills in for NaN, and so stays at 0 where it can.
        room = high - low
        window = Window(kind="fixed", low=0 if low >= 0 else low - room, high=high + room, mean=0, std=1)
        return window, f"{named}, so its values stay as they are, as in nnU-Net"
    if name.lower() == "rgb_to_0_1" and low >= 0 and high <= 255:
        return Window(
            kind="fixed", low=0, high=255, mean=0, std=255
        ), f"{named}, so it is divided by 255, as in nnU-Net"
    if name.lower() == "zscore":
        return ZScore(), f"{named}, so {own_scale}"
    return ZScore(), f"{named}, but nnU-Net's rule of that name is not followed: {own_scale}"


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
    if names_ct(name):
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
