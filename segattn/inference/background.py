"""The first look at a scan, which finds the plain background around the body from the intensities alone."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from segattn.config import Plan
from segattn.volumes.geometry import Box, Shape, bounding_box
from segattn.volumes.targets import Targets

# Typical tissue is normalised to 0. Plain background rises less than this share of the way there from the minimum.
_PLAIN_RISE = 0.1
_MARGIN_VOXELS = 4
# A box that holds more of the scan than this saves too little.
_LARGEST_SHARE = 0.9


def body_box(image: np.ndarray, plan: Plan) -> Box | None:
    """The box around all in a normalised image (C, x, y, z) that is not plain, if leaving out the rest is worth it.

    One voxel above the background is enough to be inside, however far it lies from the others.
    """
    shape = image.shape[1:]
    inside = np.zeros(shape, bool)
    for channel in image:
        inside |= channel > (1 - _PLAIN_RISE) * channel.min()
    tight = bounding_box(inside)
    if tight is None:
        return None
    box = tuple(map(_widened, tight, shape, plan.window_voxels))
    return box if math.prod(box_shape(box)) <= _LARGEST_SHARE * math.prod(shape) else None


def box_shape(box: Box) -> Shape:
    return tuple(span.stop - span.start for span in box)


def _widened(span: slice, size: int, patch: int) -> slice:
    """With a margin, and at least as long as the patch, so that no padding stands in for what the scan holds."""
    length = min(size, max(patch, span.stop - span.start + 2 * _MARGIN_VOXELS))
    start = min(max(0, (span.start + span.stop - length) // 2), size - length)
    return slice(start, start + length)


def background_planes(shape: Shape, targets: Targets, device: torch.device) -> Iterator[list[Tensor]]:
    """For each z, a plane (y, x, channels) of the probabilities that certain background has."""
    for _ in range(shape[2]):
        plane = torch.zeros(shape[1], shape[0], targets.channels, device=device)
        if not targets.regions:
            plane[..., 0] = 1
        yield [plane]


def pasted(inner: Iterator[list[Tensor]], box: Box, outer: Iterator[list[Tensor]]) -> Iterator[list[Tensor]]:
    """The planes (y, x, channels) of a whole scan, in which those of a box replace what lies there."""
    along_x, along_y, along_z = box
    for z, planes in enumerate(outer):
        if along_z.start <= z < along_z.stop:
            for plane, part in zip(planes, next(inner), strict=True):
                plane[along_y, along_x] = part
        yield planes
