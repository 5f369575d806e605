"""Planning a run on the device at hand: its speed sizes the plan, and a trial step proves that it works there."""

import json
import math
from dataclasses import dataclass
from typing import Any

import torch

from segattn.config import Plan, Settings
from segattn.config.duration import parse_duration
from segattn.config.settings import gate_names
from segattn.errors import InputError, warn
from segattn.gates import check_gate_options, gate_options
from segattn.inference.model_folder import ModelSpec
from segattn.planning.fingerprint import Fingerprint
from segattn.planning.planner import Capacity, make_plan, network_dim
from segattn.planning.recipe import choose_recipe
from segattn.runtime.devices import MEMORY_ADVICE, choose_device, is_out_of_memory
from segattn.training.speed import Speed, measure_speed, step_seconds, usable_memory
from segattn.training.transfer import PretrainedModel

DEFAULT_TIME = {"cpu": "10m", "mps": "30m", "cuda": "2h"}
# A number of steps stands for the work at which a time would have bought about as many.
_WORK_PER_SQUARED_STEP = 40
_MEMORY_RETRIES = 4


@dataclass(frozen=True)
class Blueprint:
    """The settings with everything resolved, and the model that they describe."""

    settings: Settings
    spec: ModelSpec


def plan_run(
    fingerprint: Fingerprint,
    settings: Settings,
    parent: PretrainedModel | None = None,
    voxels_per_second: float | None = None,
) -> Blueprint:
    """Plan for the device of the settings, which is timed unless its speed is given.

    If "auto" finds one that lacks an operator, the CPU takes over.
    """
    device = choose_device(settings.device)
    try:
        with torch.random.fork_rng(devices=[]):
            return _plan_on(device, fingerprint, settings, parent, voxels_per_second)
    except (NotImplementedError, RuntimeError) as error:
        lacking = isinstance(error, NotImplementedError) or "not supported" in str(error)
        if device.type == "cpu" or not (lacking or is_out_of_memory(error)):
            raise
        if not lacking:
            raise InputError(f"A step does not fit in the memory of the {device.type} device.", MEMORY_ADVICE) from None
        cause = f"The {device.type} device cannot train this network: {str(error).partition('. ')[0]}."
        if settings.device != "auto":
            raise InputError(cause, "Use --device cpu.") from None
        warn(cause, "The CPU is used instead.", severity="note")
        return plan_run(fingerprint, settings.model_copy(update={"device": "cpu"}), parent)


def _plan_on(
    device: torch.device,
    fingerprint: Fingerprint,
    given: Settings,
    parent: PretrainedModel | None,
    known_speed: float | None,
) -> Blueprint:
    settings = parent.inherit_settings(given) if parent else given
    if settings.steps:
        work, reason = float(_WORK_PER_SQUARED_STEP * settings.steps**2), "as set"
    else:
        budget = settings.time or DEFAULT_TIME[device.type]
        dim, recipe = network_dim(fingerprint, settings), settings.training
        speed = Speed(known_speed, recipe) if known_speed else measure_speed(device, dim, recipe)
        work = speed.voxels_per_second * parse_duration(budget)
        reason = "as set" if settings.time else f"the default on {device.type}, since neither --time nor --steps is set"
        reason += f"; a trial network trained on {speed.voxels_per_second:,.0f} voxels a second"
        settings = settings.model_copy(update={"time": budget, "training": speed.training})

    capacity = Capacity(work, usable_memory(device))
    retries = 0 if given.plan.patch_voxels or given.plan.batch_size else _MEMORY_RETRIES
    while True:
        plan = make_plan(fingerprint, settings, capacity)
        plan = parent.adjust(plan, given) if parent else plan
        plan = plan.model_copy(update={"reasons": {"budget": reason, **plan.reasons}})
        blueprint = _resolve(fingerprint, settings, plan, capacity)
        shape = (plan.batch_size, len(plan.normalization), *plan.patch_voxels)
        try:
            network = blueprint.spec.build_network()
            if device.type != "cpu":
                step_seconds(network, shape, device, blueprint.settings.training, 1)
            return blueprint
        except RuntimeError as error:
            if not is_out_of_memory(error) or not retries:
                raise
        warn(f"A step of {math.prod(shape):,} voxels does not fit in memory.", "The plan shrinks.", severity="note")
        retries, capacity = retries - 1, capacity.below(plan)


def _resolve(fingerprint: Fingerprint, settings: Settings, plan: Plan, capacity: Capacity) -> Blueprint:
    settings, plan = choose_recipe(fingerprint, settings, plan, capacity)
    fixed = settings.plan.model_copy(update={name: getattr(plan, name) for name in type(settings.plan).model_fields})
    network = settings.network.model_copy(update={"gate_options": _resolved_gate_options(settings)})
    resolved = settings.model_copy(update={"dim": plan.dim, "labels": plan.labels, "plan": fixed, "network": network})
    return Blueprint(resolved, ModelSpec(gate=settings.gate, network=network, plan=plan, ranges=fingerprint.ranges()))


def _resolved_gate_options(settings: Settings) -> dict[str, dict[str, Any]]:
    """Every option of the gates in use, so that a stored model does not depend on what the defaults become."""
    given = settings.network.gate_options
    for name, options in given.items():
        check_gate_options(name, options)
    used = gate_names(settings.gate, settings.network.block_gate)
    return {name: json.loads(json.dumps(gate_options(name))) | given.get(name, {}) for name in used}
