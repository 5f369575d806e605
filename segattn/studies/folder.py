"""A study's folder: the record of its design, the scores of its finished runs, and the locks by which jobs share it."""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import BaseFileLock

from segattn.config import Settings
from segattn.config.settings import FORMAT_1_READING
from segattn.data.split_file import Fold, folds_text
from segattn.errors import AnyPath, InputError, require_format
from segattn.evaluation.comparison import Trial
from segattn.evaluation.summary import Evaluation, summarize
from segattn.runs.dataset import CheckedDataset
from segattn.runs.folder import FREE_KEYS, REPORT, STUDY, RunFolder, flat_settings, read_record
from segattn.runtime.locks import file_lock, lock_or_refuse
from segattn.runtime.outputs import OutputFolder, json_text
from segattn.runtime.partial_files import remove_abandoned

STUDY_FORMAT_VERSION = 2
# A selection writes this config, and its last comparison into this subfolder.
CONFIG, COMPARISON = "config.yaml", "comparison"
# A study of several datasets lists them in this file, and keeps the study of each under this subfolder.
POOLED, TASKS = "tasks.json", "tasks"
# The study's split, under the name by which nnU-Net looks for one.
SPLITS = "splits_final.json"
_COSTS = ("parameters", "steps", "seconds")
TABLES = ("table.csv", "table.md", "table.tex")
_RESULTS = (REPORT, "results.json", "scores.csv", CONFIG, "frequencies.png", *TABLES)


class RunId(NamedTuple):
    """Which of a study's networks is meant. A fold of None stands for a split without folds."""

    arm: str
    seed: int
    fold: int | None

    @property
    def name(self) -> str:
        return f"{self.arm}/seed{self.seed}" + ("" if self.fold is None else f"-fold{self.fold}")


def identity(settings: Settings, dataset: CheckedDataset, test: CheckedDataset | None) -> dict[str, Any]:
    """What two jobs must agree on to be working on one study."""
    splits = settings.splits and hashlib.sha256(Path(settings.splits).read_bytes()).hexdigest()
    return _shared(settings) | {"splits": splits, "dataset": _digest(dataset), "test": test and _digest(test)}


def _shared(settings: Settings) -> dict[str, Any]:
    return {key: value for key, value in flat_settings(settings).items() if key not in (*FREE_KEYS, "gate", "splits")}


def _digest(dataset: CheckedDataset) -> str:
    cases = [
        (each.case.name, each.case.group, each.case.split, each.digest, each.mask_digest)
        for each in dataset.report.cases
    ]
    content = [cases, dataset.fingerprint.labels.declaration(), dataset.fingerprint.channels]
    if dataset.sizes:
        content.append(dataset.sizes)
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _change(key: str, now: object, was: object) -> str:
    is_a_hash = key in ("dataset", "test", "splits")
    return f"the {key} cases differ" if is_a_hash else f"`{key}` is {now}, and was {was}"


