"""The Lightning data module: loaders of patches from cached cases."""

import sys
from collections.abc import Mapping

import torch
from monai.data import DataLoader
from pytorch_lightning import LightningDataModule

from segattn.config import Plan, Settings
from segattn.data.cache import CachedCase
from segattn.data.splits import Fold
from segattn.training.samples import PatchDataset, SampleNumbers, pipeline
from segattn.training.workers import delay_signals

_EPOCH_STEPS = 250
_VALIDATION_BATCHES = 3


class PatchData(LightningDataModule):
    """Loaders of patches from a fold's cached cases. An epoch has 250 batches, and validation a few fixed ones.

    Several `processes` take turns to draw the run's samples, and this one begins with `first_sample`.
    """

    def __init__(
        self,
        settings: Settings,
        plan: Plan,
        entries: Mapping[str, CachedCase],
        fold: Fold,
        workers: int,
        first_sample: int = 0,
        processes: int = 1,
    ) -> None:
        super().__init__()
        self.plan = plan
        self._settings, self._workers = settings, workers
        self._first_sample, self._processes = first_sample, processes
        self._training = [entries[name] for name in fold.training]
        self._validation = [entries[name] for name in fold.validation]

    def train_dataloader(self) -> DataLoader:
        batch, recipe = self.plan.batch_size, self._settings.training
        transform = pipeline(self.plan, recipe.foreground_fraction, recipe.augmentation or 0)
        return DataLoader(
            PatchDataset(self._training, transform, self._settings.seed, _EPOCH_STEPS * batch),
            batch_size=batch,
            sampler=SampleNumbers(_EPOCH_STEPS * batch, self._first_sample, self._processes),
            collate_fn=torch.utils.data.default_collate,
            num_workers=self._workers,
            persistent_workers=self._workers > 0,
            worker_init_fn=delay_signals,
            multiprocessing_context="fork" if self._workers and sys.platform == "linux" else None,
            pin_memory=self.trainer is not None and self.trainer.strategy.root_device.type == "cuda",
        )

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        if not self._validation:
            return []
        transform = pipeline(self.plan, self._settings.training.foreground_fraction, 0)
        patches = PatchDataset(self._validation, transform, 0, _VALIDATION_BATCHES * self.plan.batch_size)
        return DataLoader(patches, batch_size=self.plan.batch_size, collate_fn=torch.utils.data.default_collate)
