"""A run folder: the files that describe the run, the places of its folds, and the locks that let jobs share it."""

import platform
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from segattn.config import Plan, Settings
from segattn.config.files import load_settings, settings_yaml
from segattn.config.schema import validated
from segattn.config.settings import FORMAT_1_READING
from segattn.data.split_record import SPLIT, SplitRecord
from segattn.errors import AnyPath, InputError, require_format
from segattn.evaluation.summary import SCORE_FILES
from segattn.runs.dataset import CheckedDataset
from segattn.runs.description import RunDescription
from segattn.runs.job import Job
from segattn.runs.job_record import JOBS, JobRecord
from segattn.runtime.limits import reading_json
from segattn.runtime.locks import file_lock, lock_or_refuse
from segattn.runtime.outputs import OutputFolder, json_text, writable_folder
from segattn.runtime.partial_files import remove_abandoned

RUN_FORMAT_VERSION = 2
# The last file of a run's description, so it shows that the others are whole.
ENVIRONMENT = "environment.json"
# The last file of a finished run or fold.
RESULT = "result.json"
REPORT = "report.html"
STUDY = "study.json"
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
    """A run's description as its folder holds it. `requested` has the settings that the user gave, by dotted key."""

    requested: dict[str, Any]
    resolved: Settings
    plan: Plan
    split: SplitRecord

    def description(self, request: Settings, dataset: CheckedDataset) -> RunDescription:
        """The description for a job that joins the run, with the settings that a job is free to choose."""
        resolved = load_settings(self.resolved.model_dump(), job_keys(request))
        return RunDescription(request, resolved, self.plan, self.split, self.as_labelled(dataset, request))

    def as_labelled(self, dataset: CheckedDataset, request: Settings) -> CheckedDataset:
        """The dataset with this run's labels, which, or whose order, may have come from a model to start from."""
        may_inherit = self.resolved.init and not dataset.declares_labels(request)
        return dataset.with_labels(self.plan.label_map) if may_inherit else dataset.in_order_of(self.plan.label_map)

    def differences(self, request: Settings, *, defaults_count: bool) -> list[str]:
        """How a request departs from this run. A key that it leaves out counts only with `defaults_count`."""
        given = _requested_keys(request)
        resolved = flat_settings(self.resolved)
        defaults = flat_settings(Settings())
        if defaults_count:
            given = {key: defaults[key] for key in self.requested} | given
        return [
            f"`{key}` is {value}, and was {self.requested.get(key, resolved[key])}"
            for key, value in given.items()
            if key not in FREE_KEYS and value not in (resolved[key], self.requested.get(key, defaults[key]))
        ]

    def data_differences(self, dataset: CheckedDataset) -> list[str]:
        """How a dataset, or what it says of its cases, departs from the one that the run was begun on."""
        differences = self.split.differences(dataset.scan_hashes, dataset.mask_hashes, dataset.sizes)
        if (labels := dataset.fingerprint.labels.declaration()) != self.plan.labels:
            differences.append(f"the labels are {labels}, and were {self.plan.labels}")
        if (channels := list(dataset.fingerprint.channels)) != self.plan.channels:
            differences.append(f"the channels are {channels}, and were {self.plan.channels}")
        patient_of = {case.name: case.group for case in dataset.cases}
        for fold in self.split.folds:
            on_both_sides = set(map(patient_of.get, fold.training)) & set(map(patient_of.get, fold.validation))
            if patients := on_both_sides - {None}:
                return [*differences, f"patient {patients.pop()} is now on both sides of its split"]
        return differences


