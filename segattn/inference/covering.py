"""Covering a scan with a model's windows: all of it, or only the body."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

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
    """Blends the outputs of `passes` over the windows, and streams them along the canonical `axis`."""

    plan: Plan
    windows: Windows
    passes: MeanOfPasses
    axis: int

    def planes(self, image: Tensor, *, everywhere: bool) -> Iterator[list[Tensor]]:
        """The outputs for an image (C, x, y, z), plane by plane, with the other two axes in reverse order.

        With `everywhere`, the network also runs over the background that it would skip. The body keeps its own
        windows even then, so that asking for maps does not change its mask.
        """
        box = body_box(image.numpy(), self.plan) if self.windows.skip_background else None
        if box is None:
            return self._blended(image)
        if everywhere:
            outer = self._blended(image)
        else:
            like, shape = torch.empty(0, device=self.passes.device), image[0].movedim(self.axis, 2).shape
            outer = background_planes(like, shape, self.plan.label_map.targets)
        rolled_box = (*box[: self.axis], *box[self.axis + 1 :], box[self.axis])
        return pasted(self._blended(image[:, *box]), rolled_box, outer)

    def _blended(self, image: Tensor) -> Iterator[list[Tensor]]:
        tiling = tile(image.shape[1:], self.plan, self.windows)
        batch_size = max(1, (CPU_BATCH if self.passes.device.type == "cpu" else _GPU_BATCH) // math.prod(tiling.window))
        return blended_planes(image.movedim(1 + self.axis, 3), tiling.rolled(self.axis), self._run, batch_size)

    def _run(self, windows: Tensor) -> list[Tensor]:
        """The slab has the rolling axis last, and the network takes the axes in canonical order."""
        outputs = self.passes(windows.movedim(4, 2 + self.axis))
        return [output.movedim(1 + self.axis, 3) for output in outputs]
