"""From the drawn samples to the batch that the network takes, by the same steps on a CPU and on a GPU.

Every random choice has been made on the host, so nothing here waits for the device.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import Dataset

from segattn.config import Plan
from segattn.data.cache import CachedCase
from segattn.runtime.devices import send
from segattn.training.intensities import Noise
from segattn.training.patches import Patch
from segattn.training.samples import Cuts, PatchDataset, as_torch_type

_HOST = torch.device("cpu")


class Augmentation:
    """Turns `Cuts` into "image", "label" and, where they apply, "valid" and "drawn", on a device."""

    def __init__(self, cases: Sequence[CachedCase], plan: Plan, device: torch.device = _HOST) -> None:
        self._cases, self._plan, self._device = cases, plan, device
        self._targets = plan.label_map.targets
        self._resident: list[tuple[Tensor, Tensor]] = []

    def keep_cases(self) -> None:
        """Copy all cases to the device, so that the cuts need bring no voxels."""

        def copied(array: np.ndarray) -> Tensor:
            return torch.from_numpy(np.array(array)).view(as_torch_type(array.dtype)).to(self._device)

        self._resident = [(copied(case.load("image")), copied(case.load("codes"))) for case in self._cases]

    def __call__(self, cuts: Cuts) -> dict[str, Tensor]:
        samples, size = cuts.samples, self._plan.patch_voxels
        boxes = list(self._boxes(cuts))
        images = torch.zeros(len(samples), len(self._plan.normalization), *size, device=self._device)
        codes = torch.zeros(len(samples), 1, *size, dtype=torch.int64, device=self._device)
        for sample, (image_box, codes_box), image, own_codes in zip(samples, boxes, images, codes, strict=True):
            if sample.patch.matrix is None:
                _paste(image_box, sample.patch, image)
                _paste(codes_box, sample.patch, own_codes)
            else:
                grid = self._grid(sample.patch, sample.patch.matrix)
                image.copy_(_warped(image_box, grid, "bilinear"))
                own_codes.copy_(_warped(codes_box, grid, "nearest"))

        levels = self._sent(np.array([sample.levels for sample in samples], np.float32))
        factors, shifts = levels.view(*levels.shape, *[1] * len(size)).unbind(1)
        images.mul_(factors).add_(shifts)
        for sample, image in zip(samples, images, strict=True):
            if sample.noise[0]:
                self._noise.add_to(image, *sample.noise)
            for effect in sample.effects:
                image.copy_(effect(image))

        # The targets take a batch for one patch with a further axis.
        targets = self._targets.from_codes(codes.transpose(0, 1))
        batch = {"image": images} | {key: value.transpose(0, 1).contiguous() for key, value in targets.items()}
        drawn = [self._cases[sample.case].drawn for sample in samples]
        return batch if drawn[0] is None else batch | {"drawn": self._sent(np.array(drawn))}

    @cached_property
    def _noise(self) -> Noise:
        return Noise(len(self._plan.normalization) * math.prod(self._plan.patch_voxels), self._device)

    def _boxes(self, cuts: Cuts) -> Iterator[tuple[Tensor, Tensor]]:
        """Each sample's box of the image (channels, *S) and of the codes (1, *S)."""
        channels, sizes = len(self._plan.normalization), [math.prod(each.patch.shape) for each in cuts.samples]
        if cuts.boxes:
            images, codes = (send(joined, self._device) for joined in cuts.boxes)
            pairs = list(zip(images.split([channels * size for size in sizes]), codes.split(sizes), strict=True))
        else:
            cases = ((*self._resident[each.case], each.patch.box) for each in cuts.samples)
            pairs = [(image[:, *box], own_codes[box]) for image, own_codes, box in cases]
        for sample, (image, own_codes) in zip(cuts.samples, pairs, strict=True):
            yield image.reshape(channels, *sample.patch.shape), own_codes.reshape(1, *sample.patch.shape)

    def _grid(self, patch: Patch, matrix: np.ndarray) -> Tensor:
        """Where each voxel of a patch lies in its box. `grid_sample` counts from -1 to 1, with the last axis first."""
        size, box = np.array(self._plan.patch_voxels), np.array(patch.shape)
        steps = matrix * [-1 if axis in patch.mirrored else 1 for axis in range(len(size))]
        first = patch.start + (size - 1) / 2 - steps @ (size - 1) / 2
        rows = np.vstack([2 * first + 1 - box, 2 * steps.T]) / box
        grid, *along = self._sent(rows[:, ::-1].astype(np.float32))
        for side, step in zip(size.tolist(), along, strict=True):
            grid = grid[..., None, :] + torch.arange(side, device=self._device)[:, None] * step
        return grid

    def _sent(self, array: np.ndarray) -> Tensor:
        return send(torch.from_numpy(array), self._device)


def _paste(box: Tensor, patch: Patch, out: Tensor) -> None:
    """Copy the box to its place in a patch of zeros, which may reach beyond the case."""
    spans = []
    for axis, (start, length, side) in enumerate(zip(patch.start, patch.shape, out.shape[1:], strict=True)):
        first = side + start - length if axis in patch.mirrored else -start
        spans.append(slice(first, first + length))
    out[:, *spans] = box.flip([1 + axis for axis in patch.mirrored]) if patch.mirrored else box


def _warped(box: Tensor, grid: Tensor, mode: str) -> Tensor:
    # float32 would round the codes of many overlapping labels.
    dtype = torch.float64 if box.element_size() > 2 else torch.float32
    return F.grid_sample(box[None].to(dtype), grid[None].to(dtype), mode=mode, align_corners=False)[0]


class FinishedPatches(Dataset):
    """The same samples, one at a time and augmented on the host, as any loader takes them. `length` is an epoch's.

    `transforms` then get each sample with its number.
    """

    def __init__(
        self, samples: PatchDataset, length: int, transforms: Callable[..., dict[str, Tensor]] | None = None
    ) -> None:
        self._samples, self._length, self._transforms = samples, length, transforms
        self._augmentation = Augmentation(samples.cases, samples.plan)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, number: int) -> dict[str, Tensor]:
        patch = {key: batch[0] for key, batch in self._augmentation(self._samples.__getitems__([number])).items()}
        return self._transforms(patch, number) if self._transforms else patch
