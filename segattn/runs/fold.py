"""One network of a run, from its start or its last checkpoint to its model, its scores and its report."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

import torch

from segattn.config import Settings
from segattn.config.duration import parse_duration
from segattn.data.cache import CachedCase
from segattn.data.split_record import SPLIT, SplitRecord
from segattn.evaluation.summary import write_scores
from segattn.inference.model import Model
from segattn.inference.model_folder import ModelSpec, write_model
from segattn.inference.windows import window_work
from segattn.networks.unet import UNet
from segattn.planning.table import plan_rows
from segattn.reports.run import ScoredCases, run_report
from segattn.runs.dataset import CheckedDataset
from segattn.runs.folder import REPORT, RESULT, RunFolder, read_record
from segattn.runs.job import Job
from segattn.runs.scoring import score_cases
from segattn.runtime.devices import choose_device, precision_name, using_cores
from segattn.runtime.outputs import OutputFolder, csv_text, json_text
from segattn.training.budget import CLOSING_SECONDS, StepBudget, TimeBudget
from segattn.training.checkpoints import Checkpoint, Checkpoints, Row
from segattn.training.data_module import PatchData, Stream
from segattn.training.distributed import Processes
from segattn.training.fitting import fit
from segattn.training.loggers import CurveLoggers
from segattn.training.monitor import CURVES, FitContext
from segattn.training.transfer import PretrainedModel
from segattn.training.workers import count_workers

# Beside the network, validating a case costs about this many times as much as checking it did.
_VALIDATION_PER_CHECK = 5

# Far apart, or one seed's second fold would start from the weights of the next seed's first.
_FOLD_SEEDS = 1_000_003


@dataclass(frozen=True)
class Prepared:
    """A run that is ready to train. `folds` are this job's; None stands for the one network of a run without any."""

    settings: Settings
    spec: ModelSpec
    split: SplitRecord
    folds: list[int | None]
    entries: dict[str, CachedCase]


