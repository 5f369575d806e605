"""`segattn compare`: whether a gate, or any other change, helps on this data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

from segattn.config.files import ConfigSource, Overrides, load_settings
from segattn.errors import AnyPath, InputError
from segattn.evaluation.comparison import Comparison
from segattn.runs.job import Job
from segattn.runtime.progress import Progress
from segattn.studies.arms import Arms, gather_arms
from segattn.studies.request import StudyRequest
from segattn.studies.status import study_job
from segattn.studies.tasks import PooledFolder, Task, checked_task, checked_tasks


def compare(
    dataset: AnyPath | Sequence[AnyPath],
    out: AnyPath,
    *,
    gates: Sequence[str] = (),
    networks: Sequence[str] = (),
    arms: Mapping[str, ConfigSource] | None = None,
    predictions: Mapping[str, AnyPath] | None = None,
    seeds: int = 3,
    test: AnyPath | Sequence[AnyPath] | None = None,
    config: ConfigSource = None,
    overrides: Overrides = None,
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
        dataset: A dataset folder or CSV manifest, or the root of the patterns. With a list of several, each is a task
            with a study of its own in `out/tasks/`, and the verdicts are over all of them.
        out: The study's folder. The same call again goes on with it, or shares it with a job that is running.
        gates: An arm for each of these gates or chains. With no arm at all, the gate of the settings is one.
        networks: An arm for each of these architectures. That of the shared settings keeps their gate. Any other
            starts from its own defaults, without a gate.
        arms: By name, further arms: a preset, a YAML file or a mapping, laid over the shared settings.
        predictions: By name, further arms that are not trained: a folder with another tool's mask for each scored
            case. `out/splits_final.json` lists the cases that the tool may train on. With several datasets, it
            holds a folder for each task.
        seeds: How many, counted up from `seed`.
        test: Labelled cases to score on, or a list of these for each dataset. By default each run's validation cases.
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

    Returns:
        Each arm's Dice, its difference from the control, and the verdict. If `stop_after` has paused the study,
        `finished` is false and there are no arms.

    Raises:
        InputError: The dataset has errors, a setting is invalid, `out` holds another study, or a mask of
            `predictions` is missing or lies on another grid than its scan.

    Example:
        >>> comparison = segattn.compare("my_data", out="study", gates=["se"], seeds=1, time="10m")
        >>> list(comparison.arms)
        ['none', 'se']
    """
    job = Job(cache, resume, overwrite, stop_after, tensorboard, Progress(progress))
    datasets, tests = _as_list(dataset), _as_list(test)
    if not datasets or len(tests) not in (0, len(datasets)):
        cause = f"There are {len(datasets)} dataset(s) and {len(tests)} set(s) of test cases."
        raise InputError(cause, "Give a dataset, and --test once for each dataset or not at all.")
    shared = load_settings(config, overrides, image, label, **settings)
    request = StudyRequest(datasets[0], out, shared, job, seeds, tests[0] if tests else None)
    all_arms = gather_arms(request.settings, gates, arms or {}, networks, predictions or {})
    if len(datasets) == 1:
        return _recorded(out, partial(_study, checked_task(request, predictions or {}), all_arms))
    tasks = checked_tasks(request, datasets, tests, predictions or {})
    return _recorded(out, partial(_pooled_study, request, tasks, all_arms))


def _as_list(paths: AnyPath | Sequence[AnyPath] | None) -> list[AnyPath]:
    return [paths] if isinstance(paths, str | PathLike) else list(paths or ())


def _study(task: Task, arms: Arms) -> Comparison:
    # torch and Lightning take seconds to load, so a mistake is reported before them.
    from segattn.studies.comparison import run_comparison

    return run_comparison(task.request, arms, task.dataset, task.test, task.outside, task.split)


def _pooled_study(request: StudyRequest, tasks: Mapping[str, Task], arms: Arms) -> Comparison:
    arms, seed_count = PooledFolder(request.out).begin(tasks, arms, request.seed_count, overwrite=request.job.overwrite)
    from segattn.studies.comparison import run_tasks

    return run_tasks(replace(request, seed_count=seed_count), tasks, arms)


def _recorded(out: AnyPath, work: Callable[[], Comparison]) -> Comparison:
    """Do the work, with a record that tells `status` of it."""
    with study_job(out) as record:
        comparison = work()
        if comparison.finished:
            record.remove()
    return comparison
