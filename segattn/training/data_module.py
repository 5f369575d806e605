"""The Lightning data module: from a dataset on disk to loaders of patches."""

import multiprocessing
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from monai.data import DataLoader
from pytorch_lightning import LightningDataModule

from segattn.config import Plan, Settings
from segattn.config_files import ConfigSource, load_settings
from segattn.data.cache import CachedCase
from segattn.data.survey import Survey, survey_dataset
from segattn.errors import InputError
from segattn.inference.model import Model
from segattn.networks.unet import UNet
from segattn.training.budget import plan_run
from segattn.training.samples import PatchDataset, SampleNumbers, pipeline

_EPOCH_STEPS = 250
_VALIDATION_BATCHES = 3
_MAX_WORKERS = 12


class PatchData(LightningDataModule):
    """Loaders over cases that are cached already. An epoch is 250 batches; validation is a few fixed ones."""

    def __init__(
        self, settings: Settings, plan: Plan, training: Sequence[CachedCase], validation: Sequence[CachedCase]
    ) -> None:
        super().__init__()
        self.plan = plan
        self._settings, self._training, self._validation = settings, training, validation

    def train_dataloader(self) -> DataLoader:
        length = _EPOCH_STEPS * self.plan.batch_size
        transform = pipeline(self.plan, self._settings.training, augment=True)
        workers = self._workers()
        return DataLoader(
            PatchDataset(self._training, transform, self._settings.seed, length),
            batch_size=self.plan.batch_size,
            sampler=SampleNumbers(length),
            collate_fn=torch.utils.data.default_collate,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=self._device_type() == "cuda",
        )

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        if not self._validation:
            return []
        transform = pipeline(self.plan, self._settings.training, augment=False)
        patches = PatchDataset(self._validation, transform, 0, _VALIDATION_BATCHES * self.plan.batch_size)
        return DataLoader(patches, batch_size=self.plan.batch_size, collate_fn=torch.utils.data.default_collate)

    def _device_type(self) -> str:
        return self.trainer.strategy.root_device.type if self.trainer else "cpu"

    def _workers(self) -> int:
        """None on a CPU, where they would compete with the network; none either where they need a main guard."""
        if self._settings.training.workers is not None:
            return self._settings.training.workers
        if (
            self._device_type() == "cpu"
            or sys.platform != "linux"
            or multiprocessing.get_all_start_methods()[0] != "fork"
        ):
            return 0
        return min(len(os.sched_getaffinity(0)) - 1, _MAX_WORKERS)


class SegmentationDataModule(PatchData):
    """Checks, plans and caches a dataset as `train` does, and serves its patches to your own `Trainer`.

    Args:
        dataset: A dataset folder or manifest.
        config: A preset's name, a YAML file or a mapping. The optimiser's settings, the budget and the weights'
            seed are yours to give to `SegmentationModule`, the `Trainer` and torch.
        overrides: Settings by dotted key.
        image: Patterns for the images, as for `--image`.
        label: A pattern for the labels, as for `--label`.
        cache: Where preprocessed cases are kept.

    Attributes:
        plan: The plan.
    """

    def __init__(
        self,
        dataset: str | os.PathLike[str],
        *,
        config: ConfigSource = None,
        overrides: Mapping[str, Any] | None = None,
        image: Sequence[str] = (),
        label: str | None = None,
        cache: str | os.PathLike[str] | None = None,
    ) -> None:
        settings = load_settings(config, overrides, image_patterns=image, label_pattern=label)
        survey = survey_dataset(dataset, settings)
        _, self._spec = plan_run(survey)
        entries = list(survey.cached(self._spec.plan, cache))
        super().__init__(settings, self._spec.plan, *split_entries(survey, entries))

    def build_network(self) -> UNet:
        """A new network, as the settings and the plan describe it."""
        return self._spec.build_network()

    def to_model(self, network: UNet) -> Model:
        """A model that predicts whole scans and can be saved, around a network from `build_network`."""
        if repr(network) != repr(self.build_network()) or network.variant != self._spec.network:
            raise InputError(
                "This network is not the one that the settings describe, so a saved model could not rebuild it.",
                "Describe it through `config` or `overrides`, and get it from `build_network`.",
            )
        return Model(self._spec, network, next(network.parameters()).device)


def split_entries(survey: Survey, entries: Sequence[CachedCase]) -> tuple[list[CachedCase], list[CachedCase]]:
    """The training and the validation entries, of those for all the survey's cases."""
    held_out = [case.name in survey.validation for case in survey.cases]
    pairs = list(zip(entries, held_out, strict=True))
    return [entry for entry, held in pairs if not held], [entry for entry, held in pairs if held]
