"""The command line: argument parsing and printing. Each command imports what it needs only when it runs."""

import io
import signal
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

from segattn.errors import InputError, InputWarning, TrainingError, printable


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    from cyclopts import CycloptsError

    from segattn.cli.commands import app

    # As an exception, so that half-written files are removed on the way out.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", InputWarning)
            warnings.showwarning = partial(_show_warning, set())
            return app(arguments, exit_on_error=False, print_error=False, result_action="return_value") or 0
    except (InputError, CycloptsError) as error:
        return _fail(error, 2)
    except TrainingError as error:
        return _fail(error, 1)
    except OSError as error:
        return _fail(printable(f"{error.filename}: {error.strerror}." if error.filename else str(error)), 1)
    except KeyboardInterrupt:
        return _fail("Interrupted.", 128 + signal.SIGINT)
    finally:
        signal.signal(signal.SIGTERM, before)


def _fail(message: object, code: int) -> int:
    _tell("error", message)
    return code


def _show_warning(shown: set[str], message: Any, *_: Any, **__: Any) -> None:
    """Show a warning once, though each fold or run may give it again."""
    if str(message) in shown:
        return
    shown.add(str(message))
    # A batch goes on past a scan that it refuses, so that error arrives as a warning.
    refused = isinstance(message, InputWarning) and message.problem and message.problem.severity == "error"
    _tell("error" if refused else "warning", message)


def _tell(severity: str, message: object) -> None:
    print(printable(f"{severity}: {message}", line_break="\n"), file=sys.stderr)
