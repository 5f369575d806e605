"""What a job leaves on disk about its unfinished work: that it is at it, that it has paused, or why it has failed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from segattn.errors import printable
from segattn.runtime.limits import reading_json
from segattn.runtime.locks import file_lock, is_held
from segattn.runtime.outputs import json_text
from segattn.runtime.partial_files import atomic

State = Literal["running", "paused", "failed", "finished"]

# The folder of the records, in a run or a study.
JOBS = ".jobs"
_RUNNING = ("running", "")


class JobRecord:
    """The record of the job that last worked on a fold, or of one job of a study. Finished work has none."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._lock = file.with_suffix(".lock")

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Record that the job is running and then how it has ended, unless the block removes the record."""
        with file_lock(self._lock):
            self._write("running")
            try:
                yield
            except Exception as error:
                # The fault may be a full disk. The job then counts as killed, which is a failure too.
                with suppress(OSError):
                    self._end("failed", str(error) or type(error).__name__)
                raise
            except (KeyboardInterrupt, SystemExit):
                self._end("paused", "A signal stopped it.")
                raise
            self._end("paused", "The time of --stop-after had come.")

    def read(self) -> tuple[State, str] | None:
        """The job's state, and the reason for it."""
        found = self._read()
        if found != _RUNNING or is_held(self._lock):
            return found
        # The job may have ended in good order just now.
        found = self._read()
        return ("failed", "Its job was killed.") if found == _RUNNING else found

    def remove(self) -> None:
        self.file.unlink(missing_ok=True)
        with suppress(OSError):
            self._lock.unlink()

    def _read(self) -> tuple[State, str] | None:
        if not self.file.exists():
            return None
        with reading_json(self.file, "This record of a job is damaged.", "Delete it.") as record:
            return record["state"], record["reason"]

    def _end(self, state: State, reason: str) -> None:
        if self.file.exists():
            self._write(state, reason)

    def _write(self, state: State, reason: str = "") -> None:
        with atomic(self.file) as path:
            path.write_text(json_text({"state": state, "reason": printable(reason)}), encoding="utf-8")
