"""What a run needs to go on from a step, and the files that hold it."""

import io
import pickle
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from segattn.errors import InputError, warn
from segattn.runtime.partial_files import atomic

Row = dict[str, float | None]

RESUME_ADVICE = "--resume goes on from the last checkpoint."
_DAMAGE = (zipfile.BadZipFile, zlib.error, pickle.UnpicklingError, RuntimeError, ValueError, EOFError, TypeError)


@dataclass(frozen=True)
class Checkpoint:
    """The state of training after a step.

    It holds only tensors and plain values, so that it loads with `weights_only`. It needs no random state, since
    samples and noise follow from the seed and the step.

    Attributes:
        step: The steps that are done.
        progress: The share of the budget that they stand for.
        seconds: The run's wall clock so far, summed over resumes.
        curves: The rows of `metrics.csv`.
        states: The state dicts of the network, the optimiser, the loss scaler and the term for missed labels.
    """

    step: int = 0
    progress: float = 0.0
    seconds: float = 0.0
    curves: list[Row] = field(default_factory=list)
    states: dict[str, dict[str, Any]] = field(default_factory=dict)


class Checkpoints:
    """The checkpoint folder of a run or a fold. It keeps the newest checkpoint and the one before it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._newest: Path | None = None

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("step-*.ckpt"))

    def load(self) -> Checkpoint:
        """Read the newest checkpoint that is not damaged. Without any files, return the state before the first step."""
        files = self._files()
        for file in reversed(files):
            try:
                checkpoint = _read(file)
            except _DAMAGE:
                continue
            if file != files[-1]:
                warn(f"This checkpoint is damaged, so the run goes on from step {checkpoint.step}.", file=files[-1])
            self._newest = file
            return checkpoint
        if files:
            remedy = "Restore one from a backup, or start again with --overwrite."
            raise InputError("Every checkpoint is damaged.", remedy, self._folder)
        return Checkpoint()

    def save(self, checkpoint: Checkpoint) -> None:
        file = self._folder / f"step-{checkpoint.step:09}.ckpt"
        # torch writes to memory first, since it would report a full disk as an internal error.
        data = io.BytesIO()
        torch.save(vars(checkpoint), data)
        with atomic(file) as path:
            path.write_bytes(data.getbuffer())
        if file != self._newest:
            for older in set(self._files()) - {file, self._newest}:
                older.unlink()
        self._newest = file


def _read(path: Path) -> Checkpoint:
    data = io.BytesIO(path.read_bytes())
    # torch does not check the archive's checksums itself.
    if damaged := zipfile.ZipFile(data).testzip():
        raise zipfile.BadZipFile(damaged)
    data.seek(0)
    return Checkpoint(**torch.load(data, map_location="cpu", weights_only=True))
