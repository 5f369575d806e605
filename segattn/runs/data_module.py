"""A run's data, for a Lightning `Trainer` of the user's own."""

from collections.abc import Sequence

import torch

from segattn.config.files import ConfigSource, Overrides, load_settings
from segattn.errors import AnyPath, InputError, without_warnings
from segattn.inference.model import Model
from segattn.networks._interface import Network
from segattn.planning.dimension import scan_dim
from segattn.runs.dataset import load_dataset
from segattn.runs.description import prepare
from segattn.runs.device_planning import model_spec
from segattn.runtime.cores import allowed_cores
from segattn.runtime.devices import choose_device
from segattn.training.data_module import PatchData
from segattn.training.transfer import PretrainedModel
from segattn.training.workers import count_workers
from segattn.volumes.sizes import SizeOption

_NOMINAL_STEPS = {"cpu": 2_500, "gpu": 25_000}


class SegmentationDataModule(PatchData):
    """Checks, plans and caches a dataset as `train` does, and serves its patches to your own `Trainer`.

    Volumes give 3D patches unless you set `dim`.

    Args:
        dataset: A dataset folder or manifest.
        config: A preset's name, a YAML file or a mapping. The optimiser's settings, the loss, the budget and the
            weights' seed are yours to give to `SegmentationModule`, the `Trainer` and torch.
        overrides: Settings by dotted key.
        image: Patterns for the images, as for `--image`.
        label: A pattern for the labels, as for `--label`.
        spacing_mm: The size of the voxels, as for `--spacing-mm`.
        cache: Where preprocessed cases are kept.

    Attributes:
        plan: The plan.

    Raises:
        InputError: The dataset has errors, or a setting is invalid.

    Example:
        >>> data = segattn.SegmentationDataModule("my_data", config={"gate": "se"}, overrides={"plan.batch_size": 2})
        >>> batch = next(iter(data.train_dataloader()))
        >>> list(batch["image"].shape) == [2, 1, *data.plan.patch_voxels]
        True
        >>> module = segattn.SegmentationModule(data.build_network())
    """

    # Users also take batches straight from its loaders, so those must be finished.
    _augments_on_device = False

    def __init__(
        self,
        dataset: AnyPath,
        *,
        config: ConfigSource = None,
        overrides: Overrides = None,
        image: Sequence[str] = (),
        label: str | None = None,
        spacing_mm: SizeOption = None,
        cache: AnyPath | None = None,
    ) -> None:
        request = load_settings(config, overrides, image, label, spacing_mm=spacing_mm)
        if not request.time and not request.steps:
            # A time would not do: by the clock, each process of a Trainer might plan another network.
            steps = _NOMINAL_STEPS["cpu" if choose_device(request.device).type == "cpu" else "gpu"]
            request = request.model_copy(update={"steps": steps})
        checked = load_dataset(dataset, request)
        if not request.init:
            # The user's own network has its dimension already, so the planner does not choose.
            request = request.model_copy(update={"dim": scan_dim(checked.fingerprint, request)})
        run = prepare(checked, request)
        if len(run.folds) > 1:
            raise InputError("A data module serves one fold.", "Set `fold` too.")
        fold = run.split.folds[run.folds[0] or 0]
        self._spec = model_spec(run.resolved, run.plan, run.dataset.fingerprint)
        # `prepare` has opened this model once already, with its warnings and its draws from the caller's random state.
        with without_warnings(), torch.random.fork_rng(devices=[]):
            self._pretrained = PretrainedModel.load(request.init) if request.init else None
        entries = dict(run.dataset.cached(run.plan, cache))
        device = choose_device(run.resolved.device)
        workers = count_workers(run.resolved.training.workers, run.plan, device.type, allowed_cores())
        super().__init__(run.resolved, run.plan, entries, fold, workers)

    def build_network(self) -> Network:
        """A new network, as the settings and the plan describe it. With `init`, it has that model's weights."""
        network = self._spec.build_network()
        if self._pretrained:
            self._pretrained.transfer(network, self.plan)
        return network

    def to_model(self, network: Network) -> Model:
        """A model that predicts whole scans and can be saved, around a network from `build_network`."""
        ours = self.build_network()
        if repr(network) != repr(ours) or getattr(network, "variant", None) != getattr(ours, "variant", None):
            raise InputError(
                "This network is not the one that the settings describe, so a saved model could not rebuild it.",
                "Describe it through `config` or `overrides`, and get it from `build_network`.",
            )
        return Model(self._spec, network, next(network.parameters()).device)
