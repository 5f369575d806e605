"""The transforms that the settings name, applied to a finished patch so that every sample stays repeatable."""

import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from monai.transforms import Randomizable
from torch import Tensor

from segattn.config.settings import TrainingSettings
from segattn.errors import InputError
from segattn.training.transforms import TRANSFORMS

# Ignored voxels have this label, so that they move with it.
_IGNORED = -1


class NamedTransforms:
    """Takes a patch's "image", "label" and, where they apply, "valid" and "drawn". It returns the same."""

    def __init__(self, settings: TrainingSettings, seed: int) -> None:
        self._names, self._seed = settings.transforms, seed
        self._plugins = [TRANSFORMS.get(name) for name in self._names]
        self._steps = [TRANSFORMS.bound(name, settings.transform_options.get(name, {})) for name in self._names]

    def __call__(self, patch: Mapping[str, Tensor], number: int) -> dict[str, Tensor]:
        label = patch["label"].float()
        sample = {
            "image": patch["image"],
            "label": label.where(patch["valid"], _IGNORED) if "valid" in patch else label,
        }
        with self._seeded(number):
            for name, step in zip(self._names, self._steps, strict=True):
                sample = _checked(name, step, sample)
        changed = {"image": sample["image"], "label": sample["label"].clamp(min=0).to(patch["label"].dtype)}
        if "valid" in patch:
            changed["valid"] = sample["label"][:1] != _IGNORED
        return dict(patch) | changed

    @contextmanager
    def _seeded(self, number: int) -> Iterator[None]:
        """Seed every source of randomness that a transform may draw on, and leave the caller's as they were."""
        seeds = iter(np.random.SeedSequence([self._seed, number]).generate_state(4 + len(self._plugins)).tolist())
        before = random.getstate(), np.random.get_state(), Randomizable.R
        try:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(next(seeds))
                random.seed(next(seeds))
                np.random.seed(next(seeds))
                Randomizable.R = np.random.RandomState(next(seeds))
                for plugin, seed in zip(self._plugins, seeds, strict=True):
                    if isinstance(plugin, Randomizable):
                        plugin.set_random_state(seed)
                yield
        finally:
            random.setstate(before[0])
            np.random.set_state(before[1])
            Randomizable.R = before[2]


def _checked(name: str, step: Any, sample: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The result of one transform as plain tensors, unless it is no longer a sample like the one that went in."""
    allowed = torch.cat([sample["label"].unique(), torch.zeros(1)])
    returned = step(dict(sample))
    if not isinstance(returned, Mapping) or not sample.keys() <= returned.keys():
        remedy = "Return a dictionary with 'image' and 'label'."
        raise InputError(f"The transform {name!r} returns a {type(returned).__name__} that is no sample.", remedy)
    result = {key: _as_tensor(returned[key]) for key in sample}
    for key, value in result.items():
        if value.shape != sample[key].shape:
            cause = f"The transform {name!r} turns the {key} from {tuple(sample[key].shape)} to {tuple(value.shape)}."
            raise InputError(cause, "Keep the shape of the patch. plan.patch_voxels sets it.")
    if not torch.isin(result["label"], allowed).all():
        cause = f"The transform {name!r} gives the label values that it did not have, as interpolation does."
        raise InputError(cause, "Resample the label by nearest neighbour, as with mode=['bilinear', 'nearest'].")
    return result


def _as_tensor(value: Tensor | np.ndarray) -> Tensor:
    return (value if isinstance(value, Tensor) else torch.from_numpy(value.copy())).as_subclass(Tensor).float()
