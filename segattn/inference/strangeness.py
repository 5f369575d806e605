"""How far a scan's field of view and appearance lie from those of the training scans."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from segattn.config.typical import Spread, Typical
from segattn.data.appearance import appearance
from segattn.inference.label_checks import times_text
from segattn.volumes.geometry import AXIS_NAMES

# What is added to the training scans' own deviation, since those may all be alike by accident or by their protocol.
_LOG_ALLOWANCE, _QUARTILE_ALLOWANCE = 0.1, 0.05


@dataclass(frozen=True)
class Oddity:
    """By how many standard deviations one trait of a scan differs from training, and that in words."""

    deviations: float
    reason: str


def oddities(image: np.ndarray, spacing_mm: np.ndarray, typical: Typical, channels: list[str]) -> Iterator[Oddity]:
    """One for each trait of a canonical image (C, x, y, z), whose spacing is in the units of the model's plan."""
    for name, size, spacing, spread in zip(AXIS_NAMES, image.shape[1:], spacing_mm, typical.log_extent, strict=True):
        if spread and size > 1:
            log_extent = math.log(size * spacing)
            reason = f"The {name} field of view has {times_text(log_extent - spread.mean)} its typical length."
            yield Oddity(abs(_deviations(log_extent, spread, _LOG_ALLOWANCE)), reason)
    measured = appearance(image, spacing_mm).tolist()
    # One name may stand for all the channels of a file, such as the colours of a picture.
    names = channels if len(channels) == len(image) else range(len(image))
    for channel, traits, spreads in zip(names, measured, typical.appearance, strict=True):
        subject = f"Channel {channel}" if len(image) > 1 else "The scan"
        quartiles = (_deviations(*pair, _QUARTILE_ALLOWANCE) for pair in zip(traits[:3], spreads[:3], strict=True))
        brightness, roughness = max(quartiles, key=abs), _deviations(traits[3], spreads[3], _LOG_ALLOWANCE)
        shade = "bright" if brightness > 0 else "dark"
        yield Oddity(abs(brightness), f"{subject} has another contrast than in training: more of it is {shade}.")
        yield Oddity(abs(roughness), f"{subject} is {'noisier' if roughness > 0 else 'smoother'} than in training.")


def _deviations(value: float, spread: Spread, allowance: float) -> float:
    return (value - spread.mean) / math.hypot(spread.std, allowance)
