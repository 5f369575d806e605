"""The series and the structure sets that lie anywhere under a folder."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from segattn.data.case_names import safe_name
from segattn.errors import Problem
from segattn.io.formats.dicom.survey import Series, series_in
from segattn.io.paths import is_structure_set, suffix_of, visible_entries


def structure_sets(root: Path) -> Iterator[Path]:
    return (file for folder in _folders(root) for file in visible_entries(folder) if is_structure_set(file))


def find_series(root: Path) -> tuple[list[Series], list[Problem]]:
    """Every series, and a problem for each file that cannot be read."""
    found = [series_in(folder) for folder in _folders(root)]
    return [each for series, _ in found for each in series], [each for _, problems in found for each in problems]


def series_names(paths: Sequence[Path], root: Path) -> dict[Path, str]:
    """A name for each series: the outermost folders that tell it from all others, such as the patient's."""
    parts = {path: _parts(path, root) for path in paths}
    shared = len(os.path.commonprefix(list(parts.values())))  # noqa: RUF071 (these are lists of names)
    users = defaultdict(set)
    for path, own in parts.items():
        for length in range(1, len(own) + 1):
            users[own[:length]].add(path)
    names = {}
    for path, own in parts.items():
        length = next((length for length in range(1, len(own)) if len(users[own[:length]]) == 1), len(own))
        names[path] = safe_name("_".join(own[min(shared, length - 1) : length])) if own else root.resolve().name
    return names


def _parts(path: Path, root: Path) -> tuple[str, ...]:
    named = path if path.is_dir() else path.with_name(path.name[: len(path.name) - len(suffix_of(path))])
    return named.relative_to(root).parts


def _folders(root: Path) -> Iterator[Path]:
    """The folder and all below it. One that several links lead to comes once."""
    waiting, seen = [root], set()
    while waiting:
        folder = waiting.pop()
        if folder.resolve() not in seen:
            seen.add(folder.resolve())
            waiting += filter(Path.is_dir, reversed(visible_entries(folder)))
            yield folder
