"""One verdict over the studies of several tasks, in which the tasks are a sample too."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from segattn.evaluation.comparison import CONTROL, SEED_NOISE_UNKNOWN, ArmResult, Comparison, describe
from segattn.evaluation.paired import Difference, task_differences
from segattn.evaluation.summary import mean_scores

_BY_TASK = "(varies by task)"


def pool(tasks: Mapping[str, Comparison], design: str) -> Comparison:
    """The means over the tasks, for the arms that all of them have. Each task counts the same."""
    studies = list(tasks.values())
    names = [name for name in studies[0].arms if all(name in study.arms for study in studies)]
    results = [[study.arms[name] for study in studies] for name in names]
    dice = np.array([[each.dice for each in arm] for arm in results])
    errors = np.array([[each.standard_error or 0 for each in arm] for arm in results[1:]])
    arms = {}
    for name, arm, gain in zip(names, results, [None, *task_differences(dice, errors)], strict=True):
        arms[name] = _mean_of(arm) if gain is None else _judged(_mean_of(arm), gain, tasks)
    noises = [study.seed_noise for study in studies if study.seed_noise is not None]
    return Comparison(True, design, fmean(noises) if noises else None, arms, tasks)


def _mean_of(results: Sequence[ArmResult]) -> ArmResult:
    first = results[0]
    return replace(
        first,
        changes=_all_changes([each.changes for each in results]),
        dice=fmean(each.dice for each in results),
        # Another job may have added seeds to some of the tasks.
        seed_dice=tuple(map(fmean, zip(*(each.seed_dice for each in results), strict=False))),
        metrics=mean_scores(each.metrics for each in results),
        parameters=first.parameters and round(fmean(each.parameters or 0 for each in results)),
        steps=first.steps and fmean(each.steps or 0 for each in results),
        seconds=first.seconds and fmean(each.seconds or 0 for each in results),
    )


def _all_changes(by_task: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Each setting in which the arm differs from the control on any task."""
    found = {key: value for changes in by_task for key, value in changes.items()}
    return {key: value if all(each.get(key) == value for each in by_task) else _BY_TASK for key, value in found.items()}


def _judged(arm: ArmResult, gain: Difference, tasks: Mapping[str, Comparison]) -> ArmResult:
    effect, verdict = describe(arm.name, gain)
    gains = {task: study.arms[arm.name].dice - study.arms[CONTROL].dice for task, study in tasks.items()}
    worst = min(gains, key=gains.__getitem__)
    verdict += f" It is ahead on {sum(each > 0 for each in gains.values())} of {len(tasks)} tasks"
    verdict += f", and does worst on {worst} ({gains[worst]:+.4f})."
    return replace(
        arm,
        difference=gain.interval,
        detectable=gain.detectable,
        standard_error=gain.standard_error,
        scarce=gain.scarce,
        effect=effect,
        verdict=verdict if arm.trained else f"{verdict} {SEED_NOISE_UNKNOWN}",
    )
