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

from segattn.config import Settings
from segattn.config.duration import parse_duration
from segattn.errors import TrainingError
from segattn.runtime.progress import Update
from segattn.training.budget import StepBudget, TimeBudget
from segattn.training.checkpoints import Checkpoint, Row
from segattn.training.distributed import Processes
from segattn.training.stopping import SignalFlag

CURVES = ("step", "seconds", "learning_rate", "train_loss", "val_loss", "val_dice", "data_wait")

_ROWS, _VALIDATIONS = 100, 10


@dataclass(frozen=True)
class FitContext:
    """One stretch of training, from a checkpoint to the end or to a stop. Times are on the monotonic clock.

    Attributes:
        started: When the run would have begun, had it never been stopped.
        on_curves: Gets all the rows each time they grow. Like `save` and `update`, only in the first process.
    """

    start: Checkpoint
    budget: StepBudget | TimeBudget
    started: float
    save: Callable[[Checkpoint], None]
    update: Update
    on_curves: Callable[[list[Row]], None]
    pause_at: float = math.inf


class Monitor(Callback):
    """Follows a leg. Afterwards `reached` is where it ended, and `signal` what stopped it, if one did."""

    def __init__(self, context: FitContext, settings: Settings, processes: Processes, flag: SignalFlag) -> None:
        self._context, self._seed, self._processes, self._flag = context, settings.seed, processes, flag
        self._interval = parse_duration(settings.training.checkpoint_every)
        self._step, self._share, self._rows = context.start.step, context.start.progress, list(context.start.curves)
        self._losses: list[float] = []
        self._detail, self._save_due, self._waited = "", False, 0.0
        self.reached, self.signal = context.start, 0

    def progress(self) -> float:
        return self._share

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Only now, since Lightning has just installed handlers of its own.
        self._flag.listen()
        for name, part in _stateful(trainer).items():
            # The scaler's is empty unless the last leg ran in fp16.
            if state := self._context.start.states.get(name):
                part.load_state_dict(state)
        self._context.budget.progress(self._step)
        self._saved_at = self._row_at = self._idle_since = time.monotonic()

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        self._waited += time.monotonic() - self._idle_since
        if self._save_due:
            self._save(trainer)
        # For whatever in a network is random, such as dropout in a user's gate.
        torch.manual_seed(
            int(np.random.SeedSequence([self._seed, self._step, self._processes.rank]).generate_state(1)[0])
        )

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any) -> None:
        self._step += 1
        self._losses.append(float(outputs["loss"]))
        before, now, is_main = self._share, time.monotonic(), self._processes.is_main
        self._share, signal, pause = self._processes.maximum(
            self._context.budget.progress(self._step) * is_main,
            self._flag.number,
            is_main and now >= self._context.pause_at,
        )

        def passed(marks: int) -> bool:
            return int(self._share * marks) > int(before * marks)

        self.signal, self._save_due = int(signal), now - self._saved_at >= self._interval
        trainer.should_stop = bool(self._share >= 1 or signal or pause)
        trainer.val_check_batch = 1 if passed(_VALIDATIONS) else 1 << 62
        if trainer.should_stop and self._share < 1:
            trainer.limit_val_batches = 0
        if is_main:
            self._context.update(self._share, f"step {self._step}, loss {self._losses[-1]:.3f}{self._detail}")
            if passed(_ROWS) or passed(_VALIDATIONS) or trainer.should_stop:
                self._add_row(trainer.optimizers[0].param_groups[0]["lr"], now)
        self._idle_since = time.monotonic()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        scores = {name: float(value) for name, value in trainer.callback_metrics.items() if name.startswith("val_")}
        if self._processes.is_main:
            self._rows[-1] = self._rows[-1] | scores
            self._context.on_curves(self._rows)
        if "val_dice" in scores:
            self._detail = f", validation patch Dice {scores['val_dice']:.3f}"
        self._idle_since = time.monotonic()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._processes.on_main(lambda: self._save(trainer))

    def _add_row(self, rate: float, now: float) -> None:
        waiting = round(self._waited / (now - self._row_at), 4)
        values = (self._step, round(now - self._context.started, 3), rate, fmean(self._losses), None, None, waiting)
        self._rows.append(dict(zip(CURVES, values, strict=True)))
        self._losses, self._waited, self._row_at = [], 0.0, now
        self._context.on_curves(self._rows)

    def _save(self, trainer: Trainer) -> None:
        self._saved_at, self._save_due = time.monotonic(), False
        if self._processes.is_main:
            states = {name: part.state_dict() for name, part in _stateful(trainer).items()}
            if not all(value.isfinite().all() for value in states["network"].values()):
                raise TrainingError("The weights are not finite. Start again with a lower training.learning_rate.")
            self.reached = Checkpoint(
                self._step, self._share, self._saved_at - self._context.started, self._rows, states
            )
            self._context.save(self.reached)


def _stateful(trainer: Trainer) -> dict[str, Any]:
    network, optimizer = trainer.lightning_module.network, trainer.optimizers[0]
    return {"network": network, "optimizer": optimizer, "scaler": trainer.precision_plugin}
