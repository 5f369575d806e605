"""Taking cases through reading, the network and writing, with all three at work at once."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any

from filelock import Timeout

from segattn.data.cases import Case
from segattn.errors import InputError, Problem

Hold = Callable[[str], AbstractContextManager[None]]


@dataclass
class Pipeline:
    """While the network works on one case, a thread reads the next and another writes the last.

    Each step takes the result of the one before. A case ends early if a step returns None, or refuses it.

    Attributes:
        refused: The list that the refusals are added to.
        warm_up: What can be done while the first case is being read.
    """

    read: Callable[[Case], Any]
    segment: Callable[[Any], Any]
    write: Callable[[Any], None]
    refused: list[Problem]
    warm_up: Callable[[], None]
    # A lock belongs to the thread that took it, so the caller's thread takes and releases them all.
    _locks: dict[str, ExitStack] = field(default_factory=dict)

    def run(self, cases: Iterable[Case], hold: Hold) -> list[Case]:
        """Work on each case within `hold(name)`, and return those for which that raised `Timeout`."""
        taken: list[Case] = []
        try:
            self._overlap(self._held(cases, hold, taken))
        finally:
            while self._locks:
                self._locks.popitem()[1].close()
        return taken

    def _overlap(self, cases: Iterator[Case]) -> None:
        with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
            reads = ((case.name, self._submit(reader, self.read, case)) for case in cases)
            upcoming = next(reads, None)
            if upcoming:
                self.warm_up()
            writing = None
            while upcoming:
                name, value = upcoming[0], upcoming[1].result()
                upcoming = next(reads, None)
                value = self._attempt(self.segment, value)
                self._finish(writing)
                writing = name, self._submit(writer, self.write, value)
                del value  # Or this scan would stay in memory beside the next ones.
            self._finish(writing)

    def _held(self, cases: Iterable[Case], hold: Hold, taken: list[Case]) -> Iterator[Case]:
        for case in cases:
            lock = ExitStack()
            try:
                lock.enter_context(hold(case.name))
            except Timeout:
                taken.append(case)
            else:
                self._locks[case.name] = lock
                yield case

    def _finish(self, writing: tuple[str, Future[Any]] | None) -> None:
        if writing:
            name, future = writing
            future.result()
            self._locks.pop(name).close()

    def _submit(self, pool: ThreadPoolExecutor, step: Callable[[Any], Any], value: Any) -> Future[Any]:
        """The thread's warnings go where the caller's do."""
        return pool.submit(copy_context().run, self._attempt, step, value)

    def _attempt(self, step: Callable[[Any], Any], value: Any) -> Any:
        try:
            return None if value is None else step(value)
        except InputError as error:
            self.refused.append(error.problem)
            return None