class RunFolder:
    def __init__(self, root: AnyPath) -> None:
        self.root = Path(root)
        # The run's own copy of the model of --init, which may change or move before the last fold starts.
        self.pretrained_model = self.root / "checkpoints" / "init"

    @property
    def holds_a_run(self) -> bool:
        return (self.root / ENVIRONMENT).is_file()

    def admit(self, request: Settings, job: Job) -> Settings:
        """Refuse a request that cannot go here. A job that joins a run gets the request that the run was begun with."""
        writable_folder(self.root, "--out")
        if request.init and Path(request.init).resolve().is_relative_to(self.root.resolve()):
            raise InputError("The model to start from lies in this run's folder.", "Choose another --out.", self.root)
        if (self.root / STUDY).exists():
            raise InputError("This is the folder of a study.", "Choose another --out.", self.root)
        self.remove_abandoned()
        joins = job.resume or (isinstance(request.fold, int) and not job.overwrite)
        if joins and (stored := self.read()):
            self.require_same(stored.differences(request, defaults_count=not job.resume))
            reading = stored.resolved.model_dump(include=set(FORMAT_1_READING))
            return load_settings(None, stored.requested | reading | job_keys(request))
        # A job that joins may replace files without a description: their job was killed while it wrote one.
        self.require_free(overwrite=job.overwrite or joins)
        return request

    def require_free(self, *, overwrite: bool) -> None:
        if self.holds_a_run and not overwrite:
            remedy = "Pass --resume or --overwrite, or choose another --out."
            raise InputError("A run exists here already.", remedy, self.root)
        OutputFolder(self.root).claim(*_FILES, overwrite=overwrite, remedy="Pass --resume or --overwrite")

    def require_same(self, differences: list[str]) -> None:
        if differences:
            raise InputError(
                f"The run here is another one: {'; '.join(differences)}.",
                "Go on with it as it was, or choose another --out. To train a finished run further, use --init.",
                self.root,
            )

    def read(self) -> StoredRun | None:
        if not self.holds_a_run:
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
        OutputFolder(self.pretrained_model).clear("model.json", "weights.safetensors")
        for fold in self.folds_here():
            self.clear_fold(fold)

    def write(self, description: RunDescription, **machine: object) -> None:
        environment = {
            "format_version": RUN_FORMAT_VERSION,
            "python": platform.python_version(),
            "platform": platform.platform(),
            **machine,
            "packages": {package: version(package) for package in _PACKAGES},
            "requested": _requested_keys(description.request),
        }
        folder = OutputFolder(self.root)
        folder.write_text("config.yaml", settings_yaml(description.resolved))
        folder.write_text("plan.json", json_text(description.plan.model_dump(mode="json")))
        folder.write_text(SPLIT, json_text(description.split.to_json()))
        folder.write_text(ENVIRONMENT, json_text(environment))

    def fold_root(self, fold: int | None) -> Path:
        """Where a fold's results go. None stands for the one network of a run without folds."""
        return self.root if fold is None else self.root / "folds" / str(fold)

    def checkpoints(self, fold: int | None) -> Path:
        return self.root / "checkpoints" / ("" if fold is None else f"fold-{fold}")

    def job_record(self, fold: int | None) -> JobRecord:
        return JobRecord(self.root / JOBS / f"{_fold_name(fold)}.json")

    def has_begun(self, fold: int | None) -> bool:
        """Whether a fold has work to lose."""
        return (self.fold_root(fold) / RESULT).exists() or any(self.checkpoints(fold).glob("step-*.ckpt"))

    def claim_fold(self, fold: int | None, *, overwrite: bool) -> None:
        """Make way for training this fold from its start."""
        if overwrite:
            self.clear_fold(fold)
        elif self.has_begun(fold):
            raise InputError(f"Fold {fold} has been begun.", "Pass --resume or --overwrite.", self.root)

    def clear_fold(self, fold: int | None) -> None:
        OutputFolder(self.fold_root(fold)).clear(*_FILES)
        curves = (self.fold_root(fold) / "tensorboard").glob("events.out.tfevents.*")
        for file in (*self.checkpoints(fold).glob("step-*.ckpt"), *curves):
            file.unlink()
        self.job_record(fold).remove()

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold this while the run's own files are read or written. Other jobs wait for it."""
        locks = self.root / ".locks"
        with file_lock(locks / "run"):
            try:
                yield
            except InputError:
                # A first run that is refused leaves nothing behind.
                if list(self.root.iterdir()) == [locks]:
                    shutil.rmtree(locks, ignore_errors=True)
                raise

    def remove_abandoned(self) -> None:
        """Clear away the files that a killed job left half written."""
        for name in ("checkpoints", "folds", "model", "validation", JOBS):
            remove_abandoned((self.root / name).rglob(".*"))
        remove_abandoned(self.root.glob(".*"))

    @contextmanager
    def occupying(self, folds: Iterable[int | None]) -> Iterator[None]:
        """Keep other processes off these folds. A lock ends with its process, however that ends."""
        with ExitStack() as stack:
            for fold in folds:
                what = "this run" if fold is None else f"fold {fold} of this run"
                refusal = InputError(f"Another process is training {what}.", "Wait, or stop it.", self.root)
                stack.enter_context(lock_or_refuse(self.root / ".locks" / _fold_name(fold), refusal))
            yield

    @contextmanager
    def recording(self, folds: Iterable[int | None]) -> Iterator[None]:
        """Keep a record of this job for each of these folds that is unfinished. Occupy them first."""
        with ExitStack() as stack:
            for fold in folds:
                if not (self.fold_root(fold) / RESULT).exists():
                    stack.enter_context(self.job_record(fold).kept())
            yield

    def require_idle(self) -> None:
        with self.occupying(self.folds_here()):
            pass

    def folds_here(self) -> list[int | None]:
        """Each fold that has a folder or a lock, after the None of a run without folds."""
        paths = [*self.root.glob("folds/*"), *self.root.glob(".locks/*")]
        names = [path.name.removeprefix("fold-") for path in paths]
        return [None, *sorted({int(name) for name in names if name.isdecimal()})]


def claim_for_report(folder: OutputFolder, *files: str, overwrite: bool) -> None:
    """Claim these files and the report, in a folder where no run or study has a report of its own."""
    if folder.existing("plan.json", STUDY):
        cause = "This is a run folder or a study, with a report of its own."
        raise InputError(cause, "Choose another --out.", folder.root)
    folder.claim(*files, REPORT, overwrite=overwrite)


def read_record(file: Path, *keys: str) -> dict[str, Any]:
    """One of a run's JSON files, which must have these keys."""
    remedy = "Restore it, or start again with --overwrite."
    with reading_json(file, "This file of the run is damaged.", remedy) as record:
        return dict(record) | {key: record[key] for key in keys}


def _fold_name(fold: int | None) -> str:
    return "fold" if fold is None else f"fold-{fold}"


def _requested_keys(settings: Settings) -> dict[str, Any]:
    """The keys that were set, but for a fold's number, which only picks this job's part of the run."""
    given = {key: value for key, value in settings.given().items() if value is not None}
    return {key: value for key, value in given.items() if key != "fold" or value == "all"}


def job_keys(settings: Settings) -> dict[str, Any]:
    """The settings that were given and that each job of a run may choose for itself, by dotted key."""
    chosen = {key: value for key, value in settings.given().items() if key in FREE_KEYS}
    return chosen | ({"fold": settings.fold} if isinstance(settings.fold, int) else {})


def flat_settings(settings: Settings) -> dict[str, Any]:
    """Every setting by its dotted key, whether it was given or not."""
    return Settings(**settings.model_dump()).given()
