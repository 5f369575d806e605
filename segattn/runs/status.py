"""How far a run is, read from its folder alone."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from typing import Any

from segattn.errors import InputError
from segattn.runs.folder import RESULT, RunFolder, read_record
from segattn.runs.job_record import State

# A whole has the first of these states that any of its parts has.
_PRECEDENCE: tuple[State, ...] = ("running", "failed", "paused", "finished")


@dataclass(frozen=True)
class Status:
    """The state of a run, a fold or a study.

    Attributes:
        state: "running", "paused", "failed" or "finished".
        reason: Why it is paused or has failed. Otherwise it is empty.
        steps: The training steps that are saved, in all its parts together.
        parts: By name, the status of each fold of a cross-validation, or of each run that a study has begun.

    Example:
        >>> status = segattn.status("runs/first")
        >>> status.state, status.parts
        ('finished', {})
    """

    state: State
    reason: str = ""
    steps: int = 0
    parts: dict[str, "Status"] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        """What `segattn status --json` prints."""
        return asdict(self)


def run_status(folder: RunFolder, fold: int | None) -> Status:
    """The status of one fold or, with None, of the whole run."""
    stored = folder.read()
    if stored is None:
        raise InputError("No run or study has been begun here.", "Give the --out of one.", folder.root)
    folds = range(len(stored.split.folds) if stored.resolved.folds else 0)
    if fold is not None and fold not in folds:
        remedy = f"Choose from 0 to {folds[-1]}." if folds else "Leave out --fold."
        raise InputError(f"The run has no fold {fold}.", remedy, folder.root)
    if fold is not None or not folds:
        return fold_status(folder, fold)
    parts = {f"fold {number}": fold_status(folder, number) for number in folds}
    return whole_of(parts, foremost(parts.values()))


def fold_status(folder: RunFolder, fold: int | None) -> Status:
    recorded = folder.job_record(fold).read()
    result = folder.fold_root(fold) / RESULT
    if not recorded and result.exists():
        return Status("finished", steps=read_record(result, "steps")["steps"])
    checkpoints = folder.checkpoints(fold).glob("step-*[0-9].ckpt")
    steps = max((int(file.stem.removeprefix("step-")) for file in checkpoints), default=0)
    if recorded:
        return Status(*recorded, steps)
    # Earlier releases kept no record of their jobs.
    return Status("paused", "No job is working on it." if steps else "It has not been begun.", steps)


def foremost(statuses: Collection[Status]) -> Status:
    return min(statuses, key=lambda status: _PRECEDENCE.index(status.state))


def whole_of(parts: dict[str, Status], deciding: Status) -> Status:
    return Status(deciding.state, deciding.reason, sum(part.steps for part in parts.values()), parts)


def last_saved(folder: RunFolder, fold: int | None) -> float:
    """When this fold or, with None, any fold last wrote a checkpoint or its result, as a timestamp. 0 if never."""
    files = []
    for number in folder.folds_here() if fold is None else [fold]:
        files += [*folder.checkpoints(number).glob("step-*.ckpt"), *folder.fold_root(number).glob(RESULT)]
    return max((file.stat().st_mtime for file in files), default=0)
