"""The Lightning data module: loaders of patches from cached cases."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from monai.data import DataLoader
from pytorch_lightning import LightningDataModule

from segattn.config import Plan, Settings
from segattn.data.cache import CachedCase
from segattn.training.samples import PatchDataset, SampleNumbers, pipeline
from segattn.training.workers import delay_signals

_EPOCH_STEPS = 250
_VALIDATION_BATCHES = 3


@dataclass(frozen=True)
class Stream:
    """Which of the run's samples one process draws.

    Attributes:
        workers: The number of loader workers.
        first_step: The step at which a resumed run goes on.
        rank: The number of this process.
        processes: How many processes take turns to draw samples.
    """

    workers: int = 0
    first_step: int = 0
    rank: int = 0
    processes: int = 1


class PatchData(LightningDataModule):
    """Loaders of patches from cached cases. An epoch has 250 batches, and validation uses a few fixed batches."""

    def __init__(
        self,
        settings: Settings,
        plan: Plan,
        training: Sequence[CachedCase],
        validation: Sequence[CachedCase],
        stream: Stream,
    ) -> None:
        super().__init__()
        self.plan = plan
        self._settings, self._stream = settings, stream
        self._training, self._validation = training, validation

    def train_dataloader(self) -> DataLoader:
        batch, stream, recipe = self.plan.batch_size, self._stream, self._settings.training
        transform = pipeline(self.plan, recipe.foreground_fraction, recipe.augmentation or 0)
        first = stream.first_step * batch * stream.processes + stream.rank
        return DataLoader(
            PatchDataset(self._training, transform, self._settings.seed, _EPOCH_STEPS * batch),
            batch_size=batch,
            sampler=SampleNumbers(_EPOCH_STEPS * batch, first, stream.processes),
            collate_fn=torch.utils.data.default_collate,
            num_workers=stream.workers,
            persistent_workers=stream.workers > 0,
            worker_init_fn=delay_signals,
            multiprocessing_context="fork" if stream.workers and sys.platform == "linux" else None,
            pin_memory=self.trainer is not None and self.trainer.strategy.root_device.type == "cuda",
        )

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        if not self._validation:
            return []
        transform = pipeline(self.plan, self._settings.training.foreground_fraction, 0)
        patches = PatchDataset(self._validation, transform, 0, _VALIDATION_BATCHES * self.plan.batch_size)
        return DataLoader(patches, batch_size=self.plan.batch_size, collate_fn=torch.utils.data.default_collate)
