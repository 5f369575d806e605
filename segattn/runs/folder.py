"""A run folder: the files that describe the run, the places of its folds, and the locks that let jobs share it."""

import json
import platform
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from segattn.config import Plan, Settings
from segattn.config.files import load_settings, settings_yaml
from segattn.config.schema import validated
from segattn.data.split_record import SPLIT, SplitRecord
from segattn.errors import InputError, require_format
from segattn.evaluation.summary import SCORE_FILES
from segattn.runs.dataset import CheckedDataset
from segattn.runs.job import Job
from segattn.runtime.limits import MAX_MANIFEST_BYTES, read_text
from segattn.runtime.outputs import OutputFolder, json_text

RUN_FORMAT_VERSION = 1
# Each is written last: the first once a run is planned, and the second once it, or a fold, is finished.
ENVIRONMENT, RESULT = "environment.json", "result.json"
REPORT, STUDY = "report.html", "study.json"
_FILES = (
    *(ENVIRONMENT, RESULT, "config.yaml", "plan.json", SPLIT, "metrics.csv", REPORT),
    *("model", "model/model.json", "model/weights.safetensors"),
    *(f"validation/{name}" for name in SCORE_FILES),
)
_PACKAGES = ("segattn", "torch", "monai", "pytorch-lightning", "numpy", "scipy", "nibabel")
# These say where and how carefully a job works, and not what it trains.
FREE_KEYS = ("device", "training.precision", "training.workers", "training.checkpoint_every")


@dataclass(frozen=True)
class StoredRun:
    """What a run was asked for, by dotted key, and what was made of that."""

    requested: dict[str, Any]
    settings: Settings
    plan: Plan
    split: SplitRecord

    def differences(self, settings: Settings, *, defaults_count: bool) -> list[str]:
        """How other settings depart from these. A key that they leave out counts only with `defaults_count`."""
        given, resolved, defaults = _request(settings), flat_settings(self.settings), flat_settings(Settings())
        if defaults_count:
            given = {key: defaults[key] for key in self.requested} | given
        return [
            f"`{key}` is {value}, and was {self.requested.get(key, resolved[key])}"
            for key, value in given.items()
            if key not in FREE_KEYS and value not in (resolved[key], self.requested.get(key, defaults[key]))
        ]

    def data_differences(self, survey: CheckedDataset) -> list[str]:
        """How a dataset, or what it says of its cases, departs from the one that the run was begun on."""
        differences = self.split.differences(*survey.hashes())
        names = {"labels": survey.fingerprint.labels.declaration(), "channels": list(survey.fingerprint.channels)}
        for kind, now in names.items():
            if now != (before := getattr(self.plan, kind)):
                differences.append(f"the {kind} are {now}, and were {before}")
        patients = {case.name: case.group for case in survey.cases}
        for fold in self.split.folds:
            if both := {*map(patients.get, fold.training)} & {*map(patients.get, fold.validation)} - {None}:
                return [*differences, f"patient {both.pop()} is now on both sides of its split"]
        return differences

    def for_job(self, settings: Settings) -> Settings:
        """The resolved settings, with what a job is free to choose anew."""
        return load_settings(self.settings.model_dump(), job_keys(settings))


