"""Writing results: each file appears whole or not at all, and only segattn's own files are ever replaced."""

import csv
import io
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from segattn.errors import AnyPath, InputError

_FORMULA_STARTS = tuple("=+-@\t\r")
_LEDGER = ".segattn.jsonl"
# The ledger's note for a file that segattn has deleted, and so does not own.
_DELETED = False


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A hidden path beside `path`, with the same suffixes, that takes its place when the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid4().hex[:12]}{''.join(path.suffixes[-2:])}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except InputError as error:
        if error.problem.file != str(partial):
            raise
        raise InputError(error.problem.cause, error.problem.remedy, path) from None
    except OSError as error:
        # The user knows the file by its own name, and a full disk names none.
        if error.errno and error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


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
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in (header, *rows):
        writer.writerow(
            f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell for cell in row
        )
    return text.getvalue()


class OutputFolder:
    """A folder of results, with a hidden ledger of the files that segattn wrote there.

    Names are relative to the folder, with forward slashes, and may stand for a whole subfolder.
    """

    def __init__(self, root: AnyPath) -> None:
        self.root = writable_folder(root, "--out")
        self._ledger = self.root / _LEDGER
        self.notes: dict[str, Any] = {}
        if self._ledger.exists():
            for line in self._ledger.read_text(encoding="utf-8", errors="replace").splitlines():
                try:
                    self.notes.update(json.loads(line))
                except ValueError:
                    continue  # A line that was cut short by a kill or a full disk.

    def existing(self, *names: str) -> list[str]:
        """The files that have these names, or that lie in the folders that have them."""
        found = []
        for name in names:
            path = self.root / name
            found += sorted(path.rglob("[!.]*")) if path.is_dir() else [path]
        return [file.relative_to(self.root).as_posix() for file in found if file.is_file()]

    def claim(self, *names: str, overwrite: bool, remedy: str = "Pass --overwrite") -> None:
        """Refuse now, before any work is done, if writing these names would replace what it must not."""
        for name in self.existing(*names):
            if name in names or not overwrite:
                self._require_own(name)
            if not overwrite:
                raise InputError("This output exists already.", f"{remedy}, or choose another --out.", self.root / name)

    def clear(self, *names: str) -> None:
        """Delete segattn's own files under these names, so that none outlives the results it belonged to."""
        for name in self.existing(*names):
            if self._owns(name):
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
        with self._ledger.open("a", encoding="utf-8") as ledger:
            ledger.write("\n" + json.dumps({name: note}))

    def _owns(self, name: str) -> bool:
        return self.notes.get(name, _DELETED) is not _DELETED

    def _require_own(self, name: str) -> None:
        if not self._owns(name):
            raise InputError(
                "This file exists already, and segattn did not write it, so not even --overwrite replaces it.",
                "Move it away, or choose another --out.",
                self.root / name,
            )
