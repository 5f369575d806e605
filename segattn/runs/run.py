"""A run from start to end: begun or joined, cached, and then trained fold by fold."""

import math
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace

import torch

from segattn.config import Settings
from segattn.data.cache import CachedCase
from segattn.errors import InputError, without_warnings
from segattn.runs.dataset import CheckedDataset
from segattn.runs.description import RunDescription, prepare
from segattn.runs.ensemble import read_validation, write_ensemble
from segattn.runs.fold import ExtraScores, FoldRun
from segattn.runs.folder import RunFolder, StoredRun
from segattn.runs.job import Job, Run
from segattn.runs.race import race
from segattn.runtime.devices import choose_device, precision_name, using_cores
from segattn.runtime.extras import import_extra
from segattn.training.distributed import Processes
from segattn.training.stopping import Paused
from segattn.training.transfer import PretrainedModel

Entries = dict[str, CachedCase]


@dataclass
class TrainingRun:
    """One job's work on a run, in each of the job's processes.

    Attributes:
        dataset: The checked cases.
        request: What the user asked for, once `RunFolder.admit` has let it in.
        folder: The run folder.
        job: How this call differs from others on the same run.
        prepared: The description of a new run, where a study has prepared it already.
    """

    dataset: CheckedDataset
    request: Settings
    folder: RunFolder
    job: Job
    prepared: RunDescription | None = None

    def __post_init__(self) -> None:
        if self.job.tensorboard:
            import_extra("tensorboard", "tensorboard", "--tensorboard")
        self.processes = Processes(choose_device(self.request.device), self.request.devices, self.request.nodes)
        if not self.processes.is_main:
            self.job.progress.silence()

    def complete(self, extra_scores: ExtraScores | None = None) -> Run:
        """Train what is left of this job's folds, unless a pause comes first."""
        processes, folder, job = self.processes, self.folder, self.job
        with self._ending_quietly(), using_cores(processes.cores), ExitStack() as locks:
            description, entries = processes.on_main(lambda: self._open(locks))
            if not processes.is_main:
                # Another node may have its own paths to the data, and its own cache.
                description = replace(description, dataset=self.dataset)
                entries = dict(self.dataset.cached(description.plan, job.cache))
            processes.wait_for_all()
            steps, seconds, finished = 0, 0.0, True
            started = job.started
            for number in description.folds:
                fold = FoldRun(description, entries, number, folder, job, processes)
                try:
                    fold.complete(started, extra_scores)
                except Paused:
                    finished = False
                steps += fold.steps
                seconds += fold.seconds
                started = time.monotonic()
                if not finished:
                    break
                if number is not None:
                    processes.on_main(lambda: write_ensemble(folder, description))
                processes.on_main(folder.job_record(number).remove)
            # A script may ask for the status as soon as any process has ended.
            processes.on_main(locks.close)
            validation = processes.on_main(lambda: read_validation(folder.root, description.plan))
        return Run(folder.root, description.plan, steps, seconds, validation, finished)

    @contextmanager
    def _ending_quietly(self) -> Iterator[None]:
        """Leave it to the main process to say what stopped them all. Lightning kills it if another fails first."""
        try:
            with nullcontext() if self.processes.is_main else without_warnings():
                yield
        except BaseException as error:
            shared = isinstance(error, KeyboardInterrupt | SystemExit) or error is self.processes.shared_error
            if self.processes.is_spawned and shared:
                raise SystemExit(0) from None
            raise

    def _open(self, locks: ExitStack) -> tuple[RunDescription, Entries]:
        """Join the run that is here or begin one, and lock this job's folds."""
        folder = self.folder
        # Taking the lock makes the folder, so a first run is prepared before: a refusal then leaves nothing behind.
        description = self.prepared
        if not (description or folder.holds_a_run):
            description = prepare(self.dataset, self.request)
        with folder.lock():
            stored = self._run_to_join()
            if stored is None:
                folder.require_idle()
                description = description or prepare(self.dataset, self.request)
                if not self.prepared and self.processes.size == 1:
                    description = race(description, self._train_heat, self.job.progress)
                description = description.with_resolved(devices=self.processes.devices, nodes=self.processes.nodes)
                entries = self._begin(description)
                locks.enter_context(folder.occupying(description.folds))
                locks.enter_context(folder.recording(description.folds))
                return description, entries
            description = stored.description(self.request, self.dataset)
            locks.enter_context(folder.occupying(description.folds))
            if not self.job.resume:
                folder.claim_fold(description.folds[0], overwrite=self.job.overwrite)
            locks.enter_context(folder.recording(description.folds))
        return description, self._fill_cache(description, math.inf)

    def _run_to_join(self) -> StoredRun | None:
        """A job joins the stored run if it resumes, or if it trains only one of its folds."""
        folder, job, request = self.folder, self.job, self.request
        one_fold = isinstance(request.fold, int)
        if not (job.resume or one_fold):
            # Another process may have begun a run here while this one was checking the data.
            folder.require_free(overwrite=job.overwrite)
            return None
        stored = folder.read()
        if stored is None:
            return None
        differences = stored.differences(request, defaults_count=not job.resume)
        differences += stored.data_differences(stored.as_labelled(self.dataset, request))
        before = (stored.resolved.devices or 1) * (stored.resolved.nodes or 1)
        if before != self.processes.size:
            differences.append(f"there are {self.processes.size} processes, and there were {before}")
        if one_fold and not stored.resolved.folds:
            differences.append("it has no folds")
        # One fold's job never discards the work of other folds.
        others = set(folder.folds_here()) - {None, request.fold}
        if differences and job.overwrite and not any(map(folder.has_begun, others)):
            return None
        folder.require_same(differences)
        return stored

    def _train_heat(self, heat: RunDescription) -> Run:
        """Train one heat of a race, and keep nothing of it but its scores."""
        job = Job(self.job.cache, progress=self.job.progress.bars_only())
        with tempfile.TemporaryDirectory(prefix="segattn-race-") as folder:
            return TrainingRun(heat.dataset, heat.request, RunFolder(folder), job, heat).complete()

    def _begin(self, description: RunDescription) -> Entries:
        """Fill the cache and write the run's description. An earlier run stays until all is ready."""
        resolved = description.resolved
        self.job.progress.say(description.summary())
        entries = self._fill_cache(description, description.seconds)
        with without_warnings():
            pretrained = PretrainedModel.load(resolved.init) if resolved.init else None
        device = choose_device(resolved.device)
        precision = precision_name(device, resolved.training.precision)
        self.folder.clear()
        if pretrained:
            pretrained.save(self.folder.pretrained_model)
        self.folder.write(description, device=device.type, precision=precision, threads=torch.get_num_threads())
        return entries

    def _fill_cache(self, description: RunDescription, seconds: float) -> Entries:
        """Preprocess the cases, and refuse as soon as it is plain that this alone would use up `seconds`."""
        entries: Entries = {}
        total = len(self.dataset.cases)
        began = time.monotonic()
        cached = self.dataset.cached(description.plan, self.job.cache)
        with self.job.progress.bar("Preparing") as update, closing(cached):
            for done, (name, entry) in enumerate(cached, start=1):
                entries[name] = entry
                update(done / total, f"{done} of {total}")
                spent = time.monotonic() - began
                needed = began - self.job.started + spent * total / done
                if needed > seconds and (spent > 0.05 * seconds or done == total):
                    raise InputError(
                        f"Starting up and preparing the cases needs about {needed:.0f} s, which leaves nothing of "
                        f"the {seconds:g} s for training.",
                        "Give more time, or use --steps.",
                    )
        return entries
