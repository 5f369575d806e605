"""Setting a trained network up for prediction, and knowing beforehand how much of the run's time that needs."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

import torch

from segattn.data.cache import CachedCase
from segattn.inference.model_folder import ModelSpec
from segattn.inference.tiling import Windows, tile
from segattn.networks._interface import Network
from segattn.runs.calibration import input_ranges, voxels_per_second
from segattn.runs.description import RunDescription
from segattn.runs.window_trial import WindowTrial, safe_windows

# The time that it takes to measure the ranges for int8, and to look for plain background.
_FIXED_SECONDS = 1
# What the trial of windows may cost, with a budget in time and with one in steps. The two come to about the same.
_TRIAL_SHARE_OF_TIME, _TRIAL_PER_TRAINED_VOXEL = 0.05, 0.5


@dataclass
class Tuning:
    """Finds the windows and the ranges for int8 that a fold's model records."""

    run: RunDescription
    spec: ModelSpec
    network: Network
    device: torch.device
    training: Sequence[CachedCase]
    validation: Sequence[CachedCase]

    @property
    def seconds(self) -> float:
        """About how long `tuned` takes."""
        return _FIXED_SECONDS + (self._trial.work / self._rate if self._chooses_windows else 0)

    @property
    def validation_seconds(self) -> float:
        """About how long the network then takes over the validation cases."""
        windows = safe_windows(self.network) if self._chooses_windows else Windows()
        return sum(tile(case.load("codes").shape, self.run.plan, windows).work for case in self.validation) / self._rate

    def tuned(self, deadline: float) -> tuple[ModelSpec, str]:
        """The model's description once the network is trained, and a sentence on its windows."""
        ranges = input_ranges(self.network, self.run.plan, self.training, self.device)
        kept = Windows(), "as in nnU-Net" if self.run.plan.nnunet else "as set"
        windows, reason = self._trial.choose(self.network, deadline) if self._chooses_windows else kept
        return self.spec.model_copy(update={"windows": windows, "input_ranges": ranges}), f"{windows} ({reason})"

    @property
    def _chooses_windows(self) -> bool:
        """A model that comes from nnU-Net keeps its windows, so that it differs from its parent only by training."""
        return self.run.resolved.training.windows == "auto" and not self.run.plan.nnunet

    @cached_property
    def _rate(self) -> float:
        return voxels_per_second(self.spec, deepcopy(self.network).to(self.device))

    @cached_property
    def _trial(self) -> WindowTrial:
        """With a budget in steps no clock has a say, so that the same run gives the same model."""
        plan, steps = self.run.plan, self.run.resolved.steps
        if steps:
            most_work = _TRIAL_PER_TRAINED_VOXEL * steps * plan.batch_size * math.prod(plan.patch_voxels)
        else:
            most_work = _TRIAL_SHARE_OF_TIME * self.run.seconds * self._rate
        return WindowTrial(self.spec, self.training, self.validation, most_work)
