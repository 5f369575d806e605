"""What a study found: each arm beside the control, with its verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from segattn.evaluation.metrics import Scores
from segattn.evaluation.paired import Difference, differences, seed_noise
from segattn.evaluation.statistics import Interval
from segattn.evaluation.summary import Evaluation, case_dice, mean_scores

CONTROL = "none"
SEED_NOISE_UNKNOWN = "Its seed noise is unknown, so this holds for these masks, and not for the tool that made them."


@dataclass(frozen=True)
class Trial:
    """One trained network, and its scores on cases that had no part in training or choosing it."""

    seed: int
    fold: int | None
    evaluation: Evaluation
    parameters: int
    steps: int
    seconds: float


class Method(NamedTuple):
    """What an arm is made of, as its row of a table says it."""

    gate: str
    architecture: str
    loss: str
    transforms: str


@dataclass(frozen=True)
class TrainedArm:
    """An arm's runs, its method, and by dotted key the settings in which it differs from the control."""

    trials: Sequence[Trial]
    method: Method
    changes: Mapping[str, Any]


@dataclass(frozen=True)
class ArmResult:
    """One arm, as means over its runs.

    Attributes:
        name: The arm's name.
        changes: By dotted key, the settings in which it differs from the control.
        dice: The mean over patients and seeds.
        seed_dice: The mean over patients, for each seed; empty for another tool's masks.
        difference: Its Dice minus the control's; None for the control.
        detectable: The smallest true gain that the study would have found four times in five. Above 1,
            the study is too small to tell.
        effect: "better", "worse", "undetected", "unknown" or "control".
        verdict: The effect, in one sentence.
        metrics: The means of `evaluate`, which are over cases and not over patients.
        parameters: The number of the network's parameters.
        steps: The training steps of one run.
        seconds: The time of one run, validation included.
        gate: Its gate, and that of its blocks if they have one.
        architecture: Its network.
        loss: Its loss.
        transforms: Its further transforms, with commas between them, or "none".
        trained: False for another tool's masks, for which the fields from `parameters` to `transforms` are None.
        standard_error: That of the difference, where it has an interval.
        scarce: What would narrow that interval most: more "cases", "seeds" or "tasks".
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
    parameters: int | None = None
    steps: float | None = None
    seconds: float | None = None
    gate: str | None = None
    architecture: str | None = None
    loss: str | None = None
    transforms: str | None = None
    trained: bool = True
    standard_error: float | None = None
    scarce: str | None = None

    @property
    def too_few_cases(self) -> bool:
        """Whether even the largest possible gain might have gone unnoticed."""
        return _out_of_reach(self.detectable)


@dataclass(frozen=True)
class Comparison:
    """What `compare` found. The intervals are 95% intervals that hold for all arms at once.

    Attributes:
        finished: False if `stop_after` has paused the study. The other fields are then empty.
        design: The runs and the cases that were scored, in a sentence.
        seed_noise: The standard deviation of a trained arm's Dice from seed to seed, or None with one seed.
        arms: Each arm's result by its name, with the control first.
        tasks: With several datasets, each one's own comparison by its name. The other fields then hold the means over
            the tasks, and the verdicts over all of them.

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
    tasks: Mapping[str, "Comparison"] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def patient_scores(arms: Sequence[Sequence[Trial]], patients: Mapping[str, int]) -> np.ndarray:
    """Dice (arms, seeds, patients), averaged over labels and then over a patient's cases and the folds that score them.

    A case without any label, rightly left empty, scores 1. If it were left out, it could not be paired with another
    arm's false alarm.
    """
    return np.array([_arm_scores(trials, patients) for trials in arms])


def _arm_scores(trials: Sequence[Trial], patients: Mapping[str, int]) -> list[list[float]]:
    seeds = sorted({trial.seed for trial in trials})
    return [_by_patient([trial.evaluation for trial in trials if trial.seed == seed], patients) for seed in seeds]


