"""Paths as users write them."""

from dataclasses import replace
from pathlib import Path

from segattn.data.cases import Case, FoundCases, Use
from segattn.errors import AnyPath, InputError, Problem, Severity

# Up to so many missing files are each named, even if there are no others.
_FEW_FILES = 10


def require_path(path: AnyPath) -> Path:
    if not Path(path).exists():
        raise InputError("There is no such file or folder.", "Check the path.", path)
    return Path(path)


def listed_path(text: str, manifest: Path) -> Path:
    """The path that a manifest or dataset.json means, whichever system it was written on."""
    return manifest.parent / text.strip().replace("\\", "/")


def existing_cases(listed: list[Case], manifest: Path, use: Use) -> FoundCases:
    """The cases of a manifest or dataset.json whose files all exist, and a problem for each file that does not.

    A reference whose scan is missing stays, without images.
    """
    cases, problems = [], []
    cause = f"{manifest.name} lists this file, but it does not exist."
    remedy = f"Add the file, or correct {manifest.name}. Its paths count from its own folder."
    needed = 0
    for case in listed:
        files = case.masks if use == "evaluation" else (*case.images, *case.masks)
        needed += len(files)
        if missing := [file for file in files if not file.exists()]:
            severity: Severity = "warning" if case.split == "test" and use == "training" else "error"
            problems += [Problem(severity, cause, remedy, str(file)) for file in missing]
        elif use == "evaluation" and not all(map(Path.exists, case.images)):
            cases.append(replace(case, images=()))
        else:
            cases.append(case)
    if len(problems) == needed > _FEW_FILES:
        cause = f"None of the {needed:,} files that it lists exists, such as {problems[0].file}."
        return [], [Problem("error", cause, "Correct its paths, which count from its own folder.", str(manifest))]
    return cases, problems
