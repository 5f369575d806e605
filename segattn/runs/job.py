"""One call of `train`: what it is asked beyond the settings, and what it returns."""

import math
import time
from dataclasses import InitVar, dataclass, field
from pathlib import Path
from typing import Any

from segattn.config import Plan
from segattn.config.duration import parse_duration
from segattn.errors import AnyPath, InputError
from segattn.evaluation.summary import Evaluation
from segattn.runtime.progress import Progress


@dataclass
class Job:
    """The options that do not shape the model, and so may differ from one resume to the next.

    Attributes:
        started: When the call began, on the monotonic clock.
        pause_at: When to pause, on the same clock. `stop_after` sets it, as a time since `started`.
    """

    cache: AnyPath | None = None
    resume: bool = False
    overwrite: bool = False
    stop_after: InitVar[str | None] = None
    tensorboard: bool = False
    progress: Progress = field(default_factory=lambda: Progress(True))
    logger: Any = None
    started: float = field(default_factory=lambda: time.monotonic())
    pause_at: float = math.inf

    def __post_init__(self, stop_after: str | None) -> None:
        if self.resume and self.overwrite:
            raise InputError("--resume keeps a run, and --overwrite replaces it.", "Give one of them.")
        try:
            if stop_after is not None:
                self.pause_at = self.started + parse_duration(str(stop_after))
        except ValueError as error:
            raise InputError(f"--stop-after cannot be {stop_after!r}.", f"Please {error}.") from None


@dataclass(frozen=True)
class Run:
    """A run, as far as it has come. It serves as a path, so `load_model(run)` works.

    Attributes:
        path: The run folder.
        plan: The plan.
        steps: The steps that were trained; with folds, by all those of this call together.
        seconds: The time that they took, from start-up to report, summed over resumes.
        validation: The scores on the validation cases' own grids, for all finished folds; None without any.
        finished: False if `stop_after` has paused it.

    Example:
        >>> run = segattn.train("my_data", out="runs/second", time="10m")
        >>> run.finished, run.plan.dim
        (True, 3)
        >>> model = segattn.load_model(run)
    """

    path: Path
    plan: Plan = field(repr=False)
    steps: int
    seconds: float
    validation: Evaluation | None = field(repr=False)
    finished: bool = True

    def __fspath__(self) -> str:
        return str(self.path)
