"""What happens between two steps: the budget, the curves, checkpoints, and the decision to stop."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from segattn.config import Settings
from segattn.config.duration import parse_duration
from segattn.errors import TrainingError
from segattn.runtime.progress import Update
from segattn.training.budget import StepBudget, TimeBudget
from segattn.training.checkpoints import Checkpoint, Row
from segattn.training.distributed import Processes
from segattn.training.stopping import SignalFlag

CURVES = ("step", "seconds", "learning_rate", "train_loss", "val_loss", "val_dice", "data_wait")

# How many rows of the curves, and how many validations, are spread evenly over the budget.
_ROWS, _VALIDATIONS = 100, 10
_NEVER = 1 << 62


@dataclass(frozen=True)
class FitContext:
    """What one call of `fit` starts from, when it stops, and where it reports. Times are on the monotonic clock.

    Only the main process calls `save`, `update` and `on_curves`.

    Attributes:
        start: The checkpoint to go on from.
        budget: Says what share of the training is done.
        started: When the run would have begun, had it never been stopped.
        save: Stores a checkpoint.
        update: Moves the progress bar.
        on_curves: Gets all the rows of the curves each time they change.
        pause_at: When to stop even if the budget is not spent.
    """

    start: Checkpoint
    budget: StepBudget | TimeBudget
    started: float
    save: Callable[[Checkpoint], None]
    update: Update
    on_curves: Callable[[list[Row]], None]
    pause_at: float = math.inf


class Monitor(Callback):
    """Counts the steps, records the curves, saves checkpoints, and tells the trainer when to validate and to stop.

    Attributes:
        progress: The share of the budget that is spent.
        checkpoint: The last checkpoint that was saved.
        signal: The number of the signal that stopped training, or 0.
    """

    def __init__(self, context: FitContext, settings: Settings, processes: Processes, flag: SignalFlag) -> None:
        self._context, self._processes, self._flag = context, processes, flag
        self._seed = settings.seed
        self._checkpoint_interval = parse_duration(settings.training.checkpoint_every)
        self.checkpoint = context.start
        self._step, self.progress = context.start.step, context.start.progress
        self._rows = list(context.start.curves)
        self.signal = 0
        self._save_due = False
        self._dice_text = ""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Any earlier, and Lightning would replace these signal handlers with its own.
        self._flag.listen()
        for name, part in _stateful(trainer).items():
            # The scaler has no state unless the checkpoint was trained in fp16.
            if state := self._context.start.states.get(name):
                part.load_state_dict(state)
        # The first call starts the clock of a time budget.
        self._context.budget.progress(self._step)
        self._saved_at = self._idle_since = time.monotonic()
        self._begin_row(self._saved_at)

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        self._data_wait += time.monotonic() - self._idle_since
        if self._save_due:
            self._save(trainer)
        # This seeds whatever is random in the network, such as dropout in a user's gate.
        seeds = np.random.SeedSequence([self._seed, self._step, self._processes.rank])
        torch.manual_seed(int(seeds.generate_state(1)[0]))

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, outputs: Any, *_: Any) -> None:
        self._step += 1
        self._losses.append(outputs["loss"].detach())
        before, now = self.progress, time.monotonic()
        is_main = self._processes.is_main
        # The processes must stop together. They follow the clock of the main one, and a signal to any of them.
        self.progress, signal, pause, save = self._processes.maximum(
            self._context.budget.progress(self._step) if is_main else 0,
            self._flag.number,
            is_main and now >= self._context.pause_at,
            is_main and now - self._saved_at >= self._checkpoint_interval,
        )
        self.signal, self._save_due = int(signal), bool(save)
        row_due, validation_due = (int(self.progress * marks) > int(before * marks) for marks in (_ROWS, _VALIDATIONS))
        trainer.should_stop = bool(self.progress >= 1 or signal or pause)
        trainer.val_check_batch = 1 if validation_due else _NEVER
        if trainer.should_stop and self.progress < 1:
            trainer.limit_val_batches = 0
        row_due = row_due or validation_due or trainer.should_stop
        if row_due or self._save_due:
            pl_module._loss_watch.check()
        if is_main:
            text = f"step {self._step}, loss {pl_module._loss_watch.latest:.3f}{self._dice_text}"
            self._context.update(self.progress, text)
            if row_due:
                self._end_row(trainer.optimizers[0].param_groups[0]["lr"], now)
        if row_due:
            self._begin_row(now)
        self._idle_since = time.monotonic()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        scores = {name: float(value) for name, value in trainer.callback_metrics.items() if name.startswith("val_")}
        if self._processes.is_main:
            self._rows[-1] = self._rows[-1] | scores
            self._context.on_curves(self._rows)
        if "val_dice" in scores:
            self._dice_text = f", validation patch Dice {scores['val_dice']:.3f}"
        self._idle_since = time.monotonic()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._processes.on_main(lambda: self._save(trainer))

    def _begin_row(self, now: float) -> None:
        """A row of the curves sums up the steps since the row before. Their losses stay on the device until it ends."""
        self._row_began = now
        self._losses: list[Tensor] = []
        self._data_wait = 0.0

    def _end_row(self, learning_rate: float, now: float) -> None:
        seconds = round(now - self._context.started, 3)
        wait_share = round(self._data_wait / (now - self._row_began), 4)
        loss = fmean(torch.stack(self._losses).tolist())
        values = (self._step, seconds, learning_rate, loss, None, None, wait_share)
        self._rows.append(dict(zip(CURVES, values, strict=True)))
        self._context.on_curves(self._rows)

    def _save(self, trainer: Trainer) -> None:
        self._saved_at = time.monotonic()
        self._save_due = False
        if self._processes.is_main:
            states = {name: part.state_dict() for name, part in _stateful(trainer).items()}
            if not torch.stack([value.isfinite().all() for value in states["network"].values()]).all():
                raise TrainingError("The weights are not finite. Start again with a lower training.learning_rate.")
            seconds = self._saved_at - self._context.started
            self.checkpoint = Checkpoint(self._step, self.progress, seconds, self._rows, states)
            self._context.save(self.checkpoint)


def _stateful(trainer: Trainer) -> dict[str, Any]:
    """The parts of the trainer whose state a checkpoint holds, by name."""
    module = trainer.lightning_module
    parts = {"network": module.network, "optimizer": trainer.optimizers[0], "scaler": trainer.precision_plugin}
    return parts | ({"missed_labels": module._missed_labels} if module._missed_labels else {})
