"""Passing the curves on to a Lightning logger."""

from pathlib import Path

from pytorch_lightning.loggers import Logger, TensorBoardLogger

from segattn.training.checkpoints import Row
from segattn.training.stopping import Paused


class CurveLoggers:
    """Sends each value of the curves once. `prefix` keeps folds apart in a logger that they share."""

    def __init__(self, logger: Logger | None, tensorboard: Path | None, prefix: str, sent: list[Row]) -> None:
        self._loggers = [logger] if logger else []
        if tensorboard:
            self._loggers.append(TensorBoardLogger(tensorboard, name="", version="", default_hp_metric=False))
        self._prefix = prefix
        self._last = sent[-1] if sent else {}

    def log(self, row: Row) -> None:
        """Send a new row, or what validation has added to the last one."""
        known = self._last if self._last.get("step") == row["step"] else {}
        fresh = {name: value for name, value in row.items() if value is not None and known.get(name) is None}
        values = {self._prefix + name: value for name, value in fresh.items() if name != "step"}
        for logger in self._loggers:
            logger.log_metrics(values, int(row["step"] or 0))
            logger.save()
        self._last = row

    def __enter__(self) -> "CurveLoggers":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Tell the loggers how training ended, in Lightning's words. A pause that was asked for is no failure."""
        for logger in self._loggers:
            logger.finalize("success" if kind in (None, Paused) else "failed")