class StudyFolder:
    def __init__(self, root: AnyPath) -> None:
        self.root = OutputFolder(root).root
        if (self.root / "plan.json").exists():
            raise InputError("This is a run folder.", "Choose another --out.", self.root)

    @property
    def outputs(self) -> OutputFolder:
        """With a fresh ledger, since other jobs write here too."""
        return OutputFolder(self.root)

    def lock(self, run: RunId | None = None) -> BaseFileLock:
        """The lock of one run or, without a run, the one to hold while the study's own files are read and written."""
        return file_lock(self.root / ".locks" / ("study" if run is None else f"units/{run.name}"))

    def read_record(self) -> dict[str, Any]:
        """The study's record, in the newest format."""
        record = read_record(self.root / STUDY, "format_version", "identity", "shared", "speed", "arms")
        require_format("study", record["format_version"], STUDY_FORMAT_VERSION, self.root)
        if record.pop("format_version") == 1:
            record["identity"] = _shared(Settings()) | record["identity"] | FORMAT_1_READING
            for arm in record["arms"].values():
                arm["resolved"] |= FORMAT_1_READING
        return record

    def join(self, wanted: dict[str, Any], *, overwrite: bool) -> dict[str, Any] | None:
        """The record of the study that is here, if it is this one. None if a new one is to begin."""
        if (self.root / POOLED).exists():
            raise InputError("This is the study of several datasets.", "Give them all, or another --out.", self.root)
        if overwrite or not (self.root / STUDY).exists():
            self.outputs.claim(STUDY, *_RESULTS, overwrite=overwrite)
            return None
        record = self.read_record()
        changed = [
            _change(key, wanted.get(key), was) for key, was in record["identity"].items() if wanted.get(key) != was
        ]
        if changed:
            remedy = "Give the options that it was begun with, pass --overwrite, or choose another --out."
            raise InputError(f"The study here is another one: {'; '.join(changed)}.", remedy, self.root)
        return record

    @contextmanager
    def without_jobs(self) -> Iterator[None]:
        """Refuse if a job is training a run here, and let none begin one."""
        with ExitStack() as stack:
            refusal = InputError("Another job is working on this study.", "Wait, or stop it.", self.root)
            for lock in self.root.glob(".locks/units/*/seed*"):
                stack.enter_context(lock_or_refuse(lock, refusal))
            yield

    def clear(self) -> None:
        """Remove whatever study was here. Do so `without_jobs`."""
        arms: Collection[str] = ()
        with suppress(InputError):
            arms = read_record(self.root / STUDY, "arms")["arms"]
        for run in self.root.glob("runs/*/seed*"):
            if run.parent.name in arms:
                RunFolder(run).clear()
        self.outputs.clear("scores", *_RESULTS, SPLITS, STUDY)

    def remove_abandoned(self) -> None:
        """Clear away the files that a killed job left half written. Each run clears its own."""
        remove_abandoned([*self.root.glob(".*"), *self.root.glob("scores/*/.*")])

    def write_record(self, record: dict[str, Any]) -> None:
        self.outputs.write_text(STUDY, json_text({"format_version": STUDY_FORMAT_VERSION} | record))

    def write_splits(self, folds: Iterable[Fold]) -> None:
        """Tell other tools which cases to train on. A file of that name may be the user's own --splits, and stays."""
        if not (self.root / SPLITS).exists():
            self.outputs.write_text(SPLITS, folds_text(folds))

    def run(self, run: RunId) -> RunFolder:
        return RunFolder(self.root / "runs" / run.arm / f"seed{run.seed}")

    def is_done(self, run: RunId) -> bool:
        return (self.root / "scores" / f"{run.name}.json").exists()

    def write_trial(self, run: RunId, trial: Trial) -> None:
        costs = {key: getattr(trial, key) for key in _COSTS}
        self.outputs.write_text(f"scores/{run.name}.json", json_text(costs | _scores(trial.evaluation)))

    def read_trial(self, run: RunId) -> Trial:
        stored = read_record(self.root / "scores" / f"{run.name}.json", "cases", "labels", *_COSTS)
        evaluation = summarize(stored["cases"], stored["labels"])
        return Trial(run.seed, run.fold, evaluation, *(stored[key] for key in _COSTS))

    def write_outside(self, arm: str, evaluation: Evaluation) -> None:
        """Keep the scores of another tool's masks, so that the arm stays when the masks are gone."""
        self.outputs.write_text(f"scores/{arm}/masks.json", json_text(_scores(evaluation)))

    def read_outside(self, arm: str) -> Evaluation:
        stored = read_record(self.root / "scores" / arm / "masks.json", "cases", "labels")
        return summarize(stored["cases"], stored["labels"])


def _scores(evaluation: Evaluation) -> dict[str, Any]:
    return {"labels": list(evaluation.labels), "cases": evaluation.cases}
