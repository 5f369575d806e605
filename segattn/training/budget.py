"""What a budget buys on a device, and how a run keeps to it."""

import json
import time
from dataclasses import dataclass
from typing import Any

import torch

from segattn.config import Settings, gate_names, parse_duration
from segattn.data.planning import make_plan
from segattn.data.survey import Survey
from segattn.devices import choose_device, compute_dtype
from segattn.gates import check_gate_options, gate_options
from segattn.model_folder import ModelSpec

_DEFAULT_TIME = {"cpu": "10m", "mps": "30m", "cuda": "2h"}
# Voxels a second that a network of first width 16 trains on. The CPU figures are from two cores; those for GPUs
# are guesses. They size the network and the patch, and play no part in keeping to the time.
_NOMINAL_SPEED = {"cpu": 2.2e5, "mps": 1e6, "cuda": 1e7}
_HALF_PRECISION_GAIN = 2.4

# A forward pass costs at most this share of a training step on as many voxels.
_FORWARD_SHARE = 0.45
_MAX_VALIDATION_SHARE = 0.25
_SLACK_SHARE, _ENOUGH_SLACK_SECONDS = 0.035, 30
CLOSING_SECONDS = 3.5


def plan_run(survey: Survey) -> tuple[Settings, ModelSpec]:
    """The settings with everything resolved, and the model that they describe."""
    settings = survey.settings
    device = choose_device(settings.device)
    if settings.steps:
        budget, reason = None, "as set; sizes are those of the device's default time"
    else:
        budget = settings.time or _DEFAULT_TIME[device.type]
        reason = "as set" if settings.time else f"the default on {device.type}, since neither --time nor --steps is set"
    # Under --steps, the plan does not depend on which processor this is.
    half = settings.steps or compute_dtype(device, settings.training.precision) != torch.float32
    speed = _NOMINAL_SPEED[device.type] * (_HALF_PRECISION_GAIN if half else 1)
    plan = make_plan(survey.fingerprint, settings, speed * parse_duration(budget or _DEFAULT_TIME[device.type]))
    plan = plan.model_copy(update={"reasons": {"budget": reason, **plan.reasons}})
    fixed = settings.plan.model_copy(update={name: getattr(plan, name) for name in type(settings.plan).model_fields})
    network = settings.network.model_copy(update={"gate_options": _resolved_gate_options(settings)})
    settings = settings.model_copy(update={"network": network})
    resolved = settings.model_copy(update={"time": budget, "dim": plan.dim, "labels": plan.labels, "plan": fixed})
    spec = ModelSpec(gate=settings.gate, network=settings.network, plan=plan, ranges=survey.fingerprint.ranges())
    return resolved, spec


def _resolved_gate_options(settings: Settings) -> dict[str, dict[str, Any]]:
    """Every option of the gates in use, so that a stored model does not depend on what the defaults become."""
    given = settings.network.gate_options
    for name, options in given.items():
        check_gate_options(name, options)
    used = gate_names(settings.gate, settings.network.block_gate)
    return {name: json.loads(json.dumps(gate_options(name))) | given.get(name, {}) for name in used}


@dataclass
class StepBudget:
    steps: int

    def progress(self, step: int) -> float:
        return step / self.steps


@dataclass
class TimeBudget:
    """Ends training early enough for validation and the report to finish inside the run's time.

    Attributes:
        started: When the run began, on the monotonic clock.
        seconds: The time for the whole run.
        validation_steps: The voxels that validation passes through the network, in training steps' worth.
        validation_seconds: The rest of validation's cost: reading, resampling and scoring.
    """

    started: float
    seconds: float
    validation_steps: float
    validation_seconds: float
    _first_step: float | None = None
    _progress: float = 0.0

    def progress(self, step: int) -> float:
        """The share of the training time that is spent, once `step` steps are done. It never goes back."""
        now = time.monotonic()
        if self._first_step is None:
            self._first_step = now
        if not step:
            return 0.0
        spent = now - self._first_step
        validation = self.validation_seconds + _FORWARD_SHARE * self.validation_steps * spent / step
        validation = min(validation, _MAX_VALIDATION_SHARE * self.seconds)
        slack = min(_SLACK_SHARE * self.seconds, max(_ENOUGH_SLACK_SECONDS, validation / 2))
        left = self.started + self.seconds - self._first_step
        allowed = max(left - validation - slack - CLOSING_SECONDS, left / 4, 1e-3)
        self._progress = max(self._progress, min(1.0, spent / allowed))
        return self._progress
