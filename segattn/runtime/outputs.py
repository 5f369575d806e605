"""Writing results: each file appears whole or not at all, and only segattn's own files are ever replaced."""

import csv
import io
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from segattn.errors import AnyPath, InputError
from segattn.runtime.partial_files import atomic, explaining_failure, remove_abandoned

_FORMULA_STARTS = tuple("=+-@\t\r\n")
_GUARDED_STARTS = tuple(f"'{start}" for start in _FORMULA_STARTS)
_LEDGER = ".segattn.jsonl"
# The ledger's note for a file that segattn has deleted, and so does not own.
_DELETED = False


def writable_folder(path: AnyPath, option: str) -> Path:
    """Return the path if it is a writable folder or can be made one. Otherwise refuse it, naming the `option`."""
    path = Path(path)
    nearest = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError("This is not a folder that can be written to.", f"Choose another {option}.", nearest)
    return path


def json_text(value: object) -> str:
    """Strict JSON: a NaN or an infinity is an error, never a bare word."""
    return json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table in which no text can run as a spreadsheet formula."""
    lines = []
    for row in (header, *rows):
        line = io.StringIO()
        # The writer quotes a cell only for the characters of its own line ending, so it is given both.
        csv.writer(line, lineterminator="\r\n").writerow(
            f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell for cell in row
        )
        lines.append(line.getvalue().removesuffix("\r\n") + "\n")
    return "".join(lines)


def csv_rows(text: str) -> Iterator[dict[str, str]]:
    """The rows of a table by its header, with each cell's text as `csv_text` was given it."""
    for row in csv.DictReader(io.StringIO(text)):
        cells = {column: cell for column, cell in row.items() if isinstance(cell, str)}
        yield {column: cell[1:] if cell.startswith(_GUARDED_STARTS) else cell for column, cell in cells.items()}


class OutputFolder:
    """A folder of results, with a hidden ledger of the files that segattn wrote there.

    Names are relative to the folder, with forward slashes, and may stand for a whole subfolder.
    """

    def __init__(self, root: AnyPath) -> None:
        self.root = writable_folder(root, "--out")
        self._ledger = self.root / _LEDGER
        self.notes: dict[str, Any] = {}
        self._bytes_read = 0
        self.refresh()

    def refresh(self) -> None:
        """Take in what has been added to the ledger since it was last read, as by another command."""
        if self._ledger.exists():
            with self._ledger.open("rb") as ledger:
                ledger.seek(self._bytes_read)
                for line in ledger:
                    try:
                        self.notes.update(json.loads(line))
                    except ValueError:
                        continue  # A line that was cut short by a kill or a full disk, or is still being written.
                    self._bytes_read = ledger.tell()

    def existing(self, *names: str) -> list[str]:
        """The files that have these names, or that lie in the folders that have them."""
        found = []
        for name in names:
            path = self.root / name
            found += sorted(path.rglob("[!.]*")) if path.is_dir() else [path]
        return [file.relative_to(self.root).as_posix() for file in found if file.is_file()]

    def claim(self, *names: str, overwrite: bool, remedy: str = "Pass --overwrite") -> None:
        """Refuse now, before any work is done, if writing these names would replace what it must not."""
        self._remove_abandoned(names)
        named = set(names)
        for name in self.existing(*names):
            if name in named or not overwrite:
                self._require_own(name)
            if not overwrite:
                raise InputError("This output exists already.", f"{remedy}, or choose another --out.", self.root / name)

    def clear(self, *names: str) -> None:
        """Delete segattn's own files under these names, so that none outlives the results it belonged to."""
        for name in self.existing(*names):
            if self.owns(name):
                (self.root / name).unlink()
                self.record(name, _DELETED)

    @contextmanager
    def write(self, name: str) -> Iterator[Path]:
        """A path to write to, which becomes the file `name` when the block succeeds."""
        if (self.root / name).exists():
            self._require_own(name)
        with atomic(self.root / name) as partial:
            yield partial
            if self.notes.get(name, _DELETED) is not None:
                self.record(name, None)

    def write_text(self, name: str, text: str) -> None:
        with self.write(name) as path:
            path.write_text(text, encoding="utf-8")

    def record(self, name: str, note: Any) -> None:
        """Enter a file as segattn's own, with a note that stays in `notes` until the file is written again."""
        self.notes[name] = note
        self.root.mkdir(parents=True, exist_ok=True)
        with explaining_failure(self._ledger, "--out"), self._ledger.open("a", encoding="utf-8") as ledger:
            ledger.write("\n" + json.dumps({name: note}))

    def _remove_abandoned(self, names: Iterable[str]) -> None:
        """Clear away what a killed command left half written, in the folders of these names and of earlier outputs."""
        folders = {(self.root / name).parent for name in (*names, *self.notes)} | {self.root / name for name in names}
        remove_abandoned(path for folder in folders for path in folder.glob(".*"))

    def owns(self, name: str) -> bool:
        return self.notes.get(name, _DELETED) is not _DELETED

    def _require_own(self, name: str) -> None:
        if not self.owns(name):
            raise InputError(
                "This file exists already, and segattn did not write it, so not even --overwrite replaces it.",
                "Move it away, or choose another --out.",
                self.root / name,
            )
