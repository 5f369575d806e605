"""How each channel's intensities are normalised: found from its name or, where that is silent, from its values."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from segattn.config.plan import Normalization, Scaling, Window, ZScore
from segattn.data.preprocess import AIR_HU
from segattn.errors import InputError
from segattn.planning.fingerprint import Fingerprint
from segattn.volumes.hounsfield import CT_OFFSETS, Scale, names_ct, odd_scales

# Uptake is clipped here or higher, so that a hot bladder does not drown the rest.
_SUV_CEILING = 15.0
# The uptake of muscle.
_SUV_BACKGROUND = 0.7
# A channel is mixed if this share of its scans are CTs of one scale, and this share are on another.
_MIXED_SHARE = 0.1
# A window holds at least these percentiles of every label, however few its voxels are.
_LABEL_PERCENTILES = (10, 90)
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
    if not given and (choice := _mixed(fingerprint, channel, name)):
        return choice
    kind, reason = (given, "as set") if given else _detect_kind(fingerprint, channel, name)
    if kind == "ct":
        return _ct_window(fingerprint, channel), reason
    if kind == "suv":
        return _suv_window(np.concatenate(_labelled_values(fingerprint, channel))), reason
    if kind == "fixed":
        return _ct_window(fingerprint, channel).model_copy(update={"kind": kind}), reason
    return (ZScore() if kind == "zscore" else given), reason


def _mixed(fingerprint: Fingerprint, channel: int, name: str) -> tuple[Normalization, str] | None:
    """A scheme for CTs among other scans, or for CTs with and without an offset. None if the channel is not mixed."""
    scales = _scales(fingerprint, channel)
    usual, odd = odd_scales(scales, name)
    least = _MIXED_SHARE * len(fingerprint.cases)
    if len(odd) < least:
        return None
    cts = [case for case, scale in zip(fingerprint.cases, scales, strict=True) if scale == usual]
    others = f"{len(odd)} of the {len(scales)} scans are on another scale than the CTs"
    if len(cts) < least or not replace(fingerprint, cases=cts).label_sizes:
        return ZScore(), f"{others}, so each is scaled by its own mean and deviation"
    window = _ct_window(replace(fingerprint, cases=cts), channel)
    in_hu = {field: getattr(window, field) - CT_OFFSETS[usual] for field in ("low", "high", "mean")}
    return (
        window.model_copy(update={"kind": "mixed", **in_hu}),
        f"{others}, so each scan that is a CT gets one window, and any other its own mean and deviation",
    )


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
    if name.lower() == "rescale_to_0_1":
        return Scaling(kind="rescale"), f"{named}, so each scan's extremes become 0 and 1, as in nnU-Net"
    if name.lower() == "zscore":
        return ZScore(), f"{named}, so {own_scale}"
    return ZScore(), f"{named}, but nnU-Net's rule of that name is not followed: {own_scale}"


def _detect_kind(fingerprint: Fingerprint, channel: int, name: str) -> tuple[str, str]:
    """Whether a channel is "ct", "suv", "fixed" or else "zscore", and the reason. Its name may be empty."""
    ranges = fingerprint.intensity_ranges[:, channel]
    values = np.concatenate(_labelled_values(fingerprint, channel))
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
    if not (mr or pet) and _scales(fingerprint, channel).count("offset") > (1 - _MIXED_SHARE) * len(ranges):
        return (
            "ct",
            "soft tissue lies near 1024, as in CT with an offset, so the scans are clipped to the labels' range",
        )
    if (pet or not mr) and _looks_like_suv(ranges, values, named=bool(pet)):
        return "suv", "the intensities are on the SUV scale, so they are clipped and scaled alike in every scan"
    if pet:
        return "zscore", "PET, but not in SUV in every scan, so each is scaled by its own mean and deviation"
    if not mr and _shares_a_window(fingerprint, channel):
        return "fixed", "all scans are cut off at the same two values, as by a CT window, so they are scaled alike"
    if fingerprint.intensity_ranges.shape[1] == 3 and fingerprint.single_slices:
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


def _shares_a_window(fingerprint: Fingerprint, channel: int) -> bool:
    """Whether all scans are volumes with the same extremes, and with many voxels at both. Pictures often are too."""
    if fingerprint.single_slices or set(_scales(fingerprint, channel)) != {"windowed"}:
        return False
    extremes = {case.extremes[channel] for case in fingerprint.cases}
    (low, high), *others = extremes
    return not others and np.median(fingerprint.intensity_ranges[:, channel, 1]) >= high - 0.1 * (high - low)


def _scales(fingerprint: Fingerprint, channel: int) -> list[Scale]:
    return [case.scales[channel] for case in fingerprint.cases if case.scales]


def _labelled_values(fingerprint: Fingerprint, channel: int) -> list[np.ndarray]:
    """The sampled intensities inside each label. What is not finite, or is below air, counts as air."""
    labels = filter(None, map(fingerprint.present, fingerprint.labels.names))
    samples = [np.concatenate([found.intensities[channel] for found in label], dtype=np.float64) for label in labels]
    return [np.where(np.isfinite(values), values, AIR_HU).clip(min=AIR_HU) for values in samples]


def _suv_window(values: np.ndarray) -> Window:
    high = max(_SUV_CEILING, float(np.percentile(values, 90)))
    return Window(kind="suv", low=0, high=high, mean=_SUV_BACKGROUND, std=2 * high / _SUV_CEILING)


def _ct_window(fingerprint: Fingerprint, channel: int) -> Window:
    ranges, labels = fingerprint.intensity_ranges[:, channel], _labelled_values(fingerprint, channel)
    values = np.concatenate(labels)
    bounds = [np.percentile(values, (0.5, 99.5)), *(np.percentile(label, _LABEL_PERCENTILES) for label in labels)]
    low, high = np.min(bounds), np.max(bounds)
    # Labels of nearly one intensity must not flatten their surroundings into the same value.
    scan_range = np.ptp(np.median(ranges, axis=0))
    margin = max(0, 0.1 * scan_range - (high - low)) / 2
    low, high = max(low - margin, AIR_HU), high + margin
    values = values.clip(low, high)
    std = max(values.std(), (high - low) / 10) or 1.0
    return Window(kind="ct", low=low, high=high, mean=values.mean(), std=std)
