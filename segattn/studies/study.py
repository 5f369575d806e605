"""Training arms × seeds × folds on one split and one plan, in as many jobs as are started."""

import math
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from filelock import Timeout

from segattn.config import Settings
from segattn.config.duration import parse_duration
from segattn.config.files import load_settings
from segattn.data.cases import Case
from segattn.data.split_record import SplitRecord
from segattn.errors import InputError, warn, without_warnings
from segattn.evaluation.comparison import CONTROL, TrainedArm, Trial
from segattn.evaluation.summary import Evaluation, case_dice
from segattn.inference.model import Model, load_model
from segattn.planning.dimension import network_dim
from segattn.runs.dataset import CheckedDataset
from segattn.runs.description import RunDescription, prepare
from segattn.runs.device_planning import DEFAULT_TIME, fed_speed
from segattn.runs.ensemble import read_validation
from segattn.runs.folder import FREE_KEYS, job_keys
from segattn.runs.run import TrainingRun
from segattn.runs.validation import score_all
from segattn.runtime.devices import choose_device
from segattn.studies.arms import Arms, departures, inherited, method_of, planned_for, require_as_recorded, with_reported
from segattn.studies.folder import RunId, StudyFolder, identity
from segattn.studies.request import StudyRequest
from segattn.training.stopping import Paused

# By setting, the value with which validation chooses nothing, and what it would otherwise choose.
_CHOSEN_BY_VALIDATION = {
    "training.postprocessing": ("none", "post-processing"),
    "training.windows": ("overlapping", "windows of its own"),
}