class FoldRun:
    """`steps` and `seconds` say how far it has come."""

    def __init__(
        self,
        prepared: Prepared,
        fold: int | None,
        survey: CheckedDataset,
        folder: RunFolder,
        job: Job,
        processes: Processes,
    ) -> None:
        self._prepared, self._fold, self._survey, self._job, self._processes = prepared, fold, survey, job, processes
        self._settings, self._spec, self._cases = prepared.settings, prepared.spec, prepared.split.folds[fold or 0]
        self._out, self._checkpoints = OutputFolder(folder.fold_root(fold)), Checkpoints(folder.checkpoints(fold))
        self._device, self._parent_model = choose_device(self._settings.device), folder.parent_model
        self._budget_seconds = parse_duration(self._settings.time) if self._settings.time else math.inf
        self._name = "The run" if fold is None else f"Fold {fold}"
        self.steps, self.seconds = 0, 0.0

    def complete(self, started: float, first_section: Callable[[Model], ScoredCases] | None) -> None:
        """Do what is left. `started` is when this job turned to it."""
        if result := self._processes.on_main(self._earlier_result):
            self.steps, self.seconds = result["steps"], result["seconds"]
            self._job.progress.say(f"{self._name} is finished already.")
            return
        reached = self._processes.on_main(self._checkpoints.load)
        self._started = started - reached.seconds
        network = self._network(reached)
        facts = self._facts(network)
        self._job.progress.say("; ".join(f"{name}: {value}" for name, value in facts.items()))
        if reached.progress < 1:
            reached = self._train(network, reached)
        self._processes.on_main(lambda: self._finish(network.eval(), reached, facts, first_section))

    def _earlier_result(self) -> dict | None:
        file = self._out.root / RESULT
        return read_record(file, "steps", "seconds") if file.exists() else None

    def _network(self, reached: Checkpoint) -> UNet:
        torch.manual_seed(self._settings.seed + _FOLD_SEEDS * (self._fold or 0))
        network = self._spec.build_network()
        if reached.step:
            network.load_state_dict(reached.states["network"])
            self._job.progress.say(f"{self._name} goes on from step {reached.step}, at {reached.progress:.0%}.")
        elif self._settings.init:
            reused = PretrainedModel.load(self._parent_model).transfer(network, self._spec.plan)
            self._job.progress.say(f"Reused from {self._settings.init}: {reused}.")
        return network

    def _facts(self, network: UNet) -> dict[str, str]:
        settings, cases = self._settings, self._cases
        precision = precision_name(self._device, settings.training.precision)
        return ({} if self._fold is None else {"Fold": f"{self._fold} (of {settings.folds})"}) | {
            "Gate": settings.gate if isinstance(settings.gate, str) else ", ".join(settings.gate),
            "Parameters": f"{sum(parameter.numel() for parameter in network.parameters()):,}",
            "Cases": f"{len(cases.training)} training, {len(cases.validation)} validation",
            "Device": f"{self._processes.size} × " * (self._processes.size > 1) + f"{self._device.type}, {precision}",
        }

    def _train(self, network: UNet, start: Checkpoint) -> Checkpoint:
        settings, plan, processes, job = self._settings, self._spec.plan, self._processes, self._job
        training, validation = (
            [self._prepared.entries[name] for name in side] for side in (self._cases.training, self._cases.validation)
        )
        workers = count_workers(settings.training.workers, plan, self._device.type, processes.cores, processes.devices)
        data = PatchData(
            settings, plan, training, validation, Stream(workers, start.step, processes.rank, processes.size)
        )
        tensorboard = self._out.root / "tensorboard" if job.tensorboard and processes.is_main else None
        prefix = "" if self._fold is None else f"fold{self._fold}/"
        loggers = CurveLoggers(job.logger if processes.is_main else None, tensorboard, prefix, start.curves)

        def log(curves: list[Row]) -> None:
            self._out.write_text("metrics.csv", csv_text(CURVES, ([row[name] for name in CURVES] for row in curves)))
            loggers.log(curves[-1])

        def save(checkpoint: Checkpoint) -> None:
            self._checkpoints.save(checkpoint)
            self.steps, self.seconds = checkpoint.step, checkpoint.seconds

        with (
            job.progress.bar("Training", start.progress) as update,
            using_cores(processes.cores - workers),
            closing(loggers),
        ):
            context = FitContext(start, self._budget(validation, start), self._started, save, update, log, job.pause_at)
            try:
                return fit(network, data, settings, self._device, processes, context)
            except (KeyboardInterrupt, SystemExit):
                if self.steps:
                    job.progress.say(f"{self._name} is saved at step {self.steps}. Go on with --resume.")
                raise

    def _budget(self, validation: list[CachedCase], start: Checkpoint) -> StepBudget | TimeBudget:
        if self._settings.steps:
            return StepBudget(self._settings.steps)
        plan, seconds = self._spec.plan, self._budget_seconds
        voxels = sum(window_work(entry.load("codes").shape, plan) for entry in validation)
        steps = voxels / (plan.batch_size * math.prod(plan.patch_voxels))
        rest = _VALIDATION_PER_CHECK * self._survey.seconds * len(validation) / len(self._survey.cases)
        return TimeBudget(self._started + seconds, seconds, steps, rest, start.progress)

    def _finish(
        self,
        network: UNet,
        reached: Checkpoint,
        facts: dict[str, str],
        first_section: Callable[[Model], ScoredCases] | None,
    ) -> None:
        spec, out = self._spec, self._out
        write_model(out, "model/", spec, {0: network})
        if self._fold is not None:
            out.write_text(SPLIT, json_text(replace(self._prepared.split, folds=[self._cases]).to_json()))
        sections = []
        if cases := [case for case in self._survey.cases if case.name in self._cases.validation]:
            may_prune = self._settings.training.postprocessing == "auto" and not spec.plan.label_map.targets.regions
            one_piece = self._survey.fingerprint.one_piece_labels() if may_prune else []
            deadline = self._started + self._budget_seconds - CLOSING_SECONDS
            model = Model(spec, network, self._device)
            scored, pruned = score_cases(model, cases, self._survey, self._job.progress, deadline, one_piece)
            if pruned:
                spec = spec.model_copy(update={"largest_part": pruned})
                write_model(out, "model/", spec, {0: network})
                facts = facts | {"Largest part only": ", ".join(pruned)}
                self._job.progress.say(f"Keeping only the largest part raised the Dice of label {', '.join(pruned)}.")
            write_scores(scored.evaluation, out, "validation/")
            sections.append(scored)
        if first_section:
            sections.insert(0, first_section(Model(spec, network, self._device)))
        html = run_report(
            title=out.root.resolve().name if self._fold is None else self._name,
            facts=facts | {"Training": f"{reached.step:,} steps, done after {reached.seconds:.0f} s"},
            plan=plan_rows(self._settings, spec.plan),
            curves=reached.curves,
            sections=sections,
        )
        out.write_text(REPORT, html)
        self.steps, self.seconds = reached.step, time.monotonic() - self._started
        out.write_text(RESULT, json_text({"steps": self.steps, "seconds": self.seconds}))
