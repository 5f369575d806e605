"""Running Lightning for segattn's own training, quietly, and saying in plain words what went wrong."""

import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from segattn.config import Settings
from segattn.errors import TrainingError
from segattn.networks._interface import Network
from segattn.runtime.devices import MEMORY_ADVICE, compute_dtype, is_out_of_memory
from segattn.training.checkpoints import RESUME_ADVICE, Checkpoint
from segattn.training.data_module import PatchData
from segattn.training.distributed import PROCESS_GONE, Processes
from segattn.training.module import SegmentationModule
from segattn.training.monitor import FitContext, Monitor
from segattn.training.stopping import Paused, SignalFlag, exit_for_signal

_PRECISIONS: dict[torch.dtype, Any] = {torch.float32: 32, torch.bfloat16: "bf16-mixed", torch.float16: "16-mixed"}
_SGD_GRADIENT_NORM = 12
_MODULE_OPTIONS = {
    "optimizer",
    "learning_rate",
    "weight_decay",
    "channels_last",
    "missed_label_weight",
    "loss",
    "loss_options",
}


def fit(
    network: Network,
    data: PatchData,
    settings: Settings,
    device: torch.device,
    processes: Processes,
    context: FitContext,
) -> Checkpoint:
    """Train the network in place to the end of the budget, and return the last checkpoint.

    Raises:
        Paused: The time `context.pause_at` has come. The work is saved first, as it is on Ctrl-C and SIGTERM.
    """
    recipe = settings.training
    with _quiet_lightning(), closing(SignalFlag()) as flag, _plain_errors():
        monitor = Monitor(context, settings, processes, flag)
        options = recipe.model_dump(include=_MODULE_OPTIONS)
        Trainer(
            accelerator=device.type,
            devices=processes.devices,
            num_nodes=processes.nodes,
            strategy=DDPStrategy() if processes.size > 1 else "auto",
            plugins=[processes.environment],
            use_distributed_sampler=False,
            precision=_PRECISIONS[compute_dtype(device, recipe.precision)],
            gradient_clip_val=_SGD_GRADIENT_NORM if recipe.optimizer == "sgd" else None,
            callbacks=[monitor],
            max_epochs=-1,
            check_val_every_n_epoch=None,
            val_check_interval=1,  # The monitor decides after which steps validation runs.
            num_sanity_val_steps=0,
            benchmark=device.type == "cuda",
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        ).fit(SegmentationModule(network, budget_spent=lambda: monitor.progress, **options), datamodule=data)
    # A signal may also have come while the last checkpoint was being written.
    if number := int(processes.maximum(monitor.signal or flag.number)[0]):
        raise exit_for_signal(number)
    if monitor.progress < 1:
        raise Paused
    return monitor.checkpoint


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Turn the ways in which Lightning and torch stop into errors that name the cause."""
    try:
        yield
    except SystemExit as stop:
        # Lightning exits by itself on a signal before the first step, or a second Ctrl-C. Its code for SIGINT is 1.
        raise exit_for_signal(signal.SIGINT if stop.code == 1 else signal.SIGTERM) from None
    except RuntimeError as error:
        text = str(error).partition("\n")[0].strip()
        if is_out_of_memory(error):
            raise TrainingError(f"The device ran out of memory. {MEMORY_ADVICE}") from error
        if "DataLoader worker" in text:
            cause = f"A loader worker died: {text} If memory is short, lower training.workers."
        elif isinstance(error, torch.distributed.DistError) or "gloo" in text:
            cause = PROCESS_GONE
        else:
            raise
        raise TrainingError(f"{cause} {RESUME_ADVICE}") from error


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Hide Lightning's banners, and its advice on settings that the user of `train` does not control."""
    with ExitStack() as restore, warnings.catch_warnings():
        for logger in map(logging.getLogger, ("pytorch_lightning", "lightning_fabric")):
            restore.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings("ignore", module="pytorch_lightning")
        yield
