"""The Lightning data module: loaders of patches from cached cases."""

import sys
from collections.abc import Mapping
from typing import Any

import torch
from monai.data import DataLoader
from pytorch_lightning import LightningDataModule
from torch.utils.data import default_collate

from segattn.config import Plan, Settings
from segattn.data.cache import CachedCase
from segattn.data.splits import Fold
from segattn.planning.capacity import Capacity
from segattn.runtime.devices import is_out_of_memory
from segattn.training.augmentation import Augmentation, FinishedPatches
from segattn.training.named_transforms import NamedTransforms
from segattn.training.samples import Cuts, PatchDataset, SampleNumbers
from segattn.training.speed import usable_memory
from segattn.training.workers import delay_signals

_EPOCH_STEPS = 250
_VALIDATION_BATCHES = 3


class PatchData(LightningDataModule):
    """Loaders of patches from a fold's cached cases. An epoch has 250 batches, and validation a few fixed ones.

    Several `processes` take turns to draw the run's samples, and this one begins with `first_sample`. On CUDA, the
    loader only copies voxels, and the batch is augmented once it has arrived. Cases that fit there stay there.
    With `training.transforms`, all of it happens in the loader, where such transforms expect to run.
    """

    _augments_on_device = True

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
        batch, recipe, device = self.plan.batch_size, self._settings.training, self._device()
        on_device = self._augments_on_device and device.type == "cuda" and not recipe.transforms
        transforms = NamedTransforms(recipe, self._settings.seed) if recipe.transforms else None
        self._augmentation = Augmentation(self._training, self.plan, device)
        resident = on_device and recipe.workers is None and self._moved_cases(device)
        workers = 0 if resident else self._workers
        choices = recipe.foreground_fraction, recipe.augmentation or 0, self._settings.seed
        samples = PatchDataset(self._training, self.plan, *choices, with_boxes=not resident)
        return DataLoader(
            samples if on_device else FinishedPatches(samples, _EPOCH_STEPS * batch, transforms),
            batch_size=batch,
            sampler=SampleNumbers(_EPOCH_STEPS * batch, self._first_sample, self._processes),
            collate_fn=_as_they_are if on_device else default_collate,
            num_workers=workers,
            persistent_workers=workers > 0,
            worker_init_fn=delay_signals,
            multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
            pin_memory=device.type == "cuda",
        )

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        if not self._validation:
            return []
        samples = PatchDataset(self._validation, self.plan, self._settings.training.foreground_fraction, 0, 0)
        patches = FinishedPatches(samples, _VALIDATION_BATCHES * self.plan.batch_size)
        return DataLoader(patches, batch_size=self.plan.batch_size, collate_fn=default_collate)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        if isinstance(batch, Cuts):
            return self._augmentation(batch)
        return super().transfer_batch_to_device(batch, device, dataloader_idx)

    def teardown(self, stage: str) -> None:
        """Free the device for the prediction of the validation cases."""
        self._augmentation = Augmentation(self._training, self.plan)

    def _device(self) -> torch.device:
        return self.trainer.strategy.root_device if self.trainer else torch.device("cpu")

    def _moved_cases(self, device: torch.device) -> bool:
        """Copy the training cases to the device, if they fit beside a step."""
        size = sum(case.load(part).nbytes for case in self._training for part in ("image", "codes"))
        free = torch.cuda.mem_get_info(device)[0]
        if size > min(free / 2, Capacity(0, usable_memory(device)).room_for_cases(self.plan)):
            return False
        try:
            self._augmentation.keep_cases()
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            return False
        return True


def _as_they_are(cuts: Cuts) -> Cuts:
    return cuts
