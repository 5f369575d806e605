"""A study from its arms to its verdicts, its tables and its report."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean

from segattn.data.split_record import SplitRecord
from segattn.errors import InputError, without_warnings
from segattn.evaluation.comparison import CONTROL, Comparison, Trial, judge
from segattn.evaluation.pooled import pool
from segattn.evaluation.scores import ABSENT
from segattn.evaluation.summary import Evaluation, case_dice
from segattn.networks.sites import gate_sites
from segattn.reports.comparison import comparison_report
from segattn.reports.pooled import pooled_report
from segattn.reports.snapshot import Snapshot
from segattn.reports.tables import comparison_tables
from segattn.runs.dataset import CheckedDataset
from segattn.runs.folder import REPORT
from segattn.runs.validation import snapshot_against
from segattn.runtime.outputs import csv_text, json_text
from segattn.studies.arms import Arms
from segattn.studies.folder import TASKS, RunId
from segattn.studies.request import StudyRequest
from segattn.studies.study import Study
from segattn.studies.tasks import PooledFolder, Task
from segattn.training.stopping import Paused


def run_comparison(
    request: StudyRequest,
    arms: Arms,
    dataset: CheckedDataset,
    test: CheckedDataset | None,
    outside: Mapping[str, Evaluation] | None = None,
    split: SplitRecord | None = None,
) -> Comparison:
    study = Study(request, dataset, test, outside, split)
    arms, seed_count = study.with_reported(arms, request.seed_count)
    request.job.progress.say(f"The study has {study.cost(len(arms), seed_count)}.")
    return _complete(study, replace(request, seed_count=seed_count), arms)


def run_tasks(shared: StudyRequest, tasks: Mapping[str, Task], arms: Arms) -> Comparison:
    """Complete each task's study in turn, and give the verdicts over all. The study's folder has been begun."""
    # Whatever was to be overwritten is gone, and what a task's folder holds now is another job's work.
    job = replace(shared.job, overwrite=False)
    requests = {name: replace(task.request, job=job, seed_count=shared.seed_count) for name, task in tasks.items()}
    job.progress.say("Checking that each arm suits each task.")
    # These trial plans are thrown away, since another job may record its own before a task's turn comes.
    for name, task in tasks.items():
        _require_suitable(arms, name, _study_of(task, requests[name]))
    results: dict[str, Comparison] = {}
    for name, request in requests.items():
        job.progress.say(f"Task {len(results) + 1} of {len(tasks)}: {name}")
        study = _study_of(tasks[name], request)
        if not results:
            job.progress.say(f"Over all tasks, the study has {study.cost(len(arms) * len(tasks), request.seed_count)}.")
        results[name] = _complete(study, request, arms)
        if not results[name].finished:
            return results[name]
    outside = [arm.name for arm in results[name].arms.values() if not arm.trained]
    design = _design(request, study, f"each task's {request.scored_part} cases", outside)
    design += f" Each of the {len(tasks)} tasks counts the same, and the intervals allow for other tasks like them."
    pooled = pool(results, design)
    files = {"results.json": json_text(pooled.to_json())} | comparison_tables(pooled)
    files[REPORT] = pooled_report(pooled, {name: f"{TASKS}/{name}" for name in tasks})
    PooledFolder(shared.out).write_results(pooled, files)
    return pooled


def _study_of(task: Task, request: StudyRequest) -> Study:
    return Study(request, task.dataset, task.test, task.outside, task.split)


def _require_suitable(arms: Arms, task: str, study: Study) -> None:
    """An arm that is reported on one task must be trained on all, so find out first whether it can be."""
    try:
        with without_warnings():
            study.plan(arms)
    except InputError as error:
        raise InputError(
            f"On the task {task}: {error.problem.cause}", error.problem.remedy, error.problem.file
        ) from None


def _complete(study: Study, request: StudyRequest, arms: Arms) -> Comparison:
    seeds = request.seeds()
    try:
        study.complete(arms, seeds)
    except Paused:
        return Comparison(False, "", None, {})
    with study.folder.lock():
        trained, outside = study.conclude(seeds)
        trials = {name: arm.trials for name, arm in trained.items()}
        cases = {case for trial in trials[CONTROL] for case in trial.evaluation.cases}
        patients = study.scored.patients()
        scored = f"{len(cases)} {request.scored_part} case(s) of {len({patients[case] for case in cases})} patient(s)"
        comparison = judge(trained, outside, patients, _design(request, study, scored, list(outside)))
        files = {"results.json": json_text(comparison.to_json()), "scores.csv": _all_scores(trials, outside)}
        files |= comparison_tables(comparison) | {REPORT: comparison_report(comparison, _snapshots(study, trials))}
        outputs = study.folder.outputs
        for name, text in files.items():
            outputs.write_text(name, text)
    return comparison


def _design(request: StudyRequest, study: Study, scored: str, outside: Sequence[str]) -> str:
    """What was trained and what was scored, and what is not known of other tools' masks."""
    runs = "1 seed" if request.seed_count == 1 else f"{request.seed_count} seeds"
    if len(study.folds) > 1:
        runs += f" and {len(study.folds)} folds"
    budget = f"{request.settings.steps} steps" if request.settings.steps else study.time
    design = (
        f"Each {'trained ' if outside else ''}arm has {runs}, at {budget} a run, and is scored on {scored}, "
        "which chose nothing."
    )
    if outside:
        design += (
            f" The masks of {', '.join(outside)} were made elsewhere, and are scored on the same cases. segattn cannot "
            "check their budget, or that those cases were kept out of their training."
        )
    return design


def _all_scores(trials: Mapping[str, Sequence[Trial]], outside: Mapping[str, Evaluation]) -> str:
    own = [(arm, trial.seed, trial.fold, trial.evaluation) for arm, runs in trials.items() for trial in runs]
    others = [(arm, None, None, evaluation) for arm, evaluation in outside.items()]
    rows = [
        [*run, case, label, *map(scores.get, ABSENT)]
        for *run, evaluation in (*own, *others)
        for case, labels in evaluation.cases.items()
        for label, scores in labels.items()
    ]
    return csv_text(["arm", "seed", "fold", "case", "label", *ABSENT], rows)


def _snapshots(study: Study, trials: Mapping[str, Sequence[Trial]]) -> dict[str, Snapshot]:
    """Each arm's first run, on the case of median Dice. An arm whose model no longer loads is left out."""
    first = trials[CONTROL][0]
    dice = [case_dice(runs[0].evaluation) for runs in trials.values()]
    ranked = sorted(study.cases(first.fold), key=lambda case: fmean(arm.get(case.name, 1) for arm in dice))
    case = ranked[len(ranked) // 2]
    shots = {}
    scan, mask = study.scored.read(case)
    for arm in trials:
        with without_warnings(), suppress(InputError):
            model = study.model(RunId(arm, first.seed, first.fold))
            prediction = model.predict(scan, attention=bool(gate_sites(model.network)), name=case.name)
            shots[arm] = snapshot_against(prediction, mask, by_reference=True)
    return shots
