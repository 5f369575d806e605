"""The command line: argument parsing and printing. Each command imports what it needs only when it runs."""

import io
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from segattn.errors import InputError, InputWarning, TrainingError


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
            warnings.showwarning = _show_warning
            return app(arguments, exit_on_error=False, print_error=False, result_action="return_value") or 0
    except (InputError, CycloptsError) as error:
        return _fail(error, 2)
    except TrainingError as error:
        return _fail(error, 1)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else error, 1)
    except KeyboardInterrupt:
        return _fail("Interrupted.", 128 + signal.SIGINT)
    finally:
        signal.signal(signal.SIGTERM, before)


def _fail(message: object, code: int) -> int:
    print(f"error: {message}", file=sys.stderr)
    return code


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    """A batch goes on past a scan that it refuses, so that error arrives as a warning."""
    is_error = isinstance(message, InputWarning) and message.args[0].severity == "error"
    print(f"{'error' if is_error else 'warning'}: {message}", file=sys.stderr)
