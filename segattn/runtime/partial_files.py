"""Writing a file so that it appears whole or not at all, and clearing away what a killed process left half written."""

import errno
import os
import re
import socket
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from segattn.errors import InputError

_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
# Partial files of release 0.1.0 name no writer.
_PARTIAL = re.compile(r"\.(partial-(?P<host>[0-9a-f]{8})-(?P<process>\d{1,9})-)?[0-9a-f]{12}(\..*)?")
# A writer on another machine cannot be asked whether it lives. After this long without a write, it does not.
_ABANDONED_SECONDS = 3600
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic(path: Path, option: str = "--out") -> Iterator[Path]:
    """A hidden path beside `path`, with the same suffixes, that takes its place when the block succeeds.

    `option` is the one by which the user can choose another folder.
    """
    partial = path.with_name(f".partial-{_HOST}-{os.getpid()}-{uuid4().hex[:12]}{''.join(path.suffixes[-2:])}")
    with explaining_failure(path, option):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
        except InputError as error:
            if error.problem.file != str(partial):
                raise
            raise InputError(error.problem.cause, error.problem.remedy, path) from None
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def explaining_failure(path: Path, option: str) -> Iterator[None]:
    """Give a failed write the name of its file, which a full disk does not, and a remedy."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or _PARTIAL.fullmatch(Path(error.filename).name)):
            error.filename = str(path)
            if error.errno in _NO_ROOM:
                error.strerror = f"{error.strerror}. Free some space there, or choose another {option}"
        raise


def remove_abandoned(paths: Iterable[Path]) -> None:
    """Of these paths, delete the partial files whose writer has gone."""
    for path in paths:
        # Another command may be removing the same file, or a shared cache may not be ours to change.
        with suppress(OSError):
            match = _PARTIAL.fullmatch(path.name)
            if match and (_has_died(match) or time.time() - path.stat().st_mtime > _ABANDONED_SECONDS):
                path.unlink()


def _has_died(name: re.Match[str]) -> bool:
    # On Windows, any signal would end the process.
    if name["host"] != _HOST or os.name != "posix":
        return False
    try:
        os.kill(int(name["process"]), 0)
    except ProcessLookupError:
        return True
    return False
