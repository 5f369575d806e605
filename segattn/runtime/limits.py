"""The limits on input, which are enforced before anything is allocated. docs/data.md states them."""

import math
import os
from collections.abc import Iterable
from pathlib import Path

from segattn.errors import InputError, Location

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


def read_text(path: Path, max_bytes: int) -> str:
    """The text of a UTF-8 file that a user wrote, with or without a byte order mark."""
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(
                f"The file is larger than the limit of {max_bytes >> 20} MiB.",
                "Check that it is the file you meant.",
                path,
            )
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("The file is not UTF-8 text.", "Save it as UTF-8.", path) from None
    except OSError as error:
        raise InputError(f"Cannot read the file: {error.strerror}.", "Check the path.", path) from None