class Study:
    """One job's work on a study. It scores the test cases if there are any, and else each run's validation cases."""

    def __init__(
        self,
        request: StudyRequest,
        dataset: CheckedDataset,
        test: CheckedDataset | None,
        outside: Mapping[str, Evaluation] | None = None,
        split: SplitRecord | None = None,
    ) -> None:
        settings = request.settings
        self.folder = StudyFolder(request.out)
        self.scored = test or dataset
        self._settings, self._job = settings, request.job
        self._dataset, self._test = dataset, test
        self._split = split or dataset.split(settings)
        self.folds = request.folds(self._split)
        self._outside = outside or {}
        self._identity = identity(settings, dataset, test)
        self._overwrite = request.job.overwrite
        self._descriptions: dict[str, RunDescription] = {}
        with self.folder.lock():
            self._record = self.folder.join(self._identity, overwrite=self._overwrite) or {}

    @property
    def time(self) -> str:
        """The time of each run, unless the budget is a number of steps."""
        if self._record:
            return self._record["speed"]["time"]
        return self._settings.time or DEFAULT_TIME[choose_device(self._settings.device).type]

    def runs(self, arms: Sequence[str], seeds: Sequence[int]) -> list[RunId]:
        """Seed by seed, so that a drift in the machine's speed falls on all arms alike."""
        return [RunId(arm, seed, fold) for seed in seeds for fold in self.folds for arm in arms]

    def cost(self, arms: int, seeds: int) -> str:
        runs = arms * seeds * len(self.folds)
        if steps := self._settings.steps:
            return f"{runs} runs of {steps} steps, {runs * steps:,} steps in all"
        return f"{runs} runs of {self.time}, {timedelta(seconds=round(runs * parse_duration(self.time)))} in all"

    def complete(self, arms: Arms, seeds: Sequence[int]) -> None:
        """Train what no job has trained or taken, and then wait for the rest. Raises `Paused` at `--stop-after`."""
        self._add_arms(arms)
        runs = self.runs(list(arms), seeds)
        titles = {run: f"Run {number} of {len(runs)}: {run.name}" for number, run in enumerate(runs, start=1)}
        taken = [run for run in runs if not self._train_unless_taken(run, titles[run], timeout=0)]
        for run in taken:
            if self.folder.is_done(run):
                continue
            left = self._job.pause_at - time.monotonic()
            if left <= 0:
                raise Paused
            self._job.progress.say(f"Waiting for {run.name}, which another job has taken.")
            if not self._train_unless_taken(run, titles[run], timeout=left if left < math.inf else -1):
                raise Paused

    def with_reported(self, arms: Arms, seed_count: int) -> tuple[Arms, int]:
        return with_reported(arms, seed_count, self._record)

    def conclude(self, seeds: Sequence[int]) -> tuple[dict[str, TrainedArm], dict[str, Evaluation]]:
        """Every finished arm and every other tool's scores, whichever job asked for them. Hold the lock."""
        self._record = self.folder.join(self._identity, overwrite=False) or self._record
        arms = [arm for arm in self._record["arms"] if all(map(self.folder.is_done, self.runs([arm], seeds)))]
        self._require_own_names(arms)
        for name, evaluation in self._outside.items():
            self.folder.write_outside(name, evaluation)
        outside = list(dict.fromkeys([*self._record.get("outside", []), *self._outside]))
        self.folder.write_record(self._record | {"outside": outside, "reported": {"arms": arms, "seeds": len(seeds)}})
        trained = {arm: self._trained(arm, seeds) for arm in arms}
        return trained, {name: self.folder.read_outside(name) for name in outside}

    def _trained(self, arm: str, seeds: Sequence[int]) -> TrainedArm:
        recorded = self._record["arms"][arm]
        return TrainedArm(self.trials(arm, seeds), method_of(recorded["resolved"]), recorded["departures"])

    def trials(self, arm: str, seeds: Sequence[int]) -> list[Trial]:
        return [self.folder.read_trial(run) for run in self.runs([arm], seeds)]

    def model(self, run: RunId) -> Model:
        return load_model(self.folder.run(run).fold_root(run.fold), device=self._settings.device)

    def cases(self, fold: int | None) -> list[Case]:
        return [case for case in self.scored.cases if self._test or case.name in self.folds[fold].validation]

    def plan(self, arms: Arms) -> None:
        """Plan the arms that are new, and write nothing. All plan for one speed, and so share what they do not set."""
        dim = self._shared_dim(arms, self._record.get("arms", {}).get(CONTROL))
        self._record = self._record or self._new_record(dim)
        self._require_own_names(arms)
        require_as_recorded(arms, self._record, self.folder.root)
        for name, changes in arms.items():
            if name not in self._record["arms"]:
                self._record["arms"][name] = self._plan_arm(name, changes, dim)

    def _add_arms(self, arms: Arms) -> None:
        with self.folder.lock():
            self.folder.remove_abandoned()
            earlier = self.folder.join(self._identity, overwrite=self._overwrite)
            self._record = earlier or {}
            self.plan(arms)
            if not earlier:
                with self.folder.without_jobs():
                    self.folder.clear()
            self.folder.write_record(self._record)
            self.folder.write_splits(self.folds.values())
        self._overwrite = False

    def _require_own_names(self, arms: Collection[str]) -> None:
        """Refuse other masks under the name of a reported arm, and one name for both masks and a trained arm."""
        reported = self._record.get("outside", [])
        names = Counter(name.casefold() for name in {*arms, *self._record["arms"]})
        names.update(name.casefold() for name in {*reported, *self._outside})
        for name in [*reported, *self._outside]:
            given = self._outside.get(name)
            changed = given and name in reported and case_dice(given) != case_dice(self.folder.read_outside(name))
            if changed or names[name.casefold()] > 1:
                cause = f"The study has an arm {name!r} already, with other masks or settings."
                raise InputError(cause, "Give this one another name.", self.folder.root)

    def _shared_dim(self, arms: Arms, control: dict[str, Any] | None) -> int:
        """The dimension of the arms that set none: a recorded control's, or else 3 if any of them needs it."""
        if control:
            return control["resolved"]["dim"]
        shared = self._settings
        given = [inherited(shared.given(), shared, own) | own for own in arms.values() if not own.get("dim")]
        return max(network_dim(self._dataset.fingerprint, load_settings(None, each)) for each in given)

    def _new_record(self, dim: int) -> dict[str, Any]:
        settings = self._settings
        # A key that is set to its default is not left to the planner, so later arms go by what the first job set.
        shared = {key: value for key, value in settings.given().items() if _binds_all_jobs(key)}
        speed: dict[str, Any] = {"voxels_per_second": None, "time": None, "training": {}}
        if not settings.steps:
            measured = fed_speed(choose_device(settings.device), dim, self._dataset.fingerprint, settings)
            fastest = measured.training.model_dump(include={"precision", "channels_last"})
            speed = {"voxels_per_second": measured.voxels_per_second, "time": self.time, "training": fastest}
        return {"identity": self._identity, "shared": shared, "speed": speed, "arms": {}}

    def _plan_arm(self, name: str, changes: dict[str, Any], dim: int) -> dict[str, Any]:
        """The arm's entry in the record."""
        speed = self._record["speed"]
        own = {key: value for key, value in self._settings.given().items() if not _binds_all_jobs(key)}
        fastest = {f"training.{key}": value for key, value in speed["training"].items()}
        control = self._record["arms"].get(CONTROL)
        planned_earlier = control and CONTROL not in self._descriptions
        earlier = planned_for(load_settings(control["resolved"]), changes) if planned_earlier else {}
        shared = inherited(self._record["shared"], self._settings, changes)
        given = own | earlier | shared | fastest | {"dim": dim} | changes
        # The validation cases decide on these, and so could not score them.
        for key, (plain, outcome) in _CHOSEN_BY_VALIDATION.items():
            if given.setdefault(key, plain) != plain and not self._test:
                warn(f"The arm {name!r} gets no {outcome}, which the scored cases would choose.", "Give --test.")
                given[key] = plain
        resolved = self._prepare(name, load_settings(None, given, time=speed["time"])).resolved
        found = departures(name, changes, resolved, load_settings(control["resolved"])) if control else {}
        return {"changes": changes, "departures": found, "resolved": resolved.model_dump(mode="json")}

    def _prepare(self, arm: str, request: Settings) -> RunDescription:
        speed = self._record["speed"]["voxels_per_second"]
        self._descriptions[arm] = prepare(self._dataset, request, split=self._split, voxels_per_second=speed)
        return self._descriptions[arm]

    def _describe(self, run: RunId) -> RunDescription:
        """The arm's description, with this run's seed and fold."""
        recorded = self._record["arms"][run.arm]["resolved"]
        if run.arm not in self._descriptions:
            # Another job has planned this arm, and its record leaves nothing to decide but this job's own settings.
            own = {key: value for key, value in job_keys(self._settings).items() if not _binds_all_jobs(key)}
            self._prepare(run.arm, load_settings(recorded, {"device": "auto"} | own))
        description = self._descriptions[run.arm].with_resolved(seed=run.seed)
        # A paused run knows its splits by the recorded path, which may be relative to a folder that has moved.
        request = load_settings(description.resolved.model_dump(), fold=run.fold, splits=recorded["splits"])
        return replace(description, request=request)

    def _train_unless_taken(self, run: RunId, title: str, timeout: float) -> bool:
        """Whether the run is done, by this job or another. False if another job holds it for longer than `timeout`."""
        if self.folder.is_done(run):
            return True
        try:
            with self.folder.lock(run).acquire(timeout=timeout):
                if not self.folder.is_done(run):
                    self._job.progress.say(title)
                    self._train(run)
        except Timeout:
            return False
        return True

    def _train(self, run: RunId) -> None:
        folder = self.folder.run(run)
        with without_warnings():
            description = self._describe(run)
            # Before the run's clock starts, or the first arm would pay for all.
            list(self._dataset.cached(description.plan, self._job.cache))
            progress = self._job.progress.bars_only()
            job = replace(self._job, started=time.monotonic(), resume=True, overwrite=False, progress=progress)
            request = folder.admit(description.request, job)
            result = TrainingRun(self._dataset, request, folder, job, description).complete()
            if not result.finished:
                raise Paused
            model, cases = self.model(run), self.cases(run.fold)
            scores = None if self._test else read_validation(folder.fold_root(run.fold), description.plan)
            if not scores or len(scores.cases) < len(cases):
                scores = score_all(model, cases, self.scored.read, self._settings.tolerance_mm)
        if not scores.mean["dice"]:
            warn(f"The run {run.name} has learnt nothing: its Dice is 0.", "Give each run a larger budget.")
        parameters = sum(parameter.numel() for parameter in model.network.parameters())
        self.folder.write_trial(run, Trial(run.seed, run.fold, scores, parameters, result.steps, result.seconds))


def _binds_all_jobs(key: str) -> bool:
    """Whether the first job's choice of a setting stands for all. Precision is part of an equal contest."""
    return key == "training.precision" or ("." in key and key not in FREE_KEYS)
