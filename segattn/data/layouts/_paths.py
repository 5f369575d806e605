"""Paths as users write them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from segattn.data.cases import Case, FoundCases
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


def listed_path(text: str, manifest: Path) -> Path:
    """The path that a manifest or dataset.json means, whichever system it was written on."""
    return manifest.parent / text.strip().replace("\\", "/")


def existing_cases(listed: list[Case], manifest: Path) -> FoundCases:
    """The cases of a manifest or dataset.json whose files all exist, and a problem for each file that does not."""
    cases, problems = [], []
    remedy = f"Add the file, or correct {manifest.name}. Its paths count from its own folder."
    for case in listed:
        missing = [file for file in (*case.images, *case.masks) if not file.exists()]
        for file in missing:
            cause = f"{manifest.name} lists this file for the case {case.name!r}, but it does not exist."
            problems.append(Problem("warning" if case.split == "test" else "error", cause, remedy, str(file)))
        if not missing:
            cases.append(case)
    return cases, problems
