"""How much of its budget a run has spent."""

import time
from dataclasses import dataclass

_MAX_VALIDATION_SHARE = 0.15
# The margin that is kept in case the estimate for validation is too low.
_MARGIN_SHARE, _ENOUGH_MARGIN_SECONDS = 0.02, 30
# The time that it takes to write the model and the report.
CLOSING_SECONDS = 3.5


@dataclass
class StepBudget:
    """Ends training after a fixed number of steps."""

    steps: int

    def progress(self, step: int) -> float:
        return step / self.steps


@dataclass
class TimeBudget:
    """Ends training early enough for validation and the report to finish inside the run's time.

    Attributes:
        deadline: When the whole run must end, on the monotonic clock.
        seconds: The time for the whole run.
        validation_seconds: How long validation is expected to take, with the trial of windows.
        resumed_at: The share that was spent before a resume. The rest is spread over the time that is left.
    """

    deadline: float
    seconds: float
    validation_seconds: float
    resumed_at: float = 0.0
    _first: tuple[int, float] | None = None
    _progress: float = 0.0

    def progress(self, step: int) -> float:
        """The share of the training time that is spent, once `step` steps are done. It never goes back."""
        now = time.monotonic()
        self._first = self._first or (step, now)
        first_step, began = self._first
        if step == first_step:
            return self.resumed_at
        spent, left = now - began, self.deadline - began
        validation = min(self.validation_seconds, _MAX_VALIDATION_SHARE * self.seconds)
        margin = min(_MARGIN_SHARE * self.seconds, max(_ENOUGH_MARGIN_SECONDS, validation / 2))
        allowed = max(left - validation - margin - CLOSING_SECONDS, left / 4, 1e-3)
        self._progress = max(self._progress, 1 - (1 - self.resumed_at) * max(0, 1 - spent / allowed))
        return self._progress
