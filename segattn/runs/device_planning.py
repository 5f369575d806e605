"""Planning a run on the device at hand: its speed sizes the plan, and trials prove that the plan works there."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from segattn.config import Plan, Settings
from segattn.config.duration import parse_duration
from segattn.config.plan import label_settings
from segattn.config.settings import DEFAULT_LOSS, PlanSettings
from segattn.errors import InputError, warn, without_warnings
from segattn.inference.model import Model
from segattn.inference.model_folder import ModelSpec
from segattn.inference.scale import at_training_scale
from segattn.networks.architectures import NETWORKS
from segattn.networks.sites import gate_sites
from segattn.planning.capacity import CASES_SHARE, Capacity
from segattn.planning.dimension import network_dim
from segattn.planning.fingerprint import Fingerprint
from segattn.planning.planner import make_plan
from segattn.planning.recipe import choose_recipe
from segattn.planning.typical import typical_of
from segattn.runs.dataset import CheckedDataset
from segattn.runs.plugins import suited_to_architecture, with_all_options
from segattn.runtime.cores import allowed_cores
from segattn.runtime.devices import MEMORY_ADVICE, choose_device, is_out_of_memory
from segattn.training.named_transforms import NamedTransforms
from segattn.training.speed import Speed, measure_speed, step_seconds, usable_memory
from segattn.training.transfer import PretrainedModel
from segattn.training.workers import cached_voxel_bytes, loader_speed
from segattn.volumes.geometry import Volume

DEFAULT_TIME = {"cpu": "10m", "mps": "30m", "cuda": "2h"}
# A budget in steps is planned like the time that would have bought about as many steps.
_WORK_PER_SQUARED_STEP = 40
_MEMORY_RETRIES = 4
_SAMPLED_CASES = 15
# A patch of this many times the voxels comes with about ten times the budget.
_LARGER_PATCH = 2.5
# A spacing this many times the scans' own, or as much finer, may be in other units.
_SUSPECT_FACTOR = 10
_FEWEST_VOXELS = 8


def model_spec(resolved: Settings, plan: Plan, fingerprint: Fingerprint) -> ModelSpec:
    return ModelSpec(
        gate=resolved.gate,
        network=resolved.network,
        plan=plan,
        ranges=fingerprint.ranges(),
        colours=resolved.colours,
        codes=resolved.codes,
        typical=typical_of(fingerprint),
    )


def in_units_of(dataset: CheckedDataset, pretrained: PretrainedModel) -> PretrainedModel:
    """The model to start from, with its spacing converted if only one of it and the dataset counts pixels."""
    spec = pretrained.spec
    if dataset.fingerprint.calibrated == spec.plan.calibrated or (spec.plan.calibrated is None and not dataset.sizes):
        return pretrained
    factors = []
    for case in dataset.cases[:: math.ceil(len(dataset.cases) / _SAMPLED_CASES)]:
        scan, _ = dataset.read(case)
        with without_warnings():
            factors.append(scan.canonical().grid.spacing_mm / at_training_scale(scan, spec).canonical().grid.spacing_mm)
    spacing = [float(f"{step:.6g}") for step in np.median(factors, axis=0) * spec.plan.spacing_mm]
    return replace(
        pretrained, spec=spec.model_copy(update={"plan": spec.plan.model_copy(update={"spacing_mm": spacing})})
    )


def plan_for_device(
    fingerprint: Fingerprint,
    request: Settings,
    pretrained: PretrainedModel | None = None,
    voxels_per_second: float | None = None,
) -> tuple[Settings, Plan]:
    """The resolved settings and the plan. The device is timed unless its speed is given.

    If "auto" finds a device that lacks an operator, the CPU takes over.
    """
    device = choose_device(request.device)
    if request.plan.spacing_mm:
        _warn_of_other_units(fingerprint, request.plan.spacing_mm)
    try:
        with torch.random.fork_rng(devices=[]):
            return _plan_on(device, fingerprint, request, pretrained, voxels_per_second)
    except (NotImplementedError, RuntimeError) as error:
        lacks_operator = isinstance(error, NotImplementedError) or "not supported" in str(error)
        if device.type == "cpu" or not (lacks_operator or is_out_of_memory(error)):
            raise
        if not lacks_operator:
            raise InputError(f"A step does not fit in the memory of the {device.type} device.", MEMORY_ADVICE) from None
        cause = f"The {device.type} device cannot train this network: {str(error).partition('. ')[0]}."
        if request.device != "auto":
            raise InputError(cause, "Use --device cpu.") from None
        warn(cause, "The CPU is used instead.", severity="note")
        return plan_for_device(fingerprint, request.model_copy(update={"device": "cpu"}), pretrained)


def fed_speed(device: torch.device, dim: int, fingerprint: Fingerprint, settings: Settings) -> Speed:
    """The device's measured speed, or the loader's if the device would have to wait for it."""
    speed = measure_speed(device, dim, settings.training)
    channels = fingerprint.intensity_ranges.shape[1]
    dataset_bytes = fingerprint.shapes.prod(axis=1).sum() * cached_voxel_bytes(channels)
    stays_on_device = settings.training.workers is None and dataset_bytes <= CASES_SHARE * usable_memory(device)
    if device.type != "cuda" or stays_on_device:
        return speed
    delivered = loader_speed(settings.training.workers, channels, allowed_cores() // (settings.devices or 1))
    return replace(speed, voxels_per_second=min(speed.voxels_per_second, delivered))


def try_prediction(spec: ModelSpec, device: str) -> None:
    """Predict one voxel with its maps, so that a faulty gate fails now and not after the training."""
    scan = Volume(np.ones((len(spec.plan.normalization), 1, 1, 1)), np.eye(4))
    with torch.random.fork_rng(devices=[]), without_warnings():
        model = Model(spec, spec.build_network(), choose_device(device))
        model.predict(scan, attention=bool(gate_sites(model.network)))


def try_transforms(settings: Settings, plan: Plan) -> None:
    """Transform one patch of noise, so that a faulty transform fails now and not after the caching."""
    if settings.training.transforms:
        targets, generator = plan.label_map.targets, torch.Generator().manual_seed(0)
        image = torch.randn(len(plan.normalization), *plan.patch_voxels, generator=generator)
        label = (image[:1] > 0).repeat_interleave(targets.channels if targets.regions else 1, 0)
        NamedTransforms(settings.training, settings.seed)({"image": image, "label": label.byte()}, 0)


def _warn_of_other_units(fingerprint: Fingerprint, spacing_mm: Sequence[float]) -> None:
    """A spacing that is taken over from another run may count pixels where these scans have a size, or the reverse."""
    before = np.median(fingerprint.shapes, axis=0)
    growth = np.median(fingerprint.spacings_mm, axis=0) / spacing_mm
    vanishes = (growth <= 1 / _SUSPECT_FACTOR) & (before * growth < _FEWEST_VOXELS)
    if ((growth >= _SUSPECT_FACTOR) | vanishes)[before > 1].any():
        shapes = before, np.maximum(before * growth, 1)
        old, new = (" × ".join(f"{size:,.0f}" for size in shape[before > 1]) for shape in shapes)
        cause = f"`plan.spacing_mm` takes a typical scan from {old} voxels to {new}, so it may be in other units."
        warn(cause, "If it comes from a run that read other sizes, take it out of the config.")


def _plan_on(
    device: torch.device,
    fingerprint: Fingerprint,
    request: Settings,
    pretrained: PretrainedModel | None,
    known_speed: float | None,
) -> tuple[Settings, Plan]:
    settings = suited_to_architecture(pretrained.inherit_settings(request) if pretrained else request)
    settings, work, reason = _budget(device, fingerprint, settings, known_speed)
    capacity = Capacity(work, usable_memory(device))
    if pretrained:
        _mention_larger_network(fingerprint, pretrained.spec.plan, capacity)
    retries = 0 if request.plan.patch_voxels or request.plan.batch_size else _MEMORY_RETRIES
    while True:
        plan = make_plan(fingerprint, settings, capacity)
        plan = pretrained.adjust(plan, request) if pretrained else plan
        plan = plan.model_copy(update={"reasons": {"budget": reason, **plan.reasons}})
        resolved, plan = _resolve(fingerprint, settings, plan, capacity)
        shape = (plan.batch_size, len(plan.normalization), *plan.patch_voxels)
        try:
            if device.type != "cpu" or _has_plugins(resolved):
                network = model_spec(resolved, plan, fingerprint).build_network()
                step_seconds(network, plan.label_map.targets, shape, device, resolved.training, 1)
            return resolved, plan
        except RuntimeError as error:
            if not is_out_of_memory(error) or not retries:
                raise
        warn(f"A step of {math.prod(shape):,} voxels does not fit in memory.", "The plan shrinks.", severity="note")
        retries -= 1
        capacity = capacity.below(plan)


def _has_plugins(settings: Settings) -> bool:
    """Such a step is tried on a CPU too, so that it fails now and not after the caching."""
    return settings.network.architecture != "unet" or settings.training.loss != DEFAULT_LOSS


def _mention_larger_network(fingerprint: Fingerprint, inherited: Plan, capacity: Capacity) -> None:
    with without_warnings():
        own = make_plan(fingerprint, Settings(dim=inherited.dim), capacity)
    larger_patch = math.prod(own.patch_voxels) >= _LARGER_PATCH * math.prod(inherited.patch_voxels)
    if own.widths[0] > inherited.widths[0] or larger_patch:
        cause = (
            f"This budget affords widths of {own.widths} on patches of {own.patch_voxels}, and the model to start "
            f"from has {inherited.widths} on {inherited.patch_voxels}."
        )
        warn(cause, "A run without --init may end better, unless the new cases are few.", severity="note")


def _budget(
    device: torch.device, fingerprint: Fingerprint, settings: Settings, known_speed: float | None
) -> tuple[Settings, float, str]:
    """The settings with their budget and fastest precision, the voxels that this budget trains on, and the reason."""
    if settings.steps:
        return settings, float(_WORK_PER_SQUARED_STEP * settings.steps**2), "as set"
    time = settings.time or DEFAULT_TIME[device.type]
    dim = network_dim(fingerprint, settings)
    speed = Speed(known_speed, settings.training) if known_speed else fed_speed(device, dim, fingerprint, settings)
    reason = "as set" if settings.time else f"the default on {device.type}, since neither --time nor --steps is set"
    reason += f"; a trial network gets through {speed.voxels_per_second:,.0f} voxels a second"
    timed = settings.model_copy(update={"time": time, "training": speed.training})
    return timed, speed.voxels_per_second * parse_duration(time), reason


def _resolve(fingerprint: Fingerprint, settings: Settings, plan: Plan, capacity: Capacity) -> tuple[Settings, Plan]:
    """Choose the recipe, and write every choice into the settings, so that they alone repeat the run."""
    settings, plan = choose_recipe(fingerprint, settings, plan, capacity)
    fixed = settings.plan.model_copy(update={name: getattr(plan, name) for name in PlanSettings.model_fields})
    if NETWORKS.asks_for(settings.network.architecture, "patch_voxels"):
        plan = plan.model_copy(update={"fixed_window": True})
    chosen = {"dim": plan.dim, "plan": fixed}
    return with_all_options(settings).model_copy(update=chosen | label_settings(plan)), plan
