"""Selecting the frequencies of the gate `fca`, by a study on the training cases alone."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from pydantic import StrictInt, TypeAdapter

from segattn.config import Settings
from segattn.config.files import load_settings
from segattn.config.settings import gate_names
from segattn.errors import InputError
from segattn.evaluation.comparison import patient_scores
from segattn.evaluation.selection import Selection, select, set_sizes
from segattn.gates import _frequencies
from segattn.gates._frequencies import Frequency
from segattn.planning.dimension import scan_dim
from segattn.reports.selection import frequency_figure, selection_report
from segattn.runs.dataset import CheckedDataset
from segattn.runs.description import absolute
from segattn.runs.folder import REPORT, STUDY
from segattn.runtime.outputs import csv_text, json_text
from segattn.studies.arms import Arms
from segattn.studies.comparison import run_comparison
from segattn.studies.folder import COMPARISON, CONFIG, StudyFolder
from segattn.studies.request import StudyRequest
from segattn.studies.study import Study
from segattn.training.stopping import Paused

# The second step has seeds of its own, or the best candidate would bring along the luck that made it the best.
_SECOND_SEEDS = 1000
_NOT_INHERITED = ("time", "steps", "seed", "device", "folds", "fold", "splits")


def run_selection(
    request: StudyRequest,
    given: str | Sequence[Sequence[int]] | None,
    rivals: Arms,
    dataset: CheckedDataset,
    test: CheckedDataset | None,
) -> Selection:
    """Select among the given candidates. With test cases, compare the chosen set with the rivals afterwards."""
    asked, say = request.settings, request.job.progress.say
    dim = scan_dim(dataset.fingerprint, asked)
    candidates = _candidates(given, dim)
    training, inner_settings, outer_split = _training_cases(dataset, asked)
    study = Study(replace(request, settings=inner_settings), training, None)
    comparison = replace(request, out=Path(request.out, COMPARISON))
    if request.job.overwrite and Path(comparison.out, STUDY).exists():
        earlier = StudyFolder(comparison.out)
        with earlier.without_jobs():
            earlier.clear()
    say(f"The selection has {study.cost(len(candidates) + len(set_sizes(len(candidates))), request.seed_count)}.")
    if test:
        say(f"The comparison that follows it has {study.cost(len(rivals) + 1, request.seed_count)}.")

    def score(sets: list[list[Frequency]], step: int) -> np.ndarray:
        arms = {_arm_name(chosen, step): _fca_settings(chosen, asked) for chosen in sets}
        seeds = request.seeds(step * _SECOND_SEEDS)
        study.complete(arms, seeds)
        return patient_scores([study.trials(arm, seeds) for arm in arms], study.scored.patients())

    try:
        selection = select(candidates, score)
    except Paused:
        return Selection(finished=False)
    chosen = _fca_settings(selection.frequencies, asked)
    inherited = {key: value for key, value in asked.given().items() if key not in _NOT_INHERITED}
    _write(study.folder, selection, inherited | outer_split | chosen | {"dim": dim})
    arms = rivals | {_arm_name(selection.frequencies, 1): chosen}
    if test and not run_comparison(comparison, arms, dataset, test).finished:
        return Selection(finished=False)
    return selection


def _candidates(given: str | Sequence[Sequence[int]] | None, dim: int) -> list[Frequency]:
    if given is None:
        return _frequencies.all_frequencies(2) if dim == 2 else _frequencies.select_frequencies("low32", 3)
    try:
        TypeAdapter(str | list[list[StrictInt]]).validate_python(given)
    except ValueError:
        remedy = "Give a name such as low8, or a list of lists of indices."
        raise InputError(f"The candidates cannot be {given!r}.", remedy) from None
    candidates = list(dict.fromkeys(_frequencies.select_frequencies(given, dim)))
    if len(candidates) < 2:
        raise InputError("There is only one candidate.", "Give at least two.")
    return candidates


def _training_cases(dataset: CheckedDataset, asked: Settings) -> tuple[CheckedDataset, Settings, dict[str, Any]]:
    """Keep the cases that `train` will validate on out of the selection.

    Returns:
        The other cases, the settings that split them again, and the settings under which `train` validates on just
        the cases that were kept out.
    """
    inner = asked.model_copy(update={"fold": None, "splits": None})
    if asked.fold is None and not asked.splits:
        fold = dataset.split(asked.model_copy(update={"folds": None})).folds[0]
        return dataset.only(fold.training), inner, {}
    fold = dataset.split(asked).folds[asked.fold if isinstance(asked.fold, int) else 0]
    outer = {"folds": asked.folds, "splits": absolute(asked.splits), "fold": asked.fold or 0}
    return dataset.only(fold.training), inner.model_copy(update={"folds": None}), outer


def _arm_name(frequencies: Sequence[Frequency], step: int) -> str:
    if step == 0:
        return "alone-" + "".join(map(str, frequencies[0]))
    return f"best{len(frequencies)}-{zlib.crc32(repr(frequencies).encode()):08x}"


def _fca_settings(frequencies: Sequence[Frequency], asked: Settings) -> dict[str, Any]:
    options = asked.network.gate_options
    fca = options.get("fca", {}) | {"frequencies": [list(frequency) for frequency in frequencies]}
    # A gate of the user's that holds `fca`, such as attention+fca, stays.
    gate = asked.gate if "fca" in gate_names(asked.gate, asked.network.block_gate) else "fca"
    return {"gate": gate, "network.gate_options": options | {"fca": fca}}


def _write(folder: StudyFolder, selection: Selection, settings: dict[str, Any]) -> None:
    kept = load_settings(None, settings)
    config = yaml.safe_dump(kept.model_dump(mode="json", exclude_unset=True), sort_keys=False, default_flow_style=None)
    ranks = [[rank, str(list(frequency)), dice] for rank, (frequency, dice) in enumerate(selection.ranking, start=1)]
    with folder.lock():
        outputs = folder.outputs
        figure = frequency_figure(selection)
        outputs.write_text(CONFIG, f"# {selection.verdict}\n{config}")
        outputs.write_text("results.json", json_text(selection.to_json()))
        outputs.write_text("table.csv", csv_text(["rank", "frequency", "dice"], ranks))
        outputs.write_text(REPORT, selection_report(selection, figure))
        with outputs.write("frequencies.png") as path:
            path.write_bytes(figure.png())
