"""The MONAI pipeline: an endless, seeded stream of augmented patches."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch.nn.functional as F
from monai import transforms
from monai.data import Dataset, get_track_meta, set_track_meta
from torch.utils.data import Sampler

from segattn.config import Plan
from segattn.data.cache import CachedCase
from segattn.layers import resize
from segattn.training.patches import RandPatch
from segattn.volumes.targets import Targets


class RandLowResolution(transforms.RandomizableTransform):
    """Shrinks the image by up to half and enlarges it again. MONAI's own takes no 2D patch and no thin one."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        if self.R.random() >= self.prob:
            return data
        size = data["image"].shape[1:]
        zoom = self.R.uniform(0.5, 1)
        small = F.interpolate(data["image"][None], [math.ceil(side * zoom) for side in size], mode="nearest-exact")
        return data | {"image": resize(small, size)[0]}


def pipeline(plan: Plan, foreground_fraction: float, strength: float) -> transforms.Compose:
    """Augmentation grows with `strength`: 0 is none, and 2 has the ranges and the kinds of nnU-Net's."""
    steps: list[Any] = [RandPatch(plan, foreground_fraction, strength)]
    if strength:
        steps += [transforms.RandFlipd(("image", "label"), 0.5, axis) for axis in plan.patch_mirror_axes]
        steps += [
            transforms.RandScaleIntensityd("image", 0.1 * strength, prob=1, channel_wise=True),
            transforms.RandShiftIntensityd("image", 0.1 * strength, prob=1, channel_wise=True),
            transforms.RandGaussianNoised("image", prob=0.1, std=0.1 * strength),
        ]
    if strength > 1:
        share = min(1, strength - 1)
        steps += [
            transforms.RandGaussianSmoothd("image", (0.5, 1), (0.5, 1), (0.5, 1), prob=0.2 * share),
            RandLowResolution(0.25 * share),
            transforms.RandAdjustContrastd("image", 0.3 * share, (0.7, 1.5), retain_stats=True),
            transforms.RandAdjustContrastd("image", 0.1 * share, (0.7, 1.5), invert_image=True, retain_stats=True),
        ]
    steps.append(partial(_with_targets, plan.label_map.targets))
    return transforms.Compose(steps, map_items=False)


def _with_targets(targets: Targets, patch: dict[str, Any]) -> dict[str, Any]:
    return patch | targets.from_codes(patch["label"].long())


class PatchDataset(Dataset):
    """Item n is the same wherever and whenever it is asked for, since it is seeded by n and the run's seed.

    Left to themselves, MONAI's random transforms repeat their draws across workers, epochs or ranks.
    """

    def __init__(self, cases: Sequence[CachedCase], transform: transforms.Compose, seed: int, length: int) -> None:
        super().__init__(cases, transform)
        self._seed, self._length = seed, length
        self._state = np.random.RandomState()
        self._random = [step for step in transform.transforms if isinstance(step, transforms.Randomizable)]

    def __len__(self) -> int:
        return self._length

    def _transform(self, index: int) -> dict[str, Any]:
        self._state.seed([self._seed, index])
        for step in self._random:
            step.set_random_state(state=self._state)
        # Geometry is kept outside MONAI, and plain tensors halve the cost of its transforms.
        tracking = get_track_meta()
        set_track_meta(False)
        try:
            return self.transform(self.data[self._state.randint(len(self.data))])
        finally:
            set_track_meta(tracking)


class SampleNumbers(Sampler[int]):
    """Yields the numbers of the samples to draw. It counts on from epoch to epoch, so that no sample is repeated.

    A resumed run starts further on. Processes take turns, so that together they draw the batches of a single one.
    """

    def __init__(self, per_epoch: int, first: int = 0, stride: int = 1) -> None:
        self._per_epoch, self._first, self._stride = per_epoch, first, stride
        self._epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __len__(self) -> int:
        return self._per_epoch

    def __iter__(self) -> Iterator[int]:
        span = self._per_epoch * self._stride
        first = self._first + self._epoch * span
        self._epoch += 1
        return iter(range(first, first + span, self._stride))
