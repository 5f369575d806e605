"""The limits on input, and reading text within them.

A limit is enforced before anything is allocated. docs/data.md states them all.
"""

import json
import math
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from segattn.errors import InputError, Location, refusing_os_errors

T = TypeVar("T")

MAX_VOXELS = 2_000_000_000
MAX_CASES = 100_000
MAX_HEADER_BYTES = 64 << 20
MAX_CLASSES = 1000
# Each is a bit of a voxel's code, which float64 must hold exactly while a patch is rotated.
MAX_OVERLAPPING_LABELS = 50
MAX_CONFIG_BYTES = 1 << 20
MAX_CONFIG_VALUES = 100_000
MAX_NESTING = 20
MAX_MANIFEST_BYTES = 64 << 20
MAX_PACKED_BYTES = 4 << 30
MAX_PACKED_FILES = 1000
# Trained weights hardly compress.
MAX_PACKING_RATIO = 100


def require_voxels(shape: Iterable[int], file: Location, what: str = "The header declares") -> None:
    """Refuse a grid past the voxel limit, which counts channels too."""
    sizes = [int(size) for size in shape]
    limit = _limit("SEGATTN_MAX_VOXELS", MAX_VOXELS)
    if math.prod(sizes) > limit:
        raise InputError(
            f"{what} {' × '.join(map(str, sizes))} voxels, past the limit of {limit:,}.",
            "Check the file's size and spacing. If they are right, raise the limit with the environment "
            "variable SEGATTN_MAX_VOXELS.",
            file,
        )


def within_case_limit(cases: Iterable[T], file: Location) -> list[T]:
    """The cases, or the rows or files that stand for one each. Nothing past the limit is taken from `cases`."""
    limit = _limit("SEGATTN_MAX_CASES", MAX_CASES)
    taken = list(islice(cases, limit + 1))
    if len(taken) > limit:
        raise InputError(
            f"There are more cases than the limit of {limit:,}.",
            "Take a part of them, or raise the limit with the environment variable SEGATTN_MAX_CASES.",
            file,
        )
    return taken


def _limit(variable: str, default: int) -> int:
    setting = os.environ.get(variable, str(default))
    try:
        return min(max(int(float(setting)), 0), sys.maxsize - 1)
    except (ValueError, OverflowError):
        raise InputError(f"{variable} is {setting!r}.", f"Set it to a number, such as {2 * default}.") from None


@refusing_os_errors("read the file")
def read_text(path: Path, max_bytes: int) -> str:
    """The text of a UTF-8 file that a user wrote, with or without a byte order mark."""
    try:
        if path.stat().st_size > max_bytes:
            cause = f"The file is larger than the limit of {max_bytes >> 20} MiB."
            raise InputError(cause, "Check that it is the file you meant.", path)
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("The file is not UTF-8 text.", "Save it as UTF-8.", path) from None


@contextmanager
def reading_json(path: Path, cause: str, remedy: str) -> Iterator[Any]:
    """Yield the content of a JSON file, for the block to take apart.

    The file is refused in the given words if it is not JSON, or if the block fails on a missing or wrong value.
    """
    try:
        yield json.loads(read_text(path, MAX_MANIFEST_BYTES))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(cause, remedy, path) from None
