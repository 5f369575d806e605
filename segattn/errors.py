"""What a user can be told: refusals, warnings, and the findings that a check collects."""

import os
import re
import sys
import traceback
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from difflib import get_close_matches
from numbers import Integral
from os import PathLike
from typing import Literal

Severity = Literal["error", "warning", "note"]
AnyPath = str | PathLike[str]
Location = AnyPath | None

# This many errors of one kind are told one by one, and this many files are named where one message stands for many.
MOST_ERRORS = 10
_MOST_NAMES = 5
# Control characters, those that turn the direction of writing, and bytes of a file name that are no text.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# What differs between findings of one kind: quoted names, and words with a digit, a slash or an inner dot.
_PARTICULARS = re.compile(r"""(?<!\S)(?:'[^']*'\S*|"[^"]*"\S*|\S*(?:[\d/\\]|\.\w)\S*)""")


def printable(text: str, *, line_break: str = "") -> str:
    """Text with a question mark for each character that a terminal would act on. `line_break` stays."""
    lines = text.split(line_break) if line_break else [text]
    return line_break.join(_UNPRINTABLE.sub("?", line) for line in lines)


@dataclass(frozen=True)
class Problem:
    """One finding. `cause` and `remedy` are whole sentences; `file` is empty where no one file is at fault."""

    severity: Severity
    cause: str
    remedy: str = ""
    file: str = ""

    def __str__(self) -> str:
        # A message of several lines indents all but the first. Any other line break comes from a name.
        text = printable(" ".join(filter(None, (self.cause, self.remedy))), line_break="\n  ")
        return f"{printable(self.file)}: {text}" if self.file else text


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
    One cause in many files gives one warning, with their number and a few of their names.

    Attributes:
        problem: The parts of the message, as `problem.severity`, `problem.file`, `problem.cause` and `problem.remedy`.
        problems: Every finding that the message stands for.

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

    problem: Problem | None = None
    problems: tuple[Problem, ...] = ()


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
    """Issue an `InputWarning`, or hand the finding to the enclosing block that gathers them."""
    warn_of([Problem(severity, cause, remedy, str(file or ""))])


def warn_of(problems: Iterable[Problem], *, merge: bool = True) -> None:
    """Issue one `InputWarning` for each kind of finding, or hand them all to the enclosing block that gathers them."""
    collected = _collected.get()
    if collected is not None:
        collected.extend(problems)
        return
    # The warning points at the user's own line, and not into segattn. `skip_file_prefixes` needs Python 3.12.
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe())]
    outside = (depth for depth, name in enumerate(modules, start=1) if not name.startswith(("segattn", "contextlib")))
    level = next(outside, 1)
    for kind in by_kind(problems):
        for group in told_together(kind) if merge else [[problem] for problem in kind]:
            problem = merged(group)
            warning = InputWarning(str(problem))
            warning.problem, warning.problems = problem, tuple(group)
            warnings.warn(warning, stacklevel=level)


@contextmanager
def gathered_warnings(*, merge: bool = True) -> Iterator[list[Problem]]:
    """Hold back the warnings of a loop over files, and issue them by kind however it ends. Yields their list.

    Another thread takes part if its work is run by `contextvars.copy_context().run`.
    """
    try:
        with without_warnings() as problems:
            yield problems
    finally:
        warn_of(problems, merge=merge)


def by_kind(problems: Iterable[Problem]) -> list[list[Problem]]:
    """Group the distinct problems that have the same severity and words, leaving out names, numbers and paths."""
    kinds = defaultdict(list)
    for problem in dict.fromkeys(problems):
        words = _PARTICULARS.sub("", f"{problem.cause} {problem.remedy}")
        kinds[problem.severity, frozenset(re.findall(r"\w+", words))].append(problem)
    return list(kinds.values())


def told_together(kind: list[Problem]) -> list[list[Problem]]:
    """The problems of one kind, by message. A few stay apart if they are errors, or if no file tells them apart."""
    apart = kind[0].severity == "error" or len({problem.file for problem in kind}) == 1
    return [[problem] for problem in kind] if apart and len(kind) <= MOST_ERRORS else [kind]


def merged(kind: Sequence[Problem]) -> Problem:
    """The first problem of a kind, with the number of them all and a few of their files."""
    if len(kind) == 1:
        return kind[0]
    files = list(dict.fromkeys(problem.file for problem in kind if problem.file))
    folder = os.path.commonprefix(files).rfind(os.sep) + 1  # noqa: RUF071 (the prefix is cut back to a folder)
    names = f", in {listing((file[folder:] for file in files), _MOST_NAMES)}" if len(files) > 1 else ""
    return replace(kind[0], cause=f"{kind[0].cause} There are {len(kind)} like this{names}.")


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


def require_index(what: str, index: object, count: int) -> None:
    if not isinstance(index, Integral) or int(index) not in range(count):
        remedy = f"Give a whole number from 0 to {count - 1}." if count > 1 else "Only 0 exists."
        raise InputError(f"The {what} is {index!r}.", remedy)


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
