"""Predicting and scoring labelled cases on their own grids, for validation and for the demo."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from segattn.data.cases import Case
from segattn.errors import warn, without_warnings
from segattn.evaluation.scores import Scores, score_case
from segattn.evaluation.summary import Evaluation, summarize
from segattn.inference.model import Model
from segattn.inference.postprocessing import keep_largest_parts
from segattn.inference.prediction import Prediction
from segattn.networks.sites import gate_sites
from segattn.reports.run import ScoredCases
from segattn.reports.snapshot import Snapshot, snapshot
from segattn.runs.dataset import CheckedDataset
from segattn.runtime.progress import Progress
from segattn.volumes.geometry import Orientation, Volume

Reader = Callable[[Case], tuple[Volume, np.ndarray]]
_Scored = tuple[dict[str, Scores], Snapshot | None]

_HEADING = "Validation cases"
_WORTHWHILE_DICE = 0.001
# The report picks its examples among this many cases, each of which keeps up to 2 MB.
_MAX_SNAPSHOTS = 300


def score_cases(
    model: Model,
    cases: Sequence[Case],
    survey: CheckedDataset,
    progress: Progress,
    deadline: float,
    one_piece: list[str],
) -> tuple[ScoredCases, list[str]]:
    """Score the cases in turn; at least one, and no more than fit before the deadline.

    The labels `one_piece` are also scored with only their largest part. Those that gain from it keep these scores,
    and are returned too.
    """
    labels, started = model.plan.label_map, time.monotonic()
    score = partial(_score, model, survey.settings.tolerance_mm)
    plain: dict[str, _Scored] = {}
    pruned: dict[str, _Scored] = {}
    for done, case in enumerate(progress.track(cases, _HEADING)):
        if done and time.monotonic() + (time.monotonic() - started) / done > deadline:
            warn(f"The time ran out after {done} of the {len(cases)} validation cases.", "Give the run more --time.")
            break
        scan, mask = survey.read(case)
        with without_warnings():
            prediction = model.predict(scan, attention=bool(gate_sites(model.network)), name=case.name)
        plain[case.name] = pruned[case.name] = score(prediction, mask, done < _MAX_SNAPSHOTS)
        kept = prediction.labels.array[0].copy(order="K")
        if keep_largest_parts(Orientation.of(scan.affine).apply(kept), labels, one_piece):
            prediction = replace(prediction, labels=scan.with_array(kept))
            pruned[case.name] = score(prediction, mask, done < _MAX_SNAPSHOTS)

    before, after = (_section(results, labels.names).evaluation.labels for results in (plain, pruned))
    found = {name for scores, _ in plain.values() for name in labels.names if scores[name]["predicted_ml"]}
    if never := [name for name in labels.names if name not in found and before[name]["misses"]]:
        warn(f"The model never predicted these labels: {', '.join(never)}.", "Train for longer.")
    if len(plain) < len(cases):
        heading = f"{_HEADING}: only {len(plain)} of {len(cases)}, since the time ran out"
        return _section(plain, labels.names, heading), []
    gaining = [
        name for name in one_piece if (after[name]["dice"] or 0) > (before[name]["dice"] or 0) + _WORTHWHILE_DICE
    ]
    drawn = pruned if gaining == one_piece else plain
    results = {
        case: (scores | {name: pruned[case][0][name] for name in gaining}, drawn[case][1])
        for case, (scores, _) in plain.items()
    }
    return _section(results, labels.names), gaining


def score_all(model: Model, cases: Sequence[Case], survey: CheckedDataset) -> Evaluation:
    """The scores of the model as it is, however long they take."""
    scores = {}
    for case in cases:
        scan, mask = survey.read(case)
        scores[case.name], _ = _score(model, survey.settings.tolerance_mm, model.predict(scan), mask, drawn=False)
    return summarize(scores, model.plan.label_map.names)


def _score(model: Model, tolerance_mm: float, prediction: Prediction, mask: np.ndarray, drawn: bool) -> _Scored:
    scores = score_case(prediction.labels.array[0], mask, prediction.scan.grid, model.plan.label_map, tolerance_mm)
    return scores, snapshot_against(model, prediction, mask) if drawn else None


def _section(results: dict[str, _Scored], names: Sequence[str], heading: str = _HEADING) -> ScoredCases:
    evaluation = summarize({case: scores for case, (scores, _) in results.items()}, names)
    return ScoredCases(heading, evaluation, {case: shot for case, (_, shot) in results.items() if shot})


def snapshot_against(model: Model, prediction: Prediction, mask: np.ndarray, *, by_reference: bool = False) -> Snapshot:
    """A snapshot whose reference has the values that the model writes, with ignored voxels as background."""
    labels = model.plan.label_map
    written = np.append(labels.written_values, labels.written_values[:1])
    return snapshot(prediction, prediction.scan.with_array(written[labels.encode(mask)]), by_reference=by_reference)
