"""A run's data, for a Lightning `Trainer` of the user's own."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from segattn.config.files import ConfigSource, load_settings
from segattn.errors import InputError
from segattn.inference.model import Model
from segattn.networks.unet import UNet
from segattn.runs.dataset import load_dataset
from segattn.runs.device_planning import plan_run
from segattn.runtime.cores import allowed_cores
from segattn.runtime.devices import choose_device
from segattn.training.data_module import PatchData, Stream
from segattn.training.transfer import PretrainedModel
from segattn.training.workers import count_workers

_NOMINAL_STEPS = {"cpu": 2_500, "gpu": 25_000}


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
        survey = load_dataset(dataset, settings)
        self._parent = PretrainedModel.load(settings.init) if settings.init else None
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
