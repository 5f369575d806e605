"""What a study found: each arm beside the control, with its verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass
from statistics import fmean
from typing import Any

import numpy as np

from segattn.evaluation.metrics import Scores
from segattn.evaluation.paired import Difference, differences, seed_noise
from segattn.evaluation.statistics import Interval
from segattn.evaluation.summary import Evaluation, case_dice, mean_scores

CONTROL = "none"


@dataclass(frozen=True)
class Trial:
    """One trained network, and its scores on cases that had no part in training or choosing it."""

    seed: int
    fold: int | None
    evaluation: Evaluation
    parameters: int
    steps: int
    seconds: float


@dataclass(frozen=True)
class ArmResult:
    """One arm, as means over its runs.

    Attributes:
        name: The arm's name.
        changes: By dotted key, the settings in which it differs from the control.
        dice: The mean over patients and seeds.
        seed_dice: The mean over patients, for each seed.
        difference: Its Dice minus the control's; None for the control.
        detectable: The smallest true gain that the study would have found four times in five.
        effect: "better", "worse", "undetected", "unknown" or "control".
        verdict: The effect, in one sentence.
        metrics: The means of `evaluate`, which are over cases and not over patients.
        parameters: The number of the network's parameters.
        steps: The training steps of one run.
        seconds: The time of one run, validation included.
    """

    name: str
    changes: Mapping[str, Any]
    dice: float
    seed_dice: tuple[float, ...]
    difference: Interval | None
    detectable: float | None
    effect: str
    verdict: str
    metrics: Scores
    parameters: int
    steps: float
    seconds: float


@dataclass(frozen=True)
class Comparison:
    """What `compare` found. The intervals are 95% intervals that hold for all arms at once.

    Attributes:
        finished: False if `stop_after` has paused the study. The other fields are then empty.
        design: The runs and the cases that were scored, in a sentence.
        seed_noise: The standard deviation of an arm's Dice from seed to seed, or None with one seed.
        arms: Each arm's result by its name, with the control first.

    Example:
        >>> comparison = segattn.compare("my_data", out="study", gates=["se"], seeds=1, time="10m", progress=False)
        >>> list(comparison.arms)
        ['none', 'se']
        >>> print(comparison.arms["se"].verdict)
        se differs from the control by ... Dice, but one seed cannot tell that from noise.
    """

    finished: bool
    design: str
    seed_noise: float | None
    arms: Mapping[str, ArmResult]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def patient_scores(arms: Sequence[Sequence[Trial]], patients: Mapping[str, int]) -> np.ndarray:
    """Dice (arms, seeds, patients), averaged over labels and then over a patient's cases and the folds that score them.

    A case without any label, rightly left empty, scores 1. If it were left out, it could not be paired with another
    arm's false alarm.
    """
    return np.array([_arm_scores(trials, patients) for trials in arms])


def _arm_scores(trials: Sequence[Trial], patients: Mapping[str, int]) -> list[list[float]]:
    by_seed: dict[int, dict[int, list[float]]] = {}
    for trial in trials:
        dice = case_dice(trial.evaluation)
        by_patient = by_seed.setdefault(trial.seed, {})
        for case in trial.evaluation.cases:
            by_patient.setdefault(patients[case], []).append(dice.get(case, 1.0))
    return [[fmean(values) for _, values in sorted(by_seed[seed].items())] for seed in sorted(by_seed)]


def judge(
    trials: Mapping[str, Sequence[Trial]], changes: Mapping[str, Any], patients: Mapping[str, int], design: str
) -> Comparison:
    """Compare each arm with the first, which is the control. `patients` gives each case's patient."""
    scores = patient_scores(list(trials.values()), patients)
    arms = {}
    for (name, runs), own, found in zip(trials.items(), scores, [None, *differences(scores)], strict=True):
        effect, verdict = describe(name, found, *own.shape) if found else ("control", f"{name} is the control.")
        arms[name] = ArmResult(
            name=name,
            changes=changes[name],
            dice=float(own.mean()),
            seed_dice=tuple(own.mean(axis=1).tolist()),
            difference=found.interval if found else None,
            detectable=found.detectable if found else None,
            effect=effect,
            verdict=verdict,
            metrics=mean_scores(run.evaluation.mean for run in runs),
            parameters=runs[0].parameters,
            steps=fmean(run.steps for run in runs),
            seconds=fmean(run.seconds for run in runs),
        )
    return Comparison(True, design, seed_noise(scores), arms)


def describe(name: str, found: Difference, seeds: int, patients: int) -> tuple[str, str]:
    """An arm's effect, and its verdict."""
    mean, low, high = astuple(found.interval)
    if low is None or high is None:
        cause = "one seed" if seeds < 2 else "one patient" if patients < 2 else "scores that never vary"
        verdict = f"{name} differs from the control by {mean:+.4f} Dice, but {cause} cannot tell that from noise."
        return "unknown", verdict
    span = f"{mean:+.4f} Dice, {low:+.4f} to {high:+.4f}"
    if low > 0 or high < 0:
        effect = "better" if low > 0 else "worse"
        return effect, f"{name} is {effect} than the control ({span})."
    reach = f"a gain of {found.detectable:.4f} would probably have shown"
    return "undetected", f"{name} makes no detectable difference ({span}); {reach}."
