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
AnyPath = str | PathLike[str]
Location = AnyPath | None


@dataclass(frozen=True)
class Problem:
    """One finding. `cause` and `remedy` are whole sentences; `file` is empty where no one file is at fault."""

    severity: Severity
    cause: str
    remedy: str = ""
    file: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.file and f"{self.file}:", self.cause, self.remedy)))


class InputError(Exception):
    """The user's files or options are at fault. The message names the file, what was found, and what to do.

    Args:
        cause: What is wrong, as a whole sentence.
        remedy: What to do about it, as a whole sentence.
        file: The file at fault, if there is one.

    Attributes:
        problem: The parts of the message, as `problem.file`, `problem.cause` and `problem.remedy`.

    Example:
        >>> try:
        ...     segattn.check("no_such_folder")
        ... except segattn.InputError as error:
        ...     print(error)
        no_such_folder: There is no such file or folder. Check the path.
    """

    def __init__(self, cause: str, remedy: str = "", file: Location = None) -> None:
        self.problem = Problem("error", cause, remedy, str(file or ""))
        super().__init__(str(self.problem))


class InputWarning(UserWarning):
    """The input was used, but it may not mean what the user thinks.

    It is an ordinary Python warning, so the `warnings` module can hide it, record it or turn it into an error.

    Example:
        >>> import shutil, warnings
        >>> from pathlib import Path
        >>> for folder in ("images", "labels"):
        ...     _ = shutil.copy(min(Path("my_data", folder).iterdir()), f"my_data/{folder}/copy.nii.gz")
        >>> with warnings.catch_warnings(record=True) as caught:
        ...     warnings.simplefilter("always", segattn.InputWarning)
        ...     segattn.check("my_data").require_ok()
        >>> print(caught[0].message)
        my_data/images/... is a duplicate of ...: the same scan, with the same mask. Remove one of them.
    """


class TrainingError(RuntimeError):
    """Training could not go on, as when the loss is not finite or the device runs out of memory.

    The message gives the reason and what to change.

    Example:
        >>> try:
        ...     run = segattn.train("my_data", out="runs/second", time="10m")
        ... except segattn.TrainingError as error:
        ...     print(f"Training stopped: {error}")
        ... else:
        ...     print(run.finished)
        True
    """


_collected: ContextVar[list[Problem] | None] = ContextVar("collected", default=None)


def warn(cause: str, remedy: str = "", file: Location = None, *, severity: Severity = "warning") -> None:
    """Issue an `InputWarning`, or hand the finding to the enclosing `collect_problems`."""
    problem = Problem(severity, cause, remedy, str(file or ""))
    collected = _collected.get()
    if collected is None:
        # The warning points at the user's own line, and not into segattn. `skip_file_prefixes` needs Python 3.12.
        modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
        level = next((depth for depth, module in enumerate(modules, start=1) if not module.startswith("segattn")), 1)
        warnings.warn(InputWarning(problem), stacklevel=level)
    else:
        collected.append(problem)


@contextmanager
def without_warnings() -> Iterator[list[Problem]]:
    """Hold back this thread's warnings, as where they have been given before. Yields the list that they go to."""
    problems: list[Problem] = []
    token = _collected.set(problems)
    try:
        yield problems
    finally:
        _collected.reset(token)


@contextmanager
def collect_problems() -> Iterator[list[Problem]]:
    """Gather this thread's warnings in a list. A refusal ends the block, and joins the list too."""
    with without_warnings() as problems:
        try:
            yield problems
        except InputError as error:
            problems.append(error.problem)


@contextmanager
def refusing_os_errors(action: str = "read this path") -> Iterator[None]:
    """Refuse an input that the system cannot open. Left as an `OSError`, it would count as a fault of the machine."""
    try:
        yield
    except OSError as error:
        remedy = "Check the path and its permissions."
        raise InputError(f"Cannot {action}: {error.strerror}.", remedy, error.filename) from None


def require_format(what: str, version: object, newest: int, file: Location) -> None:
    """Refuse a file whose format version is not one that this release reads."""
    if version not in range(1, newest + 1):
        cause = f"The {what} has format {version!r}, and this segattn reads up to {newest}."
        raise InputError(cause, "Upgrade segattn.", file)


def listing(items: Iterable[str], most: int = 10) -> str:
    """For a message, the first few items in a row, and how many more there are."""
    texts = list(items)
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def unknown_name(what: str, name: object, valid: Iterable[str], file: Location = None) -> InputError:
    """The refusal of a name that is not among `valid`, which it lists."""
    names = list(valid)
    guess = "".join(f"Did you mean {match!r}? " for match in get_close_matches(str(name), names, n=1))
    choices = f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
    return InputError(f"Unknown {what} {name!r}.", guess + choices, file)
