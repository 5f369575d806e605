"""Covering a scan with a model's windows: all of it, or only the body."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from operator import add

import torch
from torch import Tensor

from segattn.config import Plan
from segattn.inference.averaging import MeanOfPasses
from segattn.inference.background import background_planes, body_box, pasted
from segattn.inference.tiling import Windows, tile
from segattn.inference.windows import blended_planes

# The voxels of a batch of windows: enough to keep the device busy. On a CPU, more would only fall out of the caches.
CPU_BATCH, _GPU_BATCH = 1 << 18, 1 << 21


@dataclass
class Covering:
    """Blends the outputs of `passes` in a slab on `device`, and streams them along the canonical `axis`."""

    plan: Plan
    windows: Windows
    passes: MeanOfPasses
    axis: int
    device: torch.device

    def planes(self, image: Tensor, *, with_maps: bool) -> Iterator[list[Tensor]]:
        """The results for an image (C, x, y, z), plane by plane, with the other two axes in reverse order.

        First come the probabilities that decide the mask, in which skipped background is certain. With `with_maps`,
        every output of the passes follows. Those cover the whole scan, and leave the mask as it is without them.
        """
        box = body_box(image.numpy(), self.plan) if self.windows.skip_background else None
        body = self._blended(image[:, *box] if box else image)
        if with_maps:
            body = ([outputs[0], *outputs] for outputs in body)
        if box is None:
            return body
        shape = image[0].movedim(self.axis, 2).shape
        around = background_planes(shape, self.plan.label_map.targets, self.device)
        if with_maps:
            around = map(add, around, self._blended(image))
        return pasted(body, (*box[: self.axis], *box[self.axis + 1 :], box[self.axis]), around)

    def _blended(self, image: Tensor) -> Iterator[list[Tensor]]:
        tiling = tile(image.shape[1:], self.plan, self.windows, self.axis)
        batch_size = max(1, (CPU_BATCH if self.device.type == "cpu" else _GPU_BATCH) // math.prod(tiling.window))
        return blended_planes(image.movedim(1 + self.axis, 3), tiling.rolled(self.axis), self._run, batch_size)

    def _run(self, windows: Tensor) -> list[Tensor]:
        """The slab has the rolling axis last, and the network takes the axes in canonical order."""
        outputs = self.passes(windows.movedim(4, 2 + self.axis))
        return [output.to(self.device).movedim(1 + self.axis, 3) for output in outputs]
