"""The limits on input, and reading text within them.

A limit is enforced before anything is allocated. docs/data.md states them all.
"""

import json
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from segattn.errors import InputError, Location, refusing_os_errors

MAX_VOXELS = 2_000_000_000
MAX_CLASSES = 1000
MAX_CONFIG_BYTES = 1 << 20
MAX_CONFIG_VALUES = 100_000
MAX_NESTING = 20
MAX_MANIFEST_BYTES = 64 << 20


def require_voxels(shape: Iterable[int], file: Location, what: str = "The header declares") -> None:
    """Refuse a grid past the voxel limit, which counts channels too."""
    sizes = [int(size) for size in shape]
    setting = os.environ.get("SEGATTN_MAX_VOXELS", str(MAX_VOXELS))
    try:
        limit = int(float(setting))
    except (ValueError, OverflowError):
        raise InputError(f"SEGATTN_MAX_VOXELS is {setting!r}.", "Set it to a number, such as 4e9.") from None
    if math.prod(sizes) > limit:
        raise InputError(
            f"{what} {' × '.join(map(str, sizes))} voxels, past the limit of {limit:,}.",
            "Check the file's size and spacing. If they are right, raise the limit with the environment "
            "variable SEGATTN_MAX_VOXELS.",
            file,
        )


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
