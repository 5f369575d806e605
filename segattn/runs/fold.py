"""One network of a run, from its start or its last checkpoint to its model, its scores and its report."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import torch

from segattn.data.cache import CachedCase
from segattn.data.split_record import SPLIT
from segattn.errors import InputError, warn
from segattn.evaluation.summary import write_scores
from segattn.inference.model import Model
from segattn.inference.model_folder import read_model, write_model
from segattn.networks._interface import Network
from segattn.planning.table import plan_rows
from segattn.reports.run import ScoredCases, run_report
from segattn.runs.description import RunDescription
from segattn.runs.device_planning import model_spec
from segattn.runs.folder import REPORT, RESULT, RunFolder, read_record
from segattn.runs.job import Job
from segattn.runs.tuning import Tuning
from segattn.runs.validation import repeated_predictions, validate
from segattn.runtime.devices import choose_device, precision_name, using_cores
from segattn.runtime.outputs import OutputFolder, csv_text, json_text
from segattn.training.budget import CLOSING_SECONDS, StepBudget, TimeBudget
from segattn.training.checkpoints import Checkpoint, Checkpoints, Row
from segattn.training.data_module import PatchData
from segattn.training.distributed import Processes
from segattn.training.fitting import fit
from segattn.training.loggers import CurveLoggers
from segattn.training.monitor import CURVES, FitContext
from segattn.training.outlook import outlook
from segattn.training.transfer import PretrainedModel
from segattn.training.workers import count_workers

# Scores the finished model on further cases, for the top of the report.
ExtraScores = Callable[[Model], ScoredCases]

# Apart from the network, validating a case costs about this many times as much as checking it did.
_VALIDATION_PER_CHECK = 5
# The folds' seeds lie far apart, or one seed's second fold would start from the weights of the next seed's first.
_SEEDS_BETWEEN_FOLDS = 1_000_003


@dataclass
class FoldRun:
    """The work on one fold, or on the one network of a run without folds. `steps` and `seconds` say how far it is."""

    run: RunDescription
    entries: Mapping[str, CachedCase]
    fold: int | None
    folder: RunFolder
    job: Job
    processes: Processes
    steps: int = 0
    seconds: float = 0.0

    def __post_init__(self) -> None:
        settings = self.run.resolved
        self._spec = model_spec(settings, self.run.plan, self.run.dataset.fingerprint)
        self._cases = self.run.split.folds[self.fold or 0]
        self._out = OutputFolder(self.folder.fold_root(self.fold))
        self._checkpoints = Checkpoints(self.folder.checkpoints(self.fold))
        self._device = choose_device(settings.device)
        self._name = "The run" if self.fold is None else f"Fold {self.fold}"

    def complete(self, started: float, extra_scores: ExtraScores | None) -> None:
        """Do what is left. `started` is when this job turned to the fold."""
        if result := self.processes.on_main(self._earlier_result):
            self.steps, self.seconds = result["steps"], result["seconds"]
            self.job.progress.say(f"{self._name} is finished already.")
            return
        checkpoint = self.processes.on_main(self._checkpoints.load)
        self._started = started - checkpoint.seconds
        network = self._network(checkpoint)
        self._tuning = self._tuning_for(network)
        self.job.progress.say("; ".join(f"{name}: {value}" for name, value in self._facts(network).items()))
        if checkpoint.progress < 1:
            checkpoint = self._train(network, checkpoint)
        self.processes.on_main(lambda: self._finish(network.eval(), checkpoint, extra_scores))

    def _earlier_result(self) -> dict | None:
        """The result of a fold that is finished and whole. One that has lost a file is finished again."""
        root = self._out.root
        if not (root / RESULT).exists():
            return None
        try:
            read_model(root / "model")
            for name in (REPORT, *(["validation/scores.json"] if self._cases.validation else [])):
                if not (root / name).exists():
                    raise InputError("This file of the finished run is missing.", file=root / name)
        except InputError as error:
            cause, file = error.problem.cause, error.problem.file
            if self._checkpoints.load().progress < 1:
                remedy = "Its last checkpoint is gone too. Restore one of them, or train again with --overwrite."
                raise InputError(cause, remedy, file) from None
            warn(cause, "It is made again from the last checkpoint.", file)
            return None
        return read_record(root / RESULT, "steps", "seconds")

    def _network(self, checkpoint: Checkpoint) -> Network:
        settings = self.run.resolved
        torch.manual_seed(settings.seed + _SEEDS_BETWEEN_FOLDS * (self.fold or 0))
        network = self._spec.build_network()
        if checkpoint.step:
            network.load_state_dict(checkpoint.states["network"])
            self.job.progress.say(f"{self._name} goes on from step {checkpoint.step}, at {checkpoint.progress:.0%}.")
        elif settings.init:
            reused = PretrainedModel.load(self.folder.pretrained_model).transfer(network, self.run.plan)
            self.job.progress.say(f"Reused from {settings.init}: {reused}.")
        return network

    def _facts(self, network: Network) -> dict[str, str]:
        settings = self.run.resolved
        device = f"{self._device.type}, {precision_name(self._device, settings.training.precision)}"
        facts = {} if self.fold is None else {"Fold": f"{self.fold} (of {settings.folds})"}
        return facts | {
            "Gate": settings.gate if isinstance(settings.gate, str) else ", ".join(settings.gate),
            "Parameters": f"{sum(parameter.numel() for parameter in network.parameters()):,}",
            "Cases": f"{len(self._cases.training)} training, {len(self._cases.validation)} validation",
            "Device": device if self.processes.size == 1 else f"{self.processes.size} × {device}",
        }

    def _train(self, network: Network, start: Checkpoint) -> Checkpoint:
        settings, plan, processes, job = self.run.resolved, self.run.plan, self.processes, self.job
        workers = count_workers(settings.training.workers, plan, self._device.type, processes.cores, processes.devices)
        first_sample = start.step * plan.batch_size * processes.size + processes.rank
        data = PatchData(settings, plan, self.entries, self._cases, workers, first_sample, processes.size)
        tensorboard = self._out.root / "tensorboard" if job.tensorboard and processes.is_main else None
        prefix = "" if self.fold is None else f"fold{self.fold}/"
        loggers = CurveLoggers(job.logger if processes.is_main else None, tensorboard, prefix, start.curves)

        def log(curves: list[Row]) -> None:
            self._out.write_text("metrics.csv", csv_text(CURVES, ([row[name] for name in CURVES] for row in curves)))
            loggers.log(curves[-1])

        def save(checkpoint: Checkpoint) -> None:
            self._checkpoints.save(checkpoint)
            self.steps, self.seconds = checkpoint.step, checkpoint.seconds

        bar = job.progress.bar("Training", start.progress)
        with bar as update, using_cores(processes.cores - workers), loggers:
            context = FitContext(start, self._budget(start), self._started, save, update, log, job.pause_at)
            try:
                return fit(network, data, settings, self._device, processes, context)
            except (KeyboardInterrupt, SystemExit):
                if self.steps:
                    job.progress.say(f"{self._name} is saved at step {self.steps}. Go on with --resume.")
                raise

    def _tuning_for(self, network: Network) -> Tuning:
        training = [self.entries[name] for name in self._cases.training]
        validation = [self.entries[name] for name in self._cases.validation]
        return Tuning(self.run, self._spec, network, self._device, training, validation)

    def _budget(self, start: Checkpoint) -> StepBudget | TimeBudget:
        if self.run.resolved.steps:
            return StepBudget(self.run.resolved.steps)
        # A time must leave room for the tuning and the validation.
        dataset, count = self.run.dataset, len(self._cases.validation)
        scoring = self._tuning.validation_seconds + _VALIDATION_PER_CHECK * dataset.seconds * count / len(dataset.cases)
        seconds = self._tuning.seconds + scoring * (1 + repeated_predictions(count) / max(1, count))
        return TimeBudget(self._started + self.run.seconds, self.run.seconds, seconds, start.progress)

    def _tune(self) -> str:
        """Store the model again with what prediction needs, and describe its windows."""
        # Whatever the tuning would take, the scores get a third of the time that is left.
        now, end = time.monotonic(), self._started + self.run.seconds - CLOSING_SECONDS
        self._spec, windows = self._tuning.tuned(now + 2 * (end - now) / 3)
        write_model(self._out, "model/", self._spec, {0: self._tuning.network})
        self.job.progress.say(f"Windows: {windows}.")
        return windows

    def _finish(self, network: Network, checkpoint: Checkpoint, extra_scores: ExtraScores | None) -> None:
        out, facts = self._out, self._facts(network)
        write_model(out, "model/", self._spec, {0: network})
        if self.fold is not None:
            out.write_text(SPLIT, json_text(replace(self.run.split, folds=[self._cases]).to_json()))
        facts["Windows"] = self._tune()
        sections = [self._validate(network)] if self._cases.validation else []
        if self._spec.largest_part:
            facts["Largest part only"] = ", ".join(self._spec.largest_part)
        if extra_scores:
            sections.insert(0, extra_scores(Model(self._spec, network, self._device)))
        if advice := outlook(checkpoint.curves):
            self.job.progress.say(advice)
        html = run_report(
            title=out.root.resolve().name if self.fold is None else self._name,
            facts=facts | {"Training": f"{checkpoint.step:,} steps, done after {checkpoint.seconds:.0f} s"},
            plan=plan_rows(self.run.resolved, self.run.plan),
            curves=checkpoint.curves,
            sections=sections,
            outlook=advice,
            colours=self._spec.styles.label_colours(self.run.plan.label_map),
        )
        out.write_text(REPORT, html)
        self.steps, self.seconds = checkpoint.step, time.monotonic() - self._started
        out.write_text(RESULT, json_text({"steps": self.steps, "seconds": self.seconds}))

    def _validate(self, network: Network) -> ScoredCases:
        """Score the validation cases, and store the model again with the post-processing that they favour."""
        dataset, settings = self.run.dataset, self.run.resolved
        cases = [case for case in dataset.cases if case.name in self._cases.validation]
        # A nested region cannot lose a part without the regions inside it.
        is_nested = self.run.plan.label_map.targets.regions and not self.run.plan.overlapping
        may_prune = settings.training.postprocessing == "auto" and not is_nested
        one_piece = dataset.fingerprint.one_piece_labels() if may_prune else []
        deadline = self._started + self.run.seconds - CLOSING_SECONDS
        model = Model(self._spec, network, self._device)
        scored, pruned = validate(
            model, cases, dataset.read, settings.tolerance_mm, self.job.progress, deadline, one_piece
        )
        if pruned:
            self._spec = self._spec.model_copy(update={"largest_part": pruned})
            write_model(self._out, "model/", self._spec, {0: network})
            self.job.progress.say(f"Keeping only the largest part raised the Dice of label {', '.join(pruned)}.")
        write_scores(scored.evaluation, self._out, "validation/")
        return scored
