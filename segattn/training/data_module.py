"""The Lightning data module: from a dataset on disk to loaders of patches."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from monai.data import DataLoader
from pytorch_lightning import LightningDataModule

from segattn.config import Plan, Settings
from segattn.config_files import ConfigSource, load_settings
from segattn.cores import allowed_cores
from segattn.data.cache import CachedCase
from segattn.data.survey import survey_dataset
from segattn.devices import choose_device
from segattn.errors import InputError
from segattn.inference.model import Model
from segattn.networks.unet import UNet
from segattn.training.planner import plan_run
from segattn.training.samples import PatchDataset, SampleNumbers, pipeline
from segattn.training.transfer import Parent
from segattn.training.workers import count_workers, outlast_signals

_EPOCH_STEPS = 250
_VALIDATION_BATCHES = 3
_NOMINAL_STEPS = {"cpu": 2_500, "gpu": 25_000}


@dataclass(frozen=True)
class Stream:
    """The part of the run's samples that one process draws, and the workers that it draws them with."""

    workers: int = 0
    first_step: int = 0
    rank: int = 0
    processes: int = 1


class PatchData(LightningDataModule):
    """Loaders over cases that are cached already. An epoch is 250 batches; validation is a few fixed ones."""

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
        self._settings, self._training, self._validation, self._stream = settings, training, validation, stream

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
            worker_init_fn=outlast_signals,
            multiprocessing_context="fork" if stream.workers and sys.platform == "linux" else None,
            pin_memory=self.trainer is not None and self.trainer.strategy.root_device.type == "cuda",
        )

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        if not self._validation:
            return []
        transform = pipeline(self.plan, self._settings.training.foreground_fraction, 0)
        patches = PatchDataset(self._validation, transform, 0, _VALIDATION_BATCHES * self.plan.batch_size)
        return DataLoader(patches, batch_size=self.plan.batch_size, collate_fn=torch.utils.data.default_collate)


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
        if not settings.time and not settings.steps:
            # Not by the clock, by which each process of a Trainer might plan another network.
            steps = _NOMINAL_STEPS["cpu" if choose_device(settings.device).type == "cpu" else "gpu"]
            settings = settings.model_copy(update={"steps": steps})
        survey = survey_dataset(dataset, settings)
        self._parent = Parent.load(settings.init) if settings.init else None
        folds = survey.split(settings, self._parent.seen if self._parent else ())
        if len(folds) > 1 and settings.fold is None:
            raise InputError("A data module serves one fold.", "Set `fold` too.")
        fold = folds[settings.fold if isinstance(settings.fold, int) else 0]
        blueprint = plan_run(survey.fingerprint, settings, self._parent)
        self._spec, plan = blueprint.spec, blueprint.spec.plan
        entries = dict(survey.cached(plan, cache))
        device = choose_device(blueprint.settings.device)
        super().__init__(
            blueprint.settings,
            plan,
            [entries[name] for name in fold.training],
            [entries[name] for name in fold.validation],
            Stream(count_workers(settings.training.workers, plan, device.type, allowed_cores())),
        )

    def build_network(self) -> UNet:
        """A new network, as the settings and the plan describe it. With `init`, it has that model's weights."""
        network = self._spec.build_network()
        if self._parent:
            self._parent.transfer(network, self.plan)
        return network

    def to_model(self, network: UNet) -> Model:
        """A model that predicts whole scans and can be saved, around a network from `build_network`."""
        if repr(network) != repr(self.build_network()) or network.variant != self._spec.network:
            raise InputError(
                "This network is not the one that the settings describe, so a saved model could not rebuild it.",
                "Describe it through `config` or `overrides`, and get it from `build_network`.",
            )
        return Model(self._spec, network, next(network.parameters()).device)
