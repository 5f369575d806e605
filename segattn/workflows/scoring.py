"""Predicting and scoring labelled cases on their own grids, for validation and for the demo."""

import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from segattn.data.cases import Case
from segattn.errors import warn, without_warnings
from segattn.evaluation.scores import score_case
from segattn.evaluation.summary import summarize
from segattn.geometry import Volume
from segattn.inference.model import Model
from segattn.inference.prediction import Prediction
from segattn.networks.sites import gate_sites
from segattn.progress import Progress
from segattn.viz.report import ScoredCases, Snapshot, snapshot

Reader = Callable[[Case], tuple[Volume, np.ndarray]]

# The report picks its examples among this many cases, each of which keeps up to 2 MB.
_MAX_SNAPSHOTS = 300


def score_cases(
    heading: str,
    model: Model,
    cases: Sequence[Case],
    read: Reader,
    progress: Progress,
    deadline: float = math.inf,
) -> ScoredCases:
    """Score the cases in turn; at least one, and no more than fit before the deadline."""
    labels, started = model.plan.label_map, time.monotonic()
    scores, snapshots = {}, {}
    for done, case in enumerate(progress.track(cases, heading)):
        if done and time.monotonic() + (time.monotonic() - started) / done > deadline:
            warn(
                f"The time ran out after {done} of the {len(cases)} validation cases.",
                "Give the run more --time.",
            )
            break
        scan, mask = read(case)
        with without_warnings():
            prediction = model.predict(scan, attention=bool(gate_sites(model.network)), name=case.name)
        scores[case.name] = score_case(prediction.labels.array[0], mask, scan.grid, labels)
        if done < _MAX_SNAPSHOTS:
            snapshots[case.name] = snapshot_against(model, prediction, mask)
    evaluation = summarize(scores, labels.names)
    never = [name for name in labels.names if not any(case[name]["predicted_ml"] for case in scores.values())]
    if never := [name for name in never if evaluation.labels[name]["misses"]]:
        warn(f"The model never predicted these labels: {', '.join(never)}.", "Train for longer.")
    return ScoredCases(heading, evaluation, snapshots)


def snapshot_against(model: Model, prediction: Prediction, mask: np.ndarray) -> Snapshot:
    """A snapshot whose reference has the values that the model writes, with ignored voxels as background."""
    labels = model.plan.label_map
    written = np.append(labels.written_values, labels.written_values[:1])
    return snapshot(prediction, prediction.scan.with_array(written[labels.encode(mask)]))
