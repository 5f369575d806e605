"""Running Lightning for segattn's own training: quietly, to a budget, and with curves."""

import logging
import signal
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import fmean
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from segattn.config import TrainingSettings
from segattn.errors import TrainingError
from segattn.networks.unet import UNet
from segattn.progress import Update
from segattn.training.budget import StepBudget, TimeBudget
from segattn.training.data_module import PatchData
from segattn.training.module import SegmentationModule

CURVES = ("step", "seconds", "learning_rate", "train_loss", "val_loss", "val_dice")
Row = dict[str, float | None]

_ROWS, _VALIDATIONS = 100, 10
_PRECISIONS: dict[torch.dtype, Any] = {
    torch.float32: 32,
    torch.bfloat16: "bf16-mixed",
    torch.float16: "16-mixed",
}


def fit(
    network: UNet,
    data: PatchData,
    settings: TrainingSettings,
    budget: StepBudget | TimeBudget,
    device: torch.device,
    dtype: torch.dtype,
    *,
    update: Update,
    on_curves: Callable[[list[Row]], None],
) -> list[Row]:
    """Train the network in place, and return the curves. `on_curves` gets them each time they grow."""
    monitor = _Monitor(budget, update, on_curves)
    module = SegmentationModule(
        network,
        learning_rate=settings.learning_rate,
        weight_decay=settings.weight_decay,
        progress=monitor.progress,
    )
    interrupt_handler = signal.getsignal(signal.SIGINT)
    with _quiet_lightning():
        trainer = Trainer(
            accelerator=device.type,
            devices=1,
            precision=_PRECISIONS[dtype],
            plugins=[LightningEnvironment()],
            callbacks=[monitor],
            max_epochs=-1,
            check_val_every_n_epoch=None,
            val_check_interval=1,
            num_sanity_val_steps=0,
            benchmark=device.type == "cuda",
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        try:
            trainer.fit(module, datamodule=data)
        except SystemExit:
            # Lightning exits with 0 after SIGTERM, and with 1 after Ctrl-C, which it then ignores for good.
            if trainer.received_sigterm:
                raise SystemExit(128 + signal.SIGTERM) from None
            signal.signal(signal.SIGINT, interrupt_handler)
            raise KeyboardInterrupt from None
    if not all(value.isfinite().all() for value in network.state_dict().values()):
        raise TrainingError("The weights are no longer finite. Lower training.learning_rate.")
    return monitor.rows


class _Monitor(Callback):
    """Follows the budget: stops the trainer, asks for validation at even shares of it, and keeps the curves."""

    def __init__(self, budget: StepBudget | TimeBudget, update: Update, on_curves: Callable[[list[Row]], None]) -> None:
        self._budget, self._update, self._on_curves = budget, update, on_curves
        self._share, self._started = 0.0, 0.0
        self._losses: list[float] = []
        self._detail = ""
        self.rows: list[Row] = []

    def progress(self) -> float:
        return self._share

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._share, self._started = self._budget.progress(0), time.monotonic()

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any) -> None:
        before, self._share = self._share, self._budget.progress(trainer.global_step)

        def passed(marks: int) -> bool:
            return int(self._share * marks) > int(before * marks)

        self._losses.append(float(outputs["loss"]))
        trainer.should_stop = self._share >= 1
        trainer.val_check_batch = 1 if passed(_VALIDATIONS) else 1 << 62
        if passed(_ROWS) or passed(_VALIDATIONS):
            rate, seconds = (
                trainer.optimizers[0].param_groups[0]["lr"],
                round(time.monotonic() - self._started, 2),
            )
            values = (trainer.global_step, seconds, rate, fmean(self._losses), None, None)
            self.rows.append(dict(zip(CURVES, values, strict=True)))
            self._losses.clear()
            self._on_curves(self.rows)
        self._update(self._share, f"step {trainer.global_step}, loss {float(outputs['loss']):.3f}{self._detail}")

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        scores = {name: float(value) for name, value in trainer.callback_metrics.items() if name.startswith("val_")}
        self.rows[-1].update(scores)
        self._on_curves(self.rows)
        if "val_dice" in scores:
            self._detail = f", validation patch Dice {scores['val_dice']:.3f}"


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Hide Lightning's banners, and its advice on settings that the user of `train` does not control."""
    logger = logging.getLogger("pytorch_lightning")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PossibleUserWarning)
            warnings.filterwarnings("ignore", module="pytorch_lightning")
            yield
    finally:
        logger.setLevel(level)
