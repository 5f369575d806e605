"""Stopping between two steps, on a signal or at a time, so that the work can be saved first."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Paused(Exception):
    """The time of `--stop-after` has come, and the work is saved."""


class SignalFlag:
    """`number` is that of the signal that has arrived, or 0."""

    def __init__(self) -> None:
        self.number = 0

    def listen(self) -> None:
        """From now on, a signal only raises the flag. A second Ctrl-C ends the run at once."""
        if threading.current_thread() is threading.main_thread():
            for number in SIGNALS:
                signal.signal(number, self._handle)

    def _handle(self, number: int, _: object) -> None:
        if number == self.number == signal.SIGINT:
            raise KeyboardInterrupt
        self.number = number


@contextmanager
def signal_flag() -> Iterator[SignalFlag]:
    """A flag, and afterwards the handlers as they were, which Lightning does not always leave behind."""
    before = {number: signal.getsignal(number) for number in SIGNALS}
    try:
        yield SignalFlag()
    finally:
        if threading.current_thread() is threading.main_thread():
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)


def ending_for(number: int) -> BaseException:
    """What Python and the shell expect of a process that a signal has stopped."""
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
