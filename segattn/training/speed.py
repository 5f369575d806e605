"""Real training steps on the device, outside any run: to time it, and to see whether a plan works on it at all."""

import time
from dataclasses import dataclass

import torch

from segattn.config.settings import DEFAULT_LOSS, TrainingSettings
from segattn.networks._interface import Network
from segattn.networks.unet import UNet
from segattn.runtime.allocator import keep_freed_memory
from segattn.runtime.devices import autocast, compute_dtype
from segattn.training.loss import supervised_loss
from segattn.training.named_loss import named_loss
from segattn.volumes.targets import Targets

# The shapes of the timed batches, which keep the device busy and take only a second or two in all.
_PROBES = {
    "cpu": {2: (6, 1, 96, 96), 3: (2, 1, 32, 32, 32)},
    "gpu": {2: (12, 1, 256, 256), 3: (2, 1, 96, 96, 96)},
}
_PLAIN_LOSS = {"loss": DEFAULT_LOSS, "loss_options": {}}
_TIMED_STEPS = 3
# Another precision or memory format is chosen only if it is this much faster, since so few steps are noisy.
_CLEAR_GAIN = 1.15


@dataclass(frozen=True)
class Speed:
    """The voxels a second that a network of first width 16 trains on, and the settings that reach it."""

    voxels_per_second: float
    training: TrainingSettings


def measure_speed(device: torch.device, dim: int, settings: TrainingSettings) -> Speed:
    """Time one network and loss whatever the settings name, so that runs which differ in those share a plan."""
    keep_freed_memory()
    shape = _PROBES["cpu" if device.type == "cpu" else "gpu"][dim]

    def timed(candidate: TrainingSettings) -> Speed:
        plain = candidate.model_copy(update=_PLAIN_LOSS)
        seconds = step_seconds(UNet(dim, 1, 2), Targets(2), shape, device, plain, 1 + _TIMED_STEPS)
        return Speed(torch.Size(shape).numel() / min(seconds), candidate)

    changes: list[dict[str, object]] = []
    if compute_dtype(device, settings.precision) != torch.float32:
        changes.append({"precision": "fp32"})
    if settings.channels_last is None and device.type != "cpu":
        changes.append({"channels_last": device.type == "mps"})
    best = timed(settings)
    for change in changes:
        other = timed(best.training.model_copy(update=change))
        best = other if other.voxels_per_second > _CLEAR_GAIN * best.voxels_per_second else best
    return best


def step_seconds(
    network: Network,
    targets: Targets,
    shape: tuple[int, ...],
    device: torch.device,
    settings: TrainingSettings,
    steps: int,
) -> list[float]:
    """The time of each of some forward and backward passes, on noise of this shape."""
    network.to(device).train()._lay_out_for_training(device, settings.channels_last)
    image = torch.randn(shape, device=device)
    label = torch.zeros(len(image), targets.channels if targets.regions else 1, *shape[2:], device=device)
    criterion = named_loss(settings.loss, settings.loss_options)
    seconds = []
    for _ in range(steps):
        started = time.perf_counter()
        with autocast(device, compute_dtype(device, settings.precision)):
            loss = supervised_loss(network.forward_deep(image), label, targets, loss=criterion)
        loss.backward()
        if device.type != "cpu":
            torch.accelerator.synchronize()
        seconds.append(time.perf_counter() - started)
    return seconds


def usable_memory(device: torch.device) -> float:
    """The bytes that a step may use, once room is left for the weights, the optimiser and the allocator's waste."""
    if device.type == "cpu":
        return float("inf")
    total = torch.cuda.mem_get_info()[1] if device.type == "cuda" else torch.mps.recommended_max_memory()
    return max(0.85 * total - 2**30, total / 4)
