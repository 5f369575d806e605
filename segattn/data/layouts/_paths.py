"""Paths as users write them."""

from pathlib import Path

from segattn.data.cases import Case, FoundCases
from segattn.errors import AnyPath, InputError, Problem


def require_path(path: AnyPath) -> Path:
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
