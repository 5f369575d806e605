"""How far a study is. Any number of jobs may share it, so each keeps a record of its own."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from segattn.errors import AnyPath, InputError
from segattn.runs.folder import REPORT, STUDY, RunFolder
from segattn.runs.job_record import JOBS, JobRecord
from segattn.runs.status import Status, fold_status, foremost, whole_of
from segattn.studies.folder import COMPARISON, POOLED, TASKS, StudyFolder


@contextmanager
def study_job(out: AnyPath) -> Iterator[JobRecord]:
    """Keep a record of this job. Unless it is refused, its end replaces what earlier jobs came to."""
    root = StudyFolder(out).root
    is_new = not root.exists()
    record = JobRecord(root / JOBS / f"{uuid4().hex}.json")
    with record.kept():
        try:
            yield record
        except InputError:
            record.remove()
            # A first job that is refused leaves nothing behind.
            if is_new and list(root.iterdir()) == [root / JOBS]:
                shutil.rmtree(root, ignore_errors=True)
            raise
        except BaseException:
            _forget_ended_jobs(root)
            raise
        _forget_ended_jobs(root)


def holds_a_study(root: Path) -> bool:
    """A study's first job measures the device before it writes the design."""
    is_recorded = (root / STUDY).exists() or (root / POOLED).exists()
    return is_recorded or (not RunFolder(root).holds_a_run and bool(_jobs(root)))


def study_status(root: Path) -> Status:
    runs = {}
    for folder in study_runs(root):
        for fold in folder.folds_here()[1:] or [None]:
            name = folder.root.relative_to(root).as_posix() + ("" if fold is None else f", fold {fold}")
            runs[name] = fold_status(folder, fold)
    if jobs := [status for _, status in _jobs(root)]:
        return whole_of(runs, foremost(jobs))
    if (root / REPORT).exists():
        return whole_of(runs, Status("finished"))
    return whole_of(runs, Status("paused", "No job is working on it."))


def study_runs(root: Path) -> list[RunFolder]:
    """The runs that have been begun, with those of its tasks, or of the comparison that ends a selection."""
    studies = (root, root / COMPARISON, *sorted(root.glob(f"{TASKS}/*")))
    return [RunFolder(run) for study in studies for run in sorted(study.glob("runs/*/seed*"))]


def _forget_ended_jobs(root: Path) -> None:
    for record, status in _jobs(root):
        if status.state != "running":
            record.remove()


def _jobs(root: Path) -> list[tuple[JobRecord, Status]]:
    records = map(JobRecord, (root / JOBS).glob("[!.]*.json"))
    return [(record, Status(*found)) for record in records if (found := record.read())]
