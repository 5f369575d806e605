"""One verdict over the studies of several tasks, in which the tasks are a sample too."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from segattn.evaluation.comparison import CONTROL, ArmResult, Comparison, describe
from segattn.evaluation.paired import Difference, task_differences
from segattn.evaluation.summary import mean_scores


def pool(tasks: Mapping[str, Comparison]) -> Comparison:
    """The means over the tasks, for the arms that all of them have. Each task counts the same."""
    studies = list(tasks.values())
    names = [name for name in studies[0].arms if all(name in study.arms for study in studies)]
    dice = np.array([[study.arms[name].dice for study in studies] for name in names])
    arms = {}
    for name, gain in zip(names, [None, *task_differences(dice)], strict=True):
        results = [study.arms[name] for study in studies]
        arms[name] = _mean_of(results) if gain is None else _judged(_mean_of(results), gain, tasks)
    noises = [study.seed_noise for study in studies if study.seed_noise is not None]
    design = f"Each of the {len(tasks)} tasks counts the same, and the intervals allow for other tasks like them."
    return Comparison(True, design, fmean(noises) if noises else None, arms, tasks)


def _mean_of(results: Sequence[ArmResult]) -> ArmResult:
    first = results[0]
    shared = {
        key: value for key, value in first.changes.items() if all(each.changes.get(key) == value for each in results)
    }
    return replace(
        first,
        changes=shared,
        dice=fmean(each.dice for each in results),
        seed_dice=tuple(map(fmean, zip(*(each.seed_dice for each in results), strict=False))),
        metrics=mean_scores(each.metrics for each in results),
        parameters=first.parameters and round(fmean(each.parameters or 0 for each in results)),
        steps=first.steps and fmean(each.steps or 0 for each in results),
        seconds=first.seconds and fmean(each.seconds or 0 for each in results),
    )


def _judged(arm: ArmResult, gain: Difference, tasks: Mapping[str, Comparison]) -> ArmResult:
    effect, verdict = describe(arm.name, gain)
    gains = {task: study.arms[arm.name].dice - study.arms[CONTROL].dice for task, study in tasks.items()}
    worst = min(gains, key=gains.__getitem__)
    verdict += f" It is ahead on {sum(each > 0 for each in gains.values())} of {len(tasks)} tasks"
    verdict += f", and does worst on {worst} ({gains[worst]:+.4f})."
    return replace(arm, difference=gain.interval, detectable=gain.detectable, effect=effect, verdict=verdict)
