"""What a user can be told: refusals, warnings, and the findings that a check collects."""

import sys
import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from difflib import get_close_matches
from os import PathLike
from typing import Literal

Severity = Literal["error", "warning", "note"]
Location = str | PathLike[str] | None


@dataclass(frozen=True)
class Problem:
    """One finding. `cause` and `remedy` are whole sentences; `file` is empty where no one file is at fault."""

    severity: Severity
    cause: str
    remedy: str = ""
    file: str = ""

    def __str__(self) -> str:
        return " ".join(part for part in (self.file and f"{self.file}:", self.cause, self.remedy) if part)


class InputError(Exception):
    """The base of every refusal: the user's files or options are at fault."""

    def __init__(self, cause: str, remedy: str = "", file: Location = None) -> None:
        self.problem = Problem("error", cause, remedy, str(file or ""))
        super().__init__(str(self.problem))

    def __reduce__(self) -> tuple[type, tuple[str, str, str]]:
        return type(self), (self.problem.cause, self.problem.remedy, self.problem.file)


class InputWarning(UserWarning):
    """The input was used, but it may not mean what the user thinks."""


class TrainingError(RuntimeError):
    """Training could not go on, for a reason that the message explains."""


_collected: ContextVar[list[Problem] | None] = ContextVar("collected", default=None)


def warn(cause: str, remedy: str = "", file: Location = None, *, severity: Severity = "warning") -> None:
    """Issue an `InputWarning`, or hand the finding to the enclosing `collect_problems`."""
    problem = Problem(severity, cause, remedy, str(file or ""))
    collected = _collected.get()
    if collected is None:
        # The warning points at the user's own line, and not into segattn.
        modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
        level = next((depth for depth, module in enumerate(modules, start=1) if not module.startswith("segattn")), 1)
        warnings.warn(str(problem), InputWarning, stacklevel=level)
    else:
        collected.append(problem)


@contextmanager
def collect_problems() -> Iterator[list[Problem]]:
    """Gather this thread's warnings in a list. A refusal ends the block, and joins the list too."""
    problems: list[Problem] = []
    token = _collected.set(problems)
    try:
        yield problems
    except InputError as error:
        problems.append(error.problem)
    finally:
        _collected.reset(token)


@contextmanager
def without_warnings() -> Iterator[None]:
    """Drop this thread's warnings, where they have been given before or would only be noise."""
    token = _collected.set([])
    try:
        yield
    finally:
        _collected.reset(token)


def require_format(what: str, version: object, newest: int, file: Location) -> None:
    """Refuse what a later release has stored."""
    if version not in range(1, newest + 1):
        cause = f"The {what} has format {version!r}, and this segattn reads up to {newest}."
        raise InputError(cause, "Upgrade segattn.", file)


def unknown_name(what: str, name: object, valid: Iterable[str], file: Location = None) -> InputError:
    """The refusal of a name that is not among `valid`, which it lists."""
    names = list(valid)
    guess = "".join(f"Did you mean {match!r}? " for match in get_close_matches(str(name), names, n=1))
    choices = f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
    return InputError(f"Unknown {what} {name!r}.", guess + choices, file)
