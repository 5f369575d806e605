"""The rarer changes to a patch's intensities. Each is drawn on the host, and never waits for its device."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from segattn.layers import resize
from segattn.runtime.devices import send

# From a patch (channels, *S) to another.
Effect = Callable[[Tensor], Tensor]

_GAMMAS = (0.7, 1.5)
_BLUR_REACH = 3
_NOISE_STARTS = 1 << 16
_TINY = 1e-7


def draw_effects(state: np.random.RandomState, strength: float, dim: int) -> list[Effect]:
    """From strength 1 to 2 these come in, until they are as common as in nnU-Net."""
    share = min(1, strength - 1)
    by_chance: list[tuple[float, Effect]] = [
        (0.2 * share, partial(blurred, state.uniform(0.5, 1, dim).tolist())),
        (0.25 * share, partial(coarsened, state.uniform(0.5, 1))),
        (0.3 * share, partial(with_gamma, state.uniform(*_GAMMAS), 1)),
        (0.1 * share, partial(with_gamma, state.uniform(*_GAMMAS), -1)),
    ]
    return [effect for chance, effect in by_chance if state.random() < chance]


def draw_noise(state: np.random.RandomState, strength: float) -> tuple[float, int]:
    """Its deviation, which is 0 for most patches, and where its stretch of `Noise` starts."""
    return state.uniform(0, 0.1 * strength) * (state.random() < 0.1), state.randint(_NOISE_STARTS)


class Noise:
    """Every patch takes a stretch of the same noise, since each kind of device has another random generator."""

    def __init__(self, count: int, device: torch.device) -> None:
        values = torch.randn(count + _NOISE_STARTS, generator=torch.Generator().manual_seed(0))
        self._values = send(values, device)

    def add_to(self, image: Tensor, std: float, start: int) -> None:
        image.add_(self._values[start : start + image.numel()].view(image.shape), alpha=std)


def blurred(sigmas: Sequence[float], image: Tensor) -> Tensor:
    """A Gaussian along each axis, in voxels. Beyond the patch, its outermost voxels go on."""
    for axis, sigma in enumerate(sigmas, start=1):
        size = image.shape[axis]
        weights = np.exp(-0.5 * (np.arange(-_BLUR_REACH, _BLUR_REACH + 1) / sigma) ** 2)
        first, last = image.narrow(axis, 0, 1), image.narrow(axis, size - 1, 1)
        padded = torch.cat([first] * _BLUR_REACH + [image] + [last] * _BLUR_REACH, axis)
        image = torch.zeros_like(image)
        for shift, weight in enumerate((weights / weights.sum()).tolist()):
            image.add_(padded.narrow(axis, shift, size), alpha=weight)
    return image


def coarsened(zoom: float, image: Tensor) -> Tensor:
    """Shrunk and enlarged again, as if scanned at a lower resolution."""
    size = image.shape[1:]
    small = F.interpolate(image[None], [math.ceil(side * zoom) for side in size], mode="nearest-exact")
    return resize(small, size)[0]


def with_gamma(gamma: float, sign: int, image: Tensor) -> Tensor:
    """A power of the intensities or, with the sign -1, of their negative. The mean and the deviation stay."""
    signed = sign * image
    low, high = signed.aminmax()
    bent = sign * ((signed - low) / (high - low + _TINY)) ** gamma
    (std, mean), (bent_std, bent_mean) = (torch.std_mean(each, correction=0) for each in (image, bent))
    return (bent - bent_mean) * (std / (bent_std + _TINY)) + mean
