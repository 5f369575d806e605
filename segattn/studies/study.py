"""Training arms × seeds × folds on one split and one plan, in as many jobs as are started."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from os import PathLike
from typing import Any

from filelock import Timeout

from segattn.config import Settings
from segattn.config.duration import parse_duration
from segattn.config.files import load_settings
from segattn.data.cases import Case
from segattn.errors import InputError, warn, without_warnings
from segattn.evaluation.comparison import CONTROL, Trial
from segattn.inference.model import Model, load_model
from segattn.planning.planner import network_dim
from segattn.runs.dataset import CheckedDataset
from segattn.runs.device_planning import DEFAULT_TIME, plan_run
from segattn.runs.ensemble import read_validation
from segattn.runs.folder import FREE_KEYS, job_keys
from segattn.runs.job import Job
from segattn.runs.run import TrainingRun, rehearse
from segattn.runs.scoring import score_all
from segattn.runtime.devices import choose_device
from segattn.studies.arms import Arms, departures
from segattn.studies.folder import StudyFolder, Unit, identity
from segattn.training.speed import measure_speed
from segattn.training.stopping import Paused


class Study:
    """Its scores come from the test cases if there are any, and else from each run's validation cases."""

    def __init__(self, survey: CheckedDataset, test: CheckedDataset | None, out: str | PathLike[str], job: Job) -> None:
        self.folder, self.scored = StudyFolder(out), test or survey
        self._survey, self._test, self._job, self._settings = survey, test, job, survey.settings
        splits, asked = survey.split(survey.settings), survey.settings
        numbers = [asked.fold] if isinstance(asked.fold, int) else range(len(splits))
        self._validation = {number if asked.has_folds else None: splits[number].validation for number in numbers}
        if not test and not all(self._validation.values()):
            raise InputError("No case is left out of training, so none could be scored.", "Give cases with --test.")
        self._identity, self._overwrite = identity(asked, survey, test), job.overwrite
        with self.folder.lock():
            self._record = self.folder.join(self._identity, overwrite=job.overwrite) or {}

    def units(self, arms: Sequence[str], seeds: Sequence[int]) -> list[Unit]:
        """Seed by seed, so that a drift in the machine's speed falls on all arms alike."""
        return [Unit(arm, seed, fold) for seed in seeds for fold in self._validation for arm in arms]

    def cost(self, arms: int, seeds: int) -> str:
        runs = arms * seeds * len(self._validation)
        if self._settings.steps:
            return f"{runs} runs of {self._settings.steps} steps, {runs * self._settings.steps:,} steps in all"
        each = self._record["speed"]["time"] if self._record else self._budget()
        return f"{runs} runs of {each}, {timedelta(seconds=round(runs * parse_duration(each)))} in all"

    def complete(self, arms: Arms, seeds: Sequence[int]) -> None:
        """Train what no job has trained or taken, and then wait for the rest. Raises `Paused` at `--stop-after`."""
        self._enrol(arms)
        units = self.units(list(arms), seeds)
        for waiting in (False, True):
            for number, unit in enumerate(units, start=1):
                if self.folder.is_done(unit):
                    continue
                if (left := self._job.pause_at - time.monotonic()) <= 0 and waiting:
                    raise Paused
                if waiting:
                    self._job.progress.say(f"Waiting for {unit.name}, which another job has taken.")
                try:
                    with self.folder.lock(unit).acquire(timeout=(left if left < math.inf else -1) if waiting else 0):
                        if not self.folder.is_done(unit):
                            self._job.progress.say(f"Run {number} of {len(units)}: {unit.name}")
                            self._train(unit)
                except Timeout:
                    if waiting:
                        raise Paused from None

    def extend(self, arms: Arms, seed_count: int) -> tuple[Arms, int]:
        """With the arms and seeds that have been reported. To drop one of those would evade the correction."""
        reported = self._record.get("reported", {"arms": [], "seeds": 0})
        earlier = {arm: self._record["arms"][arm]["changes"] for arm in reported["arms"]}
        return earlier | arms, max(seed_count, reported["seeds"])

    def conclude(self, seeds: Sequence[int]) -> Arms:
        """Every finished arm, whichever job asked for it, and how it departs from the control. Hold the lock."""
        self._record = self.folder.join(self._identity, overwrite=False) or self._record
        arms = [arm for arm in self._record["arms"] if all(map(self.folder.is_done, self.units([arm], seeds)))]
        self.folder.write_record(self._record | {"reported": {"arms": arms, "seeds": len(seeds)}})
        return {arm: self._record["arms"][arm]["departures"] for arm in arms}

    def trials(self, arm: str, seeds: Sequence[int]) -> list[Trial]:
        return [self.folder.read_trial(unit) for unit in self.units([arm], seeds)]

    def settings(self, arm: str) -> Settings:
        """Those that the arm was resolved to, with what this job is free to choose."""
        free = {key: value for key, value in job_keys(self._settings).items() if not _binds(key)}
        return load_settings(self._record["arms"][arm]["resolved"], {"device": "auto"} | free)

    def model(self, unit: Unit) -> Model:
        return load_model(self.folder.run(unit).fold_root(unit.fold), device=self._settings.device)

    def cases(self, fold: int | None) -> list[Case]:
        return [case for case in self.scored.cases if self._test or case.name in self._validation[fold]]

    def _budget(self) -> str:
        return self._settings.time or DEFAULT_TIME[choose_device(self._settings.device).type]

    def _enrol(self, arms: Arms) -> None:
        """Plan the arms that are new. All of them plan for one speed, and so share what they do not set."""
        with self.folder.lock():
            earlier = self.folder.join(self._identity, overwrite=self._overwrite)
            record = earlier or self._new_record()
            for name, changes in arms.items():
                known = next((known for known in record["arms"] if known.casefold() == name.casefold()), None)
                if known is None:
                    record["arms"][name] = self._plan(name, changes, record)
                elif (known, record["arms"][known]["changes"]) != (name, changes):
                    cause = f"The study has an arm {known!r} already, with other settings."
                    raise InputError(cause, "Give this one another name.", self.folder.root)
            if not earlier:
                self.folder.clear()
            self.folder.write_record(record)
        self._record, self._overwrite = record, False

    def _new_record(self) -> dict[str, Any]:
        # A key that is set to its default is not left to the planner, so later arms go by what the first job set.
        shared = {key: value for key, value in self._settings.given().items() if _binds(key)}
        return {"identity": self._identity, "shared": shared, "speed": self._time_the_device(), "arms": {}}

    def _time_the_device(self) -> dict[str, Any]:
        asked = self._settings
        if asked.steps:
            return {"voxels_per_second": None, "time": None, "training": {}}
        speed = measure_speed(choose_device(asked.device), network_dim(self._survey.fingerprint, asked), asked.training)
        chosen = speed.training.model_dump(include={"precision", "channels_last"})
        return {"voxels_per_second": speed.voxels_per_second, "time": self._budget(), "training": chosen}

    def _plan(self, name: str, changes: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
        speed, free = record["speed"], {key: value for key, value in self._settings.given().items() if not _binds(key)}
        timed = {f"training.{key}": value for key, value in speed["training"].items()}
        given = free | record["shared"] | timed | changes
        # The validation cases decide on post-processing, and so could not score it.
        if given.setdefault("training.postprocessing", "none") != "none" and not self._test:
            warn(f"The arm {name!r} gets no post-processing, which the scored cases would choose.", "Give --test.")
            given["training.postprocessing"] = "none"
        settings = load_settings(None, given, time=speed["time"])
        blueprint = plan_run(self._survey.fingerprint, settings, None, speed["voxels_per_second"])
        rehearse(blueprint)
        resolved, control = blueprint.settings, record["arms"].get(CONTROL)
        found = departures(name, changes, resolved, load_settings(control["resolved"])) if control else {}
        return {"changes": changes, "departures": found, "resolved": resolved.model_dump(mode="json")}

    def _train(self, unit: Unit) -> None:
        settings = self.settings(unit.arm).model_copy(update={"seed": unit.seed})
        settings = settings if unit.fold is None else settings.model_copy(update={"fold": unit.fold})
        folder, speed = self.folder.run(unit), self._record["speed"]["voxels_per_second"]
        with without_warnings():
            # Off the run's clock, or the first arm would pay for all.
            spec = plan_run(self._survey.fingerprint, settings, None, speed).spec
            list(self._survey.cached(spec.plan, self._job.cache))
            left = self._job.pause_at - (started := time.monotonic())
            stop_after = f"{max(left, 0.001):.3f}s" if left < math.inf else None
            job = Job(started, self._job.cache, True, False, stop_after, self._job.tensorboard)
            job = replace(job, progress=self._job.progress.bars_only(), voxels_per_second=speed)
            run = TrainingRun(replace(self._survey, settings=folder.admit(settings, job)), folder, job).complete()
            if not run.finished:
                raise Paused
            model, cases = self.model(unit), self.cases(unit.fold)
            scores = None if self._test else read_validation(folder.fold_root(unit.fold), spec)
            if not scores or len(scores.cases) < len(cases):
                scores = score_all(model, cases, self.scored)
        if not scores.mean["dice"]:
            warn(f"The run {unit.name} has learnt nothing: its Dice is 0.", "Give each run a larger budget.")
        parameters = sum(parameter.numel() for parameter in model.network.parameters())
        self.folder.write_trial(unit, Trial(unit.seed, unit.fold, scores, parameters, run.steps, run.seconds))


def _binds(key: str) -> bool:
    """Whether the first job's choice of a setting stands for all. Precision is part of an equal contest."""
    return key == "training.precision" or ("." in key and key not in FREE_KEYS)
