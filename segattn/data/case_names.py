"""The names of cases: safe as file names, and distinct on any file system."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from segattn.data.cases import Case
from segattn.errors import Location, Problem, listing
from segattn.io import case_name

_UNSAFE = re.compile(r"^\.+|[/\\\x00-\x1f]" + (r'|[<>:"|?*]' if os.name == "nt" else ""))
# File systems allow 255 bytes, and an extension is still to come.
_MAX_NAME_BYTES = 240


def safe_name(text: str) -> str:
    """A name that is one visible file in whatever folder it is joined to."""
    name = _UNSAFE.sub("_", text)[:_MAX_NAME_BYTES]
    while len(name.encode(errors="replace")) > _MAX_NAME_BYTES:
        name = name[:-1]
    return name or "_"


def name_of(path: Path) -> str:
    """The name of the case that a file or series folder holds."""
    return safe_name(case_name(path))


def folded(name: str) -> str:
    """A name as it is compared by a file system that ignores letter case and the encoding of accents."""
    return unicodedata.normalize("NFC", name).casefold()


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """The files' names or, where those repeat as in `p1/ct` and `p2/ct`, the paths' differing parts."""
    names = [name_of(path) for path in paths]
    if all(name.endswith("_0000") for name in names):
        names = [safe_name(name.removesuffix("_0000")) for name in names]
    if len(set(names)) == len(set(paths)):
        return names
    parts = [(*path.parent.parts, name) for path, name in zip(paths, names, strict=True)]
    shared = set(parts[0]).intersection(*parts)
    return [safe_name("_".join(part for part in row if part not in shared) or row[-1]) for row in parts]


def renamed(cases: Iterable[Case], own_names: Iterable[str], file: Location = None) -> list[Problem]:
    """A note if any case has another name among these cases than it would have alone."""
    changed = [(case, own) for case, own in zip(cases, own_names, strict=True) if case.name != own]
    if not changed:
        return []
    case, own = changed[0]
    return [
        Problem(
            "note",
            f"The names of {len(changed)} case(s) depend on the other scans in this batch: {case.file} is "
            f"{case.name!r} here, and alone it would be {own!r}.",
            "For names that are the same in every batch, give them in the `case` column of a manifest.",
            str(file or ""),
        )
    ]


def name_clashes(cases: Iterable[Case]) -> list[Problem]:
    """An error for each name that several cases would share."""
    by_name = defaultdict(list)
    for case in cases:
        by_name[folded(case.name)].append(case)
    return [
        Problem(
            "error",
            f"This scan would share the name {first.name!r} with {listing(case.file for case in others)}.",
            "Keep one of them, or give each a name of its own in the `case` column of a manifest.",
            first.file,
        )
        for first, *others in by_name.values()
        if others
    ]
