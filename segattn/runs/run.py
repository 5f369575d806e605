"""A run from start to end: planned once, prepared, and then trained fold by fold."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path

import numpy as np
import torch

from segattn.config import Settings
from segattn.config.duration import parse_duration
from segattn.data.cache import CachedCase
from segattn.data.split_record import SplitRecord
from segattn.errors import InputError, without_warnings
from segattn.inference.model import Model
from segattn.inference.model_folder import ModelSpec
from segattn.networks.sites import gate_sites
from segattn.planning.table import plan_rows
from segattn.reports.run import ScoredCases
from segattn.runs.dataset import CheckedDataset
from segattn.runs.device_planning import Blueprint, plan_run
from segattn.runs.ensemble import assemble, read_validation
from segattn.runs.fold import FoldRun, Prepared
from segattn.runs.folder import RunFolder, StoredRun
from segattn.runs.job import Job, Run
from segattn.runtime.devices import choose_device, precision_name, using_cores
from segattn.runtime.extras import import_extra
from segattn.training.distributed import Processes
from segattn.training.stopping import Paused
from segattn.training.transfer import PretrainedModel
from segattn.volumes.geometry import Volume


class TrainingRun:
    """`first_section` may score the finished model on other cases, for the top of the report."""

    def __init__(
        self,
        survey: CheckedDataset,
        folder: RunFolder,
        job: Job,
        first_section: Callable[[Model], ScoredCases] | None = None,
    ) -> None:
        self._survey, self._folder, self._job, self._first_section = survey, folder, job, first_section
        if job.tensorboard:
            import_extra("tensorboard", "tensorboard", "--tensorboard")
        settings = survey.settings
        self._processes = Processes(choose_device(settings.device), settings.devices, settings.nodes)
        self.is_main = self._processes.is_main
        if not self.is_main:
            job.progress.silence()

    def complete(self) -> Run:
        """Train what is left of this job's folds, unless a stop comes first."""
        with self._ending_quietly(), using_cores(self._processes.cores), ExitStack() as locks:
            prepared = self._processes.on_main(lambda: self._open(locks))
            if not self.is_main:
                # Other nodes may have caches of their own.
                prepared.entries.update(self._survey.cached(prepared.spec.plan, self._job.cache))
            steps, seconds, finished, started = 0, 0.0, True, self._job.started
            for fold in prepared.folds:
                run = FoldRun(prepared, fold, self._survey, self._folder, self._job, self._processes)
                try:
                    run.complete(started, self._first_section)
                except Paused:
                    finished = False
                steps, seconds, started = steps + run.steps, seconds + run.seconds, time.monotonic()
                if not finished:
                    break
                if fold is not None:
                    self._processes.on_main(lambda: assemble(self._folder, prepared))
            validation = self._processes.on_main(lambda: read_validation(self._folder.root, prepared.spec))
        return Run(self._folder.root, prepared.spec.plan, steps, seconds, validation, finished)

    @contextmanager
    def _ending_quietly(self) -> Iterator[None]:
        """The first process says what has stopped them all. Lightning would kill it if a helper failed first."""
        try:
            with nullcontext() if self.is_main else without_warnings():
                yield
        except BaseException as error:
            shared = isinstance(error, KeyboardInterrupt | SystemExit) or error is self._processes.shared_error
            if self._processes.is_spawned and shared:
                raise SystemExit(0) from None
            raise

    def _open(self, locks: ExitStack) -> Prepared:
        """Join the run that is here or begin one, and take this job's folds."""
        folder, job, asked = self._folder, self._job, self._survey.settings
        with folder.planning():
            stored = self._run_to_join()
            prepared = self._join(stored) if stored else self._begin()
            locks.enter_context(folder.occupying(prepared.folds))
            for fold in prepared.folds if stored and not job.resume else ():
                if job.overwrite:
                    folder.clear_fold(fold)
                elif fold in folder.begun():
                    raise InputError(f"Fold {asked.fold} has been begun.", "Pass --resume or --overwrite.", folder.root)
        if stored:
            prepared.entries.update(self._prepare(prepared.spec, math.inf))
        return prepared

    def _run_to_join(self) -> StoredRun | None:
        folder, job, asked = self._folder, self._job, self._survey.settings
        one_fold = isinstance(asked.fold, int)
        if not (job.resume or one_fold):
            # Again, since another process may have begun while this one was checking the data.
            folder.admit(asked, job)
            return None
        if (stored := folder.read()) is None:
            return None
        differences = stored.differences(asked, defaults_count=not job.resume)
        differences += stored.data_differences(self._survey)
        if (before := (stored.settings.devices or 1) * (stored.settings.nodes or 1)) != self._processes.size:
            differences.append(f"there are {self._processes.size} processes, and there were {before}")
        if one_fold and not stored.settings.folds:
            differences.append("it has no folds")
        # One fold's job never discards the work of other folds.
        if differences and job.overwrite and folder.begun() <= {None, asked.fold}:
            return None
        folder.require_same(differences)
        return stored

    def _join(self, stored: StoredRun) -> Prepared:
        settings = stored.for_job(self._survey.settings)
        ranges = self._survey.fingerprint.ranges()
        spec = ModelSpec(gate=settings.gate, network=settings.network, plan=stored.plan, ranges=ranges)
        return Prepared(settings, spec, stored.split, self._folds(settings), {})

    def _begin(self) -> Prepared:
        """An earlier run in the folder stays until all is ready for the first step."""
        asked, survey, processes = self._survey.settings, self._survey, self._processes
        self._folder.require_idle()
        parent = PretrainedModel.load(asked.init) if asked.init else None
        seen = parent.seen if parent else frozenset()
        split = SplitRecord(survey.split(asked, seen), *survey.hashes(), seen)
        blueprint = plan_run(survey.fingerprint, asked, parent, self._job.voxels_per_second)
        rehearse(blueprint)
        shared = {"folds": len(split.folds), "fold": None} if asked.has_folds else {}
        paths = {key: str(Path(path).resolve()) for key in ("init", "splits") if (path := getattr(asked, key))}
        settings = blueprint.settings.model_copy(
            update=shared | paths | {"devices": processes.devices, "nodes": processes.nodes}
        )
        plan, device = blueprint.spec.plan, choose_device(settings.device)
        for field, value, reason in plan_rows(settings, plan):
            self._job.progress.say(f"  {field}: {value} ({reason})")
        entries = self._prepare(blueprint.spec, parse_duration(settings.time) if settings.time else math.inf)
        precision = precision_name(device, settings.training.precision)
        machine = {"device": device.type, "precision": precision, "threads": torch.get_num_threads()}
        self._folder.clear()
        if parent:
            parent.save(self._folder.parent_model)
        self._folder.write(asked, settings, plan, split, machine)
        return Prepared(settings, blueprint.spec, split, self._folds(settings), entries)

    def _folds(self, settings: Settings) -> list[int | None]:
        chosen = self._survey.settings.fold
        if not isinstance(chosen, int):
            return [*range(settings.folds)] if settings.folds else [None]
        if chosen >= (settings.folds or 0):
            raise InputError(f"There is no fold {chosen}.", f"The {settings.folds} folds are counted from 0.")
        return [chosen]

    def _prepare(self, spec: ModelSpec, seconds: float) -> dict[str, CachedCase]:
        """Fill the cache, and refuse as soon as it is plain that this alone would use up the time."""
        entries: dict[str, CachedCase] = {}
        total, began = len(self._survey.cases), time.monotonic()
        cached = self._survey.cached(spec.plan, self._job.cache)
        with self._job.progress.bar("Preparing") as update, closing(cached):
            for done, (name, entry) in enumerate(cached, start=1):
                entries[name] = entry
                update(done / total, f"{done} of {total}")
                spent = time.monotonic() - began
                needed = began - self._job.started + spent * total / done
                if needed > seconds and (spent > 0.05 * seconds or done == total):
                    raise InputError(
                        f"Starting up and preparing the cases needs about {needed:.0f} s, which leaves nothing of "
                        f"the {seconds:g} s for training.",
                        "Give more time, or use --steps.",
                    )
        return entries


def rehearse(blueprint: Blueprint) -> None:
    """Predict a few voxels with their maps, so that a faulty gate fails now and not after the training."""
    model = Model(blueprint.spec, blueprint.spec.build_network(), choose_device(blueprint.settings.device))
    scan = Volume(np.ones((len(model.plan.normalization), 1, 1, 1)), np.eye(4))
    with without_warnings():
        model.predict(scan, attention=bool(gate_sites(model.network)))
