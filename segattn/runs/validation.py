"""Predicting labelled cases and scoring them on their own grids, and choosing the post-processing by those scores."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from segattn.data.cases import Case
from segattn.errors import warn, without_warnings
from segattn.evaluation.scores import Scores, score_case
from segattn.evaluation.summary import Evaluation, case_dice, summarize
from segattn.evaluation.wording import mixed_sizes
from segattn.inference.model import Model
from segattn.inference.postprocessing import keep_largest_parts
from segattn.inference.prediction import Prediction
from segattn.inference.review import without_doubts
from segattn.networks.sites import gate_sites
from segattn.reports.run import ScoredCases, best_median_worst
from segattn.reports.snapshot import Snapshot, snapshot
from segattn.runtime.progress import Progress
from segattn.volumes.geometry import Orientation, Volume

# Gives a case's scan, and its mask values in the same order.
Reader = Callable[[Case], tuple[Volume, np.ndarray]]
# By case, the scores of each label and a snapshot for the report.
_Results = dict[str, tuple[dict[str, Scores], Snapshot | None]]

_HEADING = "Validation cases"
_WORTHWHILE_DICE = 0.001
# The report draws three cases with their attention maps. Up to this many cases, it is cheaper to keep every case's
# maps than to predict those three again.
_EXAMPLES, _FEW_CASES = 3, 9


def validate(
    model: Model,
    cases: Sequence[Case],
    read: Reader,
    tolerance_mm: float,
    progress: Progress,
    deadline: float,
    one_piece: list[str],
) -> tuple[ScoredCases, list[str]]:
    """Score the cases in turn: at least one, and no more than fit before the deadline.

    The labels in `one_piece` are also scored with only their largest part. Those that gain from it keep these scores,
    and are returned too. If the time allows only one of several cases, that decides nothing.
    """
    labels = model.plan.label_map
    repeats = repeated_predictions(len(cases))
    draws_all = not repeats
    plain: _Results = {}
    pruned: _Results = {}

    def predict(case: Case, *, drawn: bool) -> tuple[Prediction, np.ndarray]:
        scan, mask = read(case)
        with without_warnings():
            return model.predict(scan, attention=drawn and bool(gate_sites(model.network)), name=case.name), mask

    def score(case: Case, prediction: Prediction, mask: np.ndarray) -> tuple[dict[str, Scores], Snapshot | None]:
        shot = snapshot_against(prediction, mask, not_drawn=case.not_drawn) if draws_all else None
        return _score(case, prediction, mask, tolerance_mm), shot

    started = time.monotonic()
    for done, case in enumerate(progress.track(cases, _HEADING)):
        if done and time.monotonic() + (1 + repeats) * (time.monotonic() - started) / done > deadline:
            warn(f"The time ran out after {done} of the {len(cases)} validation cases.", "Give the run more --time.")
            break
        prediction, mask = predict(case, drawn=draws_all)
        plain[case.name] = pruned[case.name] = score(case, prediction, mask)
        if (kept := _largest_parts(prediction, one_piece)) is not prediction:
            pruned[case.name] = score(case, kept, mask)

    section, gaining = _adopt_gains(plain, pruned, labels.names, one_piece if len(plain) >= min(2, len(cases)) else [])
    _warn_of_labels_never_predicted(section.evaluation)
    if mixed := mixed_sizes(section.evaluation):
        warn(mixed)
    if not draws_all:
        examples, snapshots = best_median_worst(case_dice(section.evaluation)), {}
        for case in (case for case in cases if case.name in examples):
            prediction, mask = predict(case, drawn=True)
            snapshots[case.name] = snapshot_against(_largest_parts(prediction, gaining), mask, not_drawn=case.not_drawn)
        section = replace(section, snapshots=snapshots)
    if len(plain) < len(cases):
        section = replace(section, heading=f"{_HEADING}: only {len(plain)} of {len(cases)}, since the time ran out")
    return section, gaining


def repeated_predictions(cases: int) -> int:
    """How many of this many cases are predicted a second time, with their attention maps, to be drawn."""
    return 0 if cases <= _FEW_CASES else _EXAMPLES


def score_all(model: Model, cases: Sequence[Case], read: Reader, tolerance_mm: float) -> Evaluation:
    """The scores of the model as it is, however long they take."""
    scores = {}
    for case in cases:
        scan, mask = read(case)
        with without_doubts():
            scores[case.name] = _score(case, model.predict(scan), mask, tolerance_mm)
    return summarize(scores, model.plan.label_map.names)


def _largest_parts(prediction: Prediction, names: list[str]) -> Prediction:
    """The prediction with only the largest part of these labels. It is the same object if that removes nothing."""
    scan, kept = prediction.scan, prediction._values().array[0].copy(order="K")
    removed = keep_largest_parts(Orientation.of(scan.affine).apply(kept), prediction._label_map, names)
    return prediction._with_values(scan.with_array(kept)) if removed else prediction


def _score(case: Case, prediction: Prediction, mask: np.ndarray, tolerance_mm: float) -> dict[str, Scores]:
    scan, labels = prediction.scan, prediction._label_map
    predicted = prediction._values().array[0]
    return score_case(
        predicted, mask, scan.grid, labels, tolerance_mm, calibrated=scan.calibrated, not_drawn=case.not_drawn
    )


def snapshot_against(
    prediction: Prediction, mask: np.ndarray, *, by_reference: bool = False, not_drawn: Collection[str] = ()
) -> Snapshot:
    """A snapshot whose reference has the values that the model writes."""
    labels = prediction._label_map
    reference = prediction.scan.with_array(labels.decode(labels.encode(mask)))
    return snapshot(prediction, reference, by_reference=by_reference, not_drawn=not_drawn)


def _warn_of_labels_never_predicted(evaluation: Evaluation) -> None:
    predicted = {name for case in evaluation.cases.values() for name, scores in case.items() if scores["predicted_ml"]}
    if never := [name for name, scores in evaluation.labels.items() if name not in predicted and scores["misses"]]:
        warn(f"The model never predicted these labels: {', '.join(never)}.", "Train for longer.")


def _adopt_gains(
    plain: _Results, pruned: _Results, names: Sequence[str], one_piece: list[str]
) -> tuple[ScoredCases, list[str]]:
    """The results with only the largest part of those labels whose Dice gains from it, and these labels."""
    before = _section(plain, names).evaluation.labels
    after = _section(pruned, names).evaluation.labels
    gaining = [
        name for name in one_piece if (after[name]["dice"] or 0) > (before[name]["dice"] or 0) + _WORTHWHILE_DICE
    ]
    drawn = pruned if gaining and gaining == one_piece else plain
    results = {}
    for case, (scores, _) in plain.items():
        pruned_scores, _ = pruned[case]
        results[case] = scores | {name: pruned_scores[name] for name in gaining}, drawn[case][1]
    return _section(results, names), gaining


def _section(results: _Results, names: Sequence[str]) -> ScoredCases:
    evaluation = summarize({case: scores for case, (scores, _) in results.items()}, names)
    return ScoredCases(_HEADING, evaluation, {case: shot for case, (_, shot) in results.items() if shot})
