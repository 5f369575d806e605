"""Paths as users write them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from segattn.data.cases import Case
from segattn.errors import InputError, Problem


@contextmanager
def refusing_os_errors() -> Iterator[None]:
    """Turn a folder that may not be listed, and the like, into a refusal."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot read this path: {error.strerror}.", "Check it and its permissions.", error.filename
        ) from None


def require_path(path: str | os.PathLike[str]) -> Path:
    if not Path(path).exists():
        raise InputError("There is no such file or folder.", "Check the path.", path)
    return Path(path)


def listed_path(text: str, listing: Path) -> Path:
    """The path that a manifest or dataset.json means, whichever system it was written on."""
    return listing.parent / text.strip().replace("\\", "/")


def missing_files(case: Case, listing: Path) -> list[Problem]:
    """A problem for each file that a listing names but that is not there."""
    return [
        Problem(
            "warning" if case.split == "test" else "error",
            f"{listing.name} lists this file for the case {case.name!r}, but it does not exist.",
            f"Add the file, or correct {listing.name}. Its paths count from its own folder.",
            str(file),
        )
        for file in (*case.images, *case.masks)
        if not file.exists()
    ]
