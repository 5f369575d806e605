"""The stages of a run: prepare, train, validate, report."""

import math
import os
import time
from collections.abc import Sequence

import numpy as np
import torch

from segattn.config import parse_duration
from segattn.data.cache import CachedCase
from segattn.data.survey import Survey
from segattn.devices import choose_device, compute_dtype
from segattn.errors import InputError, without_warnings
from segattn.evaluation.summary import write_scores
from segattn.geometry import Volume
from segattn.inference.model import Model
from segattn.inference.windows import count_windows
from segattn.model_folder import write_model
from segattn.networks.sites import gate_sites
from segattn.outputs import OutputFolder, csv_text
from segattn.progress import Progress
from segattn.training.budget import CLOSING_SECONDS, StepBudget, TimeBudget, plan_run
from segattn.training.data_module import PatchData, split_entries
from segattn.training.fitting import CURVES, Row, fit
from segattn.viz.report import ScoredCases, run_report
from segattn.workflows.run_folder import RUN_FILES, describe_run, plan_rows
from segattn.workflows.scoring import score_cases

# Beside the network, validating a case costs about this many times as much as checking it did.
_VALIDATION_PER_CHECK = 4


class TrainingRun:
    def __init__(self, survey: Survey, folder: OutputFolder, progress: Progress, started: float) -> None:
        self._survey, self._folder, self._progress, self._started = survey, folder, progress, started
        self._settings, self._spec = plan_run(survey)
        self._seconds = parse_duration(self._settings.time) if self._settings.time else math.inf
        self._device = choose_device(self._settings.device)
        self._dtype = compute_dtype(self._device, self._settings.training.precision)
        self._precision = str(self._dtype).removeprefix("torch.")
        self._curves: list[Row] = []
        self._facts: dict[str, str] = {}

    @property
    def steps(self) -> int:
        return int(self._curves[-1]["step"] or 0)

    def train(self, cache: str | os.PathLike[str] | None) -> Model:
        """Train and store the model. An earlier run in the folder stays until all is ready for the first step."""
        settings, plan = self._settings, self._spec.plan
        torch.manual_seed(settings.seed)
        network = self._spec.build_network()
        self._rehearse(Model(self._spec, network, self._device))
        for field, value, reason in plan_rows(settings, plan):
            self._progress.say(f"  {field}: {value} ({reason})")
        training, validation = split_entries(self._survey, self._prepare(cache))
        self._facts = {
            "Gate": settings.gate if isinstance(settings.gate, str) else ", ".join(settings.gate),
            "Parameters": f"{sum(parameter.numel() for parameter in network.parameters()):,}",
            "Cases": f"{len(training)} training, {len(validation)} validation",
            "Device": f"{self._device.type}, {self._precision}",
        }
        self._progress.say("; ".join(f"{name}: {value}" for name, value in self._facts.items()))

        self._folder.clear(*RUN_FILES)
        machine = {
            "device": self._device.type,
            "precision": self._precision,
            "threads": torch.get_num_threads(),
        }
        describe_run(self._folder, settings, plan, self._survey, machine)
        data, budget = PatchData(settings, plan, training, validation), self._budget(validation)
        with self._progress.bar("Training") as update:
            self._curves = fit(
                network,
                data,
                settings.training,
                budget,
                self._device,
                self._dtype,
                update=update,
                on_curves=self._log,
            )
        write_model(self._folder, "model/", self._spec, network)
        return Model(self._spec, network.eval(), self._device)

    def validate(self, model: Model) -> ScoredCases | None:
        cases = [case for case in self._survey.cases if case.name in self._survey.validation]
        if not cases:
            return None
        deadline = self._started + self._seconds - CLOSING_SECONDS
        scored = score_cases("Validation cases", model, cases, self._survey.read, self._progress, deadline)
        write_scores(scored.evaluation, self._folder, "validation/")
        return scored

    def report(self, sections: Sequence[ScoredCases]) -> None:
        html = run_report(
            title=self._folder.root.resolve().name,
            facts=self._facts | {"Training": f"{self.steps:,} steps in {self._curves[-1]['seconds']:.0f} s"},
            plan=plan_rows(self._settings, self._spec.plan),
            curves=self._curves,
            sections=sections,
        )
        self._folder.write_text("report.html", html)

    def _rehearse(self, model: Model) -> None:
        """Predict a few voxels with their maps, so that a faulty gate fails now and not after the training."""
        scan = Volume(np.ones((len(model.plan.normalization), 1, 1, 1)), np.eye(4))
        with without_warnings():
            model.predict(scan, attention=bool(gate_sites(model.network)))

    def _prepare(self, cache: str | os.PathLike[str] | None) -> list[CachedCase]:
        """Fill the cache, and refuse as soon as it is plain that this alone would use up the time."""
        entries, total, began = [], len(self._survey.cases), time.monotonic()
        with self._progress.bar("Preparing") as update:
            for done, entry in enumerate(self._survey.cached(self._spec.plan, cache), start=1):
                entries.append(entry)
                update(done / total, f"{done} of {total}")
                spent = time.monotonic() - began
                needed = began - self._started + spent * total / done
                if needed > self._seconds and (spent > 0.05 * self._seconds or done == total):
                    raise InputError(
                        f"Starting up and preparing the cases needs about {needed:.0f} s, which leaves nothing of "
                        f"--time {self._settings.time} for training.",
                        "Give more time, or use --steps.",
                    )
        return entries

    def _budget(self, validation: Sequence[CachedCase]) -> StepBudget | TimeBudget:
        if self._settings.steps:
            return StepBudget(self._settings.steps)
        plan = self._spec.plan
        windows = sum(count_windows(entry.load("codes").shape, plan.window_voxels) for entry in validation)
        per_case = _VALIDATION_PER_CHECK * self._survey.seconds / len(self._survey.cases)
        return TimeBudget(self._started, self._seconds, windows / plan.batch_size, per_case * len(validation))

    def _log(self, curves: list[Row]) -> None:
        self._folder.write_text("metrics.csv", csv_text(CURVES, ([row[name] for name in CURVES] for row in curves)))
