"""An endless, seeded stream of samples. A loader draws them and copies their voxels; `augmentation` does the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, Sampler, get_worker_info

from segattn.config import Plan
from segattn.data.cache import CachedCase
from segattn.training.intensities import Effect, draw_effects, draw_noise
from segattn.training.patches import Patch, RandPatch

# Opening a case's files costs more than cutting a small patch, so this much of a dataset stays in memory.
_KEPT_BYTES = 128 << 20


class Sample(NamedTuple):
    """All that is random about a sample. `levels` (2, channels) has the factor and the shift of its intensities."""

    case: int
    patch: Patch
    levels: np.ndarray
    noise: tuple[float, int]
    effects: list[Effect]


@dataclass
class Cuts:
    """The samples of a batch, with the boxes of their images and their codes, each kind end to end in one tensor.

    There are no boxes where the cases lie on the device already.
    """

    samples: list[Sample]
    boxes: list[Tensor]

    def pin_memory(self) -> "Cuts":
        return replace(self, boxes=[each.pin_memory() for each in self.boxes])


class PatchDataset(Dataset):
    """Sample n is the same wherever and whenever it is asked for, since it is seeded by n and the run's seed.

    Args:
        cases: What the patches are cut from.
        plan: The plan.
        foreground_fraction: The share of patches that are placed on a label.
        strength: 0 is no augmentation, and 2 has the ranges and the kinds of nnU-Net's.
        seed: The run's seed.
        with_boxes: Whether the voxels are copied too.
    """

    def __init__(
        self,
        cases: Sequence[CachedCase],
        plan: Plan,
        foreground_fraction: float,
        strength: float,
        seed: int,
        *,
        with_boxes: bool = True,
    ) -> None:
        self.cases, self.plan, self._strength, self._seed = cases, plan, strength, seed
        self._with_boxes = with_boxes
        self._state = np.random.RandomState()
        self._patch = RandPatch(plan, foreground_fraction, strength)
        self._kept: dict[int, list[np.ndarray]] = {}
        self._free_bytes = _KEPT_BYTES

    def __getitems__(self, numbers: Sequence[int]) -> Cuts:
        """A loader asks for a whole batch at once."""
        drawn = [self._draw(number) for number in numbers]
        boxes = zip(*(boxes for _, boxes in drawn), strict=True) if self._with_boxes else ()
        return Cuts([sample for sample, _ in drawn], [_end_to_end(kind) for kind in boxes])

    def _draw(self, number: int) -> tuple[Sample, list[np.ndarray]]:
        """A sample, and views of its boxes in the image and in the codes."""
        state, plan = self._state, self.plan
        state.seed([self._seed, number])
        # MONAI's loader gives each of its transforms a state of its own, which this replaces.
        self._patch.set_random_state(state=state)
        case = state.randint(len(self.cases))
        image, codes, centres = self._open(case)
        patch = self._patch(codes.shape, centres)
        levels = state.uniform(-0.1, 0.1, (2, len(image))) * self._strength + [[1], [0]]
        sample = Sample(
            case, patch, levels, draw_noise(state, self._strength), draw_effects(state, self._strength, plan.dim)
        )
        return sample, [image[:, *patch.box], codes[patch.box]]

    def _open(self, case: int) -> list[np.ndarray]:
        if case in self._kept:
            return self._kept[case]
        arrays = [np.asarray(self.cases[case].load(part)) for part in ("image", "codes", "centres")]
        if not self._with_boxes:
            # Only their shapes are needed.
            arrays[:2] = (np.broadcast_to(0, array.shape) for array in arrays[:2])
            self._kept[case] = [*arrays[:2], arrays[2].copy()]
        elif (size := sum(array.nbytes for array in arrays)) <= self._free_bytes:
            self._kept[case] = [array.copy("K") for array in arrays]
            self._free_bytes -= size
        return arrays


def as_torch_type(dtype: np.dtype) -> torch.dtype:
    """torch can do little with unsigned types wider than a byte, and no code needs their highest bit."""
    signed = np.dtype(f"i{dtype.itemsize}") if dtype.kind == "u" and dtype.itemsize > 1 else dtype
    return torch.from_numpy(np.empty(0, signed)).dtype


def _end_to_end(boxes: Sequence[np.ndarray]) -> Tensor:
    """A worker writes straight into shared memory, to which the loader would otherwise copy it all again."""
    dtype, count = as_torch_type(boxes[0].dtype), sum(box.size for box in boxes)
    if get_worker_info():
        joined = torch.empty(0, dtype=dtype).set_(torch.UntypedStorage._new_shared(count * dtype.itemsize))
    else:
        joined = torch.empty(count, dtype=dtype)
    for box, part in zip(boxes, joined.split([box.size for box in boxes]), strict=True):
        part.numpy().reshape(box.shape)[...] = box
    return joined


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
