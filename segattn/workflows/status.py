"""`segattn status`: whether a run or a study is running, paused, failed or finished."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path

from segattn.errors import AnyPath, InputError
from segattn.runs.folder import RunFolder
from segattn.runs.status import Status, last_saved, run_status
from segattn.studies.status import holds_a_study, study_runs, study_status


def status(run: AnyPath, *, fold: int | None = None, since: datetime | None = None) -> Status:
    """Say how far a run or a study is, from its folder alone. This may be called while jobs are working on it.

    Args:
        run: A run folder, or a study's folder.
        fold: Ask about this fold of a cross-validation only.
        since: Count a pause as a failure if no work has been saved since then. Give the time at which the last job
            began, so that a job that cannot even start is not repeated for ever.

    Returns:
        The state and its reason, with those of each fold or of each of the study's runs.

    Raises:
        InputError: No run or study has been begun there, or it has no such fold.

    Example:
        >>> segattn.status("runs/first").state
        'finished'
    """
    root = Path(run)
    if holds_a_study(root):
        if fold is not None:
            raise InputError("This is the folder of a study.", "Leave out --fold.", root)
        found, folders = study_status(root), study_runs(root)
    else:
        found, folders = run_status(RunFolder(root), fold), [RunFolder(root)]
    if since and found.state == "paused" and all(last_saved(each, fold) < since.timestamp() for each in folders):
        return replace(found, state="failed", reason=f"No work has been saved since {since}.")
    return found