class RunFolder:
    def __init__(self, root: str | PathLike[str]) -> None:
        self.root = OutputFolder(root).root
        # The run's own copy of the model of --init, which may change or move before the last fold starts.
        self.parent_model = self.root / "checkpoints" / "init"

    def admit(self, settings: Settings, job: Job) -> Settings:
        """Refuse now what cannot go here. For a resume, return the settings that the run was begun with."""
        if settings.init and Path(settings.init).resolve().is_relative_to(self.root.resolve()):
            raise InputError("The model to start from lies in this run's folder.", "Choose another --out.", self.root)
        if (self.root / STUDY).exists():
            raise InputError("This is the folder of a study.", "Choose another --out.", self.root)
        joins = job.resume or (isinstance(settings.fold, int) and not job.overwrite)
        if joins and (stored := self.read()):
            self.require_same(stored.differences(settings, defaults_count=not job.resume))
            return load_settings(None, stored.requested | job_keys(settings))
        if not (job.overwrite or joins) and (self.root / ENVIRONMENT).exists():
            raise InputError(
                "A run exists here already.", "Pass --resume or --overwrite, or choose another --out.", self.root
            )
        # With `joins`, what lies here without a description is from a job that was killed while it wrote one.
        OutputFolder(self.root).claim(*_FILES, overwrite=job.overwrite or joins, remedy="Pass --resume or --overwrite")
        return settings

    def require_same(self, differences: list[str]) -> None:
        if differences:
            raise InputError(
                f"The run here is another one: {'; '.join(differences)}.",
                "Go on with it as it was, or choose another --out. To train a finished run further, use --init.",
                self.root,
            )

    def read(self) -> StoredRun | None:
        if not (self.root / ENVIRONMENT).is_file():
            return None
        environment = read_record(self.root / ENVIRONMENT, "format_version", "requested")
        require_format("run", environment["format_version"], RUN_FORMAT_VERSION, self.root)
        split = SplitRecord.read(self.root)
        if split is None or not (self.root / "config.yaml").is_file():
            raise InputError(f"The run has lost its {SPLIT} or its config.yaml.", "Restore it.", self.root)
        plan = validated(Plan, read_record(self.root / "plan.json"), self.root / "plan.json")
        return StoredRun(environment["requested"], load_settings(self.root / "config.yaml"), plan, split)

    def clear(self) -> None:
        """Remove whatever run was here."""
        OutputFolder(self.root).clear(ENVIRONMENT)
        OutputFolder(self.parent_model).clear("model.json", "weights.safetensors")
        for fold in [None, *self._folds_here()]:
            self.clear_fold(fold)

    def write(
        self, asked: Settings, resolved: Settings, plan: Plan, split: SplitRecord, machine: dict[str, Any]
    ) -> None:
        environment = {
            "format_version": RUN_FORMAT_VERSION,
            "python": platform.python_version(),
            "platform": platform.platform(),
            **machine,
            "packages": {package: version(package) for package in _PACKAGES},
            "requested": _request(asked),
        }
        folder = OutputFolder(self.root)
        folder.write_text("config.yaml", settings_yaml(resolved))
        folder.write_text("plan.json", json_text(plan.model_dump(mode="json")))
        folder.write_text(SPLIT, json_text(split.to_json()))
        folder.write_text(ENVIRONMENT, json_text(environment))

    def fold_root(self, fold: int | None) -> Path:
        """Where a fold's results go. None stands for the one network of a run without folds."""
        return self.root if fold is None else self.root / "folds" / str(fold)

    def checkpoints(self, fold: int | None) -> Path:
        return self.root / "checkpoints" / ("" if fold is None else f"fold-{fold}")

    def begun(self) -> set[int | None]:
        """The folds that have work to lose."""
        return {
            fold
            for fold in [None, *self._folds_here()]
            if (self.fold_root(fold) / RESULT).exists() or any(self.checkpoints(fold).glob("step-*.ckpt"))
        }

    def clear_fold(self, fold: int | None) -> None:
        OutputFolder(self.fold_root(fold)).clear(*_FILES)
        curves = (self.fold_root(fold) / "tensorboard").glob("events.out.tfevents.*")
        for file in (*self.checkpoints(fold).glob("step-*.ckpt"), *curves):
            file.unlink()

    def planning(self) -> FileLock:
        """The lock to hold while the run's own files are read or written. Other jobs wait for it."""
        return FileLock(self.root / ".locks" / "run")

    @contextmanager
    def occupying(self, folds: Iterable[int | None]) -> Iterator[None]:
        """Keep other processes off these folds. A lock ends with its process, however that ends."""
        with ExitStack() as stack:
            for fold in folds:
                try:
                    stack.enter_context(
                        FileLock(self.root / ".locks" / f"fold-{fold}".removesuffix("-None"), timeout=0)
                    )
                except Timeout:
                    what = "this run" if fold is None else f"fold {fold} of this run"
                    raise InputError(f"Another process is training {what}.", "Wait, or stop it.", self.root) from None
            yield

    def require_idle(self) -> None:
        with self.occupying([None, *self._folds_here()]):
            pass

    def _folds_here(self) -> list[int]:
        names = [
            path.name.removeprefix("fold-") for pattern in ("folds/*", ".locks/*") for path in self.root.glob(pattern)
        ]
        return sorted({int(name) for name in names if name.isdecimal()})


def require_no_run(folder: OutputFolder) -> None:
    if folder.existing("plan.json", STUDY):
        cause = "This is a run folder or a study, with a report of its own."
        raise InputError(cause, "Choose another --out.", folder.root)


def read_record(file: Path, *keys: str) -> dict[str, Any]:
    """One of a run's JSON files, which must have these keys."""
    try:
        record = dict(json.loads(read_text(file, MAX_MANIFEST_BYTES)))
        return record | {key: record[key] for key in keys}
    except (ValueError, KeyError, TypeError):
        raise InputError(
            "This file of the run is damaged.", "Restore it, or start again with --overwrite.", file
        ) from None


def _request(settings: Settings) -> dict[str, Any]:
    """The keys that were set, but for a fold's number, which only picks this job's part of the run."""
    given = {key: value for key, value in settings.given().items() if value is not None}
    return {key: value for key, value in given.items() if key != "fold" or value == "all"}


def job_keys(settings: Settings) -> dict[str, Any]:
    chosen = {key: value for key, value in settings.given().items() if key in FREE_KEYS}
    return chosen | ({"fold": settings.fold} if isinstance(settings.fold, int) else {})


def flat_settings(settings: Settings) -> dict[str, Any]:
    return Settings(**settings.model_dump()).given()
