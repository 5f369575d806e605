"""`segattn compare`: whether a gate, or any other change, helps on this data."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING, Any

from segattn.config.files import ConfigSource
from segattn.errors import InputError, without_warnings
from segattn.evaluation.comparison import CONTROL, Comparison, Trial, judge
from segattn.evaluation.scores import ABSENT
from segattn.evaluation.summary import case_dice
from segattn.io.paths import AnyPath
from segattn.reports.comparison import comparison_report
from segattn.reports.snapshot import Snapshot
from segattn.reports.tables import comparison_tables
from segattn.runs.dataset import CheckedDataset
from segattn.runs.folder import REPORT
from segattn.runs.job import Job
from segattn.runtime.outputs import csv_text, json_text
from segattn.runtime.progress import Progress
from segattn.studies.arms import Arms, gather_arms
from segattn.studies.folder import Unit
from segattn.studies.request import StudyRequest, study_settings

if TYPE_CHECKING:
    from segattn.studies.study import Study


def compare(
    dataset: AnyPath,
    out: AnyPath,
    *,
    gates: Sequence[str] = (),
    arms: Mapping[str, ConfigSource] | None = None,
    seeds: int = 3,
    test: AnyPath | None = None,
    config: ConfigSource = None,
    overrides: Mapping[str, Any] | None = None,
    image: Sequence[str] = (),
    label: str | None = None,
    cache: AnyPath | None = None,
    resume: bool = False,
    stop_after: str | None = None,
    overwrite: bool = False,
    tensorboard: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Comparison:
    """Train each arm, and the control without a gate, with several seeds, and judge the differences.

    Args:
        dataset: A dataset folder or CSV manifest, or the root of the patterns.
        out: The study's folder. The same call again goes on with it, or shares it with a job that is running.
        gates: An arm for each of these gates or chains. With no arm at all, the gate of the settings is one.
        arms: By name, further arms: a preset, a YAML file or a mapping, laid over the shared settings.
        seeds: How many, counted up from `seed`.
        test: Labelled cases to score on. By default each run's validation cases.
        config: The settings that all arms share: a preset's name, a YAML file or a mapping.
        overrides: Shared settings by dotted key.
        image: Patterns for the images, as for `--image`.
        label: A pattern for the labels, as for `--label`.
        cache: Where preprocessed cases are kept.
        resume: Changes nothing, since a study always goes on.
        stop_after: Pause after this much time in this call, such as "4h".
        overwrite: Replace an earlier study in `out`.
        tensorboard: Also write each run's curves for TensorBoard.
        progress: Show progress on stderr.
        **settings: As for `train`, such as `time` or `steps` for each run, `folds`, `dim` and `device`.
    """
    job = Job(time.monotonic(), cache, resume, overwrite, stop_after, tensorboard, None, Progress(progress))
    request = StudyRequest(dataset, out, study_settings(config, overrides, image, label, settings), job, seeds, test)
    return run_comparison(request, gather_arms(request.settings, gates, arms or {}), *request.surveys())


def run_comparison(
    request: StudyRequest, arms: Arms, survey: CheckedDataset, test: CheckedDataset | None
) -> Comparison:
    # Only now, so that a mistake is reported before torch and Lightning have taken seconds to load.
    from segattn.studies.study import Study
    from segattn.training.stopping import Paused

    study = Study(survey, test, request.out, request.job)
    arms, seed_count = study.extend(arms, request.seed_count)
    seeds = replace(request, seed_count=seed_count).seeds()
    request.job.progress.say(f"The study has {study.cost(len(arms), len(seeds))}.")
    try:
        study.complete(arms, seeds)
    except Paused:
        return Comparison(False, "", None, {})
    with study.folder.lock():
        changes = study.conclude(seeds)
        trials = {arm: study.trials(arm, seeds) for arm in changes}
        comparison = judge(trials, changes, study.scored.patients(), _design(study, trials[CONTROL], tested=bool(test)))
        files = {"results.json": json_text(comparison.to_json()), "scores.csv": _all_scores(trials)}
        files |= comparison_tables(comparison) | {REPORT: comparison_report(comparison, _snapshots(study, trials))}
        outputs = study.folder.outputs
        for name, text in files.items():
            outputs.write_text(name, text)
    return comparison


def _design(study: "Study", control: Sequence[Trial], *, tested: bool) -> str:
    settings, cases = study.settings(CONTROL), {case for trial in control for case in trial.evaluation.cases}
    seeds, folds = len({trial.seed for trial in control}), len({trial.fold for trial in control})
    patients = len({number for case, number in study.scored.patients().items() if case in cases})
    runs = f"{seeds} seed{'s' * (seeds > 1)}" + f" and {folds} folds" * (folds > 1)
    return (
        f"Each arm has {runs}, at {settings.time or f'{settings.steps} steps'} a run, and is scored on {len(cases)} "
        f"{'test' if tested else 'validation'} case(s) of {patients} patient(s), which chose nothing."
    )


def _all_scores(trials: Mapping[str, Sequence[Trial]]) -> str:
    rows = [
        [arm, trial.seed, trial.fold, case, label, *map(scores.get, ABSENT)]
        for arm, runs in trials.items()
        for trial in runs
        for case, labels in trial.evaluation.cases.items()
        for label, scores in labels.items()
    ]
    return csv_text(["arm", "seed", "fold", "case", "label", *ABSENT], rows)


def _snapshots(study: "Study", trials: Mapping[str, Sequence[Trial]]) -> dict[str, Snapshot]:
    """Each arm's first run, on the case of median Dice. An arm whose model no longer loads is left out."""
    from segattn.networks.sites import gate_sites
    from segattn.runs.scoring import snapshot_against

    first = trials[CONTROL][0]
    dice = [case_dice(runs[0].evaluation) for runs in trials.values()]
    ranked = sorted(study.cases(first.fold), key=lambda case: fmean(arm.get(case.name, 1) for arm in dice))
    case, shots = ranked[len(ranked) // 2], {}
    scan, mask = study.scored.read(case)
    for unit in (Unit(arm, first.seed, first.fold) for arm in trials):
        with without_warnings(), suppress(InputError):
            model = study.model(unit)
            prediction = model.predict(scan, attention=bool(gate_sites(model.network)), name=case.name)
            shots[unit.arm] = snapshot_against(model, prediction, mask, by_reference=True)
    return shots
