"""Masks that may overlap, stored in a few label maps."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from segattn.volumes.geometry import Box, Shape, bounding_box


class Layers(NamedTuple):
    """Label maps (layers, i, j, k), and the layer of each mask. Of two that overlap, the smaller is in a later one."""

    array: np.ndarray
    layer_of: list[int]

    @classmethod
    def of(cls, masks: Iterable[np.ndarray], values: Sequence[int], shape: Shape) -> "Layers":
        """Stack boolean masks of this shape, each under its own positive value. One at a time is held whole."""
        cropped = [_cropped(mask) for mask in masks]
        layers = [np.zeros(shape, np.min_scalar_type(max(values, default=0)), order="F")]
        layer_of = [0] * len(cropped)
        for index in sorted(range(len(cropped)), key=lambda index: -np.count_nonzero(cropped[index][1])):
            box, inside = cropped[index]
            taken = [number for number, layer in enumerate(layers) if layer[box][inside].any()]
            layer_of[index] = max(taken, default=-1) + 1
            if layer_of[index] == len(layers):
                layers.append(np.zeros_like(layers[0]))
            layers[layer_of[index]][box][inside] = values[index]
        return cls(np.stack(layers), layer_of)


def _cropped(mask: np.ndarray) -> tuple[Box, np.ndarray]:
    box = bounding_box(mask) or (slice(0),) * mask.ndim
    return box, mask[box].copy(order="K")