def _by_patient(evaluations: Sequence[Evaluation], patients: Mapping[str, int]) -> list[float]:
    scores: dict[int, list[float]] = {}
    for evaluation in evaluations:
        dice = case_dice(evaluation)
        for case in evaluation.cases:
            scores.setdefault(patients[case], []).append(dice.get(case, 1.0))
    return [fmean(values) for _, values in sorted(scores.items())]


def judge(
    trained: Mapping[str, TrainedArm], outside: Mapping[str, Evaluation], patients: Mapping[str, int], design: str
) -> Comparison:
    """Compare each arm with the first, which is the control.

    Args:
        trained: The arms that the study trained.
        outside: The scores of masks that other tools made, on the same cases.
        patients: Each case's patient.
        design: The study, in a sentence.
    """
    own = patient_scores([arm.trials for arm in trained.values()], patients)
    repeated = [np.broadcast_to(_by_patient([masks], patients), own[0].shape) for masks in outside.values()]
    scores = np.array([*own, *repeated])
    gains = [None, *differences(scores, fixed=len(outside))]
    arms = {}
    for name, arm_scores, gain in zip([*trained, *outside], scores, gains, strict=True):
        effect, verdict = describe(name, gain, *arm_scores.shape) if gain else ("control", f"{name} is the control.")
        evaluations = [trial.evaluation for trial in trained[name].trials] if name in trained else [outside[name]]
        result = ArmResult(
            name=name,
            changes={},
            dice=float(arm_scores.mean()),
            seed_dice=(),
            difference=gain.interval if gain else None,
            detectable=gain.detectable if gain else None,
            effect=effect,
            verdict=verdict,
            metrics=mean_scores(evaluation.mean for evaluation in evaluations),
            standard_error=gain.standard_error if gain else None,
            scarce=gain.scarce if gain else None,
        )
        if name in trained:
            arms[name] = _with_runs(result, trained[name], arm_scores)
        else:
            arms[name] = replace(result, verdict=f"{verdict} {SEED_NOISE_UNKNOWN}", trained=False)
    return Comparison(True, design, seed_noise(own), arms)


def _with_runs(result: ArmResult, arm: TrainedArm, scores: np.ndarray) -> ArmResult:
    return replace(
        result,
        changes=arm.changes,
        **arm.method._asdict(),
        seed_dice=tuple(scores.mean(axis=1).tolist()),
        parameters=arm.trials[0].parameters,
        steps=fmean(trial.steps for trial in arm.trials),
        seconds=fmean(trial.seconds for trial in arm.trials),
    )


def describe(name: str, found: Difference, seeds: int | None = None, patients: int | None = None) -> tuple[str, str]:
    """An arm's effect, and its verdict. Without seeds and patients, the difference is one over tasks."""
    mean, low, high = astuple(found.interval)
    if low is None or high is None:
        cause = "one seed" if seeds == 1 else "one patient" if patients == 1 else "scores that never vary"
        verdict = f"{name} differs from the control by {mean:+.4f} Dice, but {cause} cannot tell that from noise."
        return "unknown", verdict
    span = f"{mean:+.4f} Dice, {low:+.4f} to {high:+.4f}"
    if low > 0 or high < 0:
        effect = "better" if low > 0 else "worse"
        return effect, f"{name} is {effect} than the control ({span})."
    if _out_of_reach(found.detectable):
        verdict = f"{name} differs from the control by {mean:+.4f} Dice, but there are {too_few(found.scarce)}."
        return "undetected", verdict
    reach = f"a gain of {found.detectable:.4f} would probably have shown"
    return "undetected", f"{name} makes no detectable difference ({span}); {reach}."


def too_few(scarce: str | None) -> str:
    """No gain in Dice can exceed 1, so this stands for any detectable difference above it."""
    return f"too few {scarce} to tell"


def _out_of_reach(detectable: float | None) -> bool:
    return detectable is not None and detectable > 1
