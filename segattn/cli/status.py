"""The command that tells a script how far a run is. Its docstring is the text of `--help`."""

from datetime import datetime
from pathlib import Path

import segattn
from segattn.cli.options import PAUSED
from segattn.cli.tables import print_json, print_line, print_table
from segattn.errors import InputError

_EXIT_CODES = {"finished": 0, "failed": 1, "running": 3, "paused": PAUSED}


def status(run: Path, /, *, fold: int | None = None, since: str | None = None, json: bool = False) -> int:
    """Say whether a run or a study is finished (exit code 0), failed (1), running (3) or paused (75).

    Args:
        run: A run folder, or a study's folder.
        fold: Ask about this fold of a cross-validation only.
        since: Count a pause as a failure if no work has been saved since this time, as `date -Iseconds` prints it.
        json: Print JSON.
    """
    found = segattn.status(run, fold=fold, since=None if since is None else _parse_time(since))
    if json:
        print_json(found.to_json())
        return _EXIT_CODES[found.state]
    if found.parts:
        rows = ([name, part.state, str(part.steps), part.reason] for name, part in found.parts.items())
        print_table(["Part", "State", "Steps", "Reason"], rows)
    name = run if fold is None else f"{run}, fold {fold}"
    print_line(f"{name}: {found.state}, with {found.steps} steps saved. {found.reason}".strip())
    return _EXIT_CODES[found.state]


def _parse_time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"--since cannot be {text!r}.", "Give a time such as 2026-01-31T18:00:00.") from None
