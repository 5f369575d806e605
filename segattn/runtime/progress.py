"""Notes and progress on stderr: a bar on a terminal, and occasional plain lines elsewhere."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from rich import progress as bars
from rich.console import Console

from segattn.errors import printable

T = TypeVar("T")
Update = Callable[[float, str], None]

# Off a terminal, the first line comes after this long, and later ones ever more seldom.
_FIRST_LINE_SECONDS = 10


class Progress:
    """Where a command reports what it is doing. Without `notes`, only the bars are shown."""

    def __init__(self, enabled: bool, *, notes: bool = True) -> None:
        self._notes = notes
        self._console = Console(stderr=True, quiet=not enabled, markup=False, highlight=False, force_jupyter=False)

    def silence(self) -> None:
        self._console.quiet = True

    def bars_only(self) -> "Progress":
        """The progress of one run in a study, without the notes that would drown the study's own.

        Off a terminal it shows nothing.
        """
        return Progress(not self._console.quiet and self._console.is_interactive, notes=False)

    def say(self, text: str) -> None:
        if self._notes:
            self._console.print(printable(text, line_break="\n  "), soft_wrap=True, emoji=False)

    @contextmanager
    def bar(self, label: str, first: float = 0.0) -> Iterator[Update]:
        """Yields a function that takes the fraction done, from `first` on, and a few words on the state."""
        started = time.monotonic()
        next_line = _FIRST_LINE_SECONDS
        display = bars.Progress(
            bars.TextColumn("{task.fields[label]}", markup=False),
            bars.BarColumn(),
            bars.TextColumn("{task.description}", markup=False),
            console=self._console,
            disable=not self._console.is_interactive,
            refresh_per_second=2,
            redirect_stdout=False,
            transient=True,
        )
        task = display.add_task("", total=1, label=printable(label))

        def update(fraction: float, detail: str) -> None:
            nonlocal next_line
            elapsed = time.monotonic() - started
            done = fraction - first
            left = f"{timedelta(seconds=round(elapsed * (1 - fraction) / done))} left" if done > 0 else ""
            text = ", ".join(filter(None, (f"{fraction:.0%}", left, printable(detail))))
            display.update(task, completed=fraction, description=text)
            if display.disable and elapsed >= next_line:
                self.say(f"{label}: {text}")
                next_line = int(elapsed) + max(_FIRST_LINE_SECONDS, int(elapsed / 4))

        display.start()
        try:
            yield update
        finally:
            display.live.stop()

    def track(self, items: Sequence[T], label: str) -> Iterator[T]:
        with self.bar(label) as update:
            for done, item in enumerate(items):
                update(done / len(items), f"{done} of {len(items)}")
                yield item
