"""Stopping between two steps, on a signal or at a time, so that the work can be saved first."""

import signal
import threading

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Paused(Exception):
    """The time of `--stop-after` has come, and the work is saved."""


class SignalFlag:
    """Records a signal, so that training can act on it after the step. `number` is 0 until one arrives."""

    def __init__(self) -> None:
        self.number = 0
        self._earlier = {number: signal.getsignal(number) or signal.SIG_DFL for number in _SIGNALS}

    def listen(self) -> None:
        """Let SIGINT and SIGTERM only set the flag. A second Ctrl-C still ends the run at once."""
        _set_handlers(dict.fromkeys(_SIGNALS, self._handle))

    def _handle(self, number: int, _: object) -> None:
        if number == self.number == signal.SIGINT:
            raise KeyboardInterrupt
        self.number = number

    def close(self) -> None:
        """Put the earlier signal handlers back, which Lightning does not always do."""
        _set_handlers(self._earlier)


def exit_for_signal(number: int) -> BaseException:
    """The exception that ends a process in the way that Python and the shell expect after this signal."""
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)


def _set_handlers(handlers: dict) -> None:
    # Python lets only the main thread set them.
    if threading.current_thread() is threading.main_thread():
        for number, handler in handlers.items():
            signal.signal(number, handler)
