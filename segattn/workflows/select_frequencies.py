"""`segattn select-frequencies`: the frequencies of the gate `fca` that suit this data."""

import time
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from segattn.config import Settings
from segattn.config.files import ConfigSource, load_settings
from segattn.config.settings import gate_names
from segattn.errors import InputError
from segattn.evaluation.comparison import CONTROL, patient_scores
from segattn.evaluation.selection import Selection, select, set_sizes
from segattn.gates import _frequencies
from segattn.gates._frequencies import Frequency
from segattn.io.paths import AnyPath
from segattn.planning.planner import network_dim
from segattn.reports.selection import frequency_sheet, selection_report
from segattn.runs.dataset import CheckedDataset
from segattn.runs.folder import REPORT, STUDY
from segattn.runs.job import Job
from segattn.runtime.outputs import csv_text, json_text
from segattn.runtime.progress import Progress
from segattn.studies.arms import gather_arms
from segattn.studies.folder import StudyFolder
from segattn.studies.request import StudyRequest, study_settings
from segattn.workflows.compare import run_comparison

CONFIG, COMPARISON = "config.yaml", "comparison"
# The second step has seeds of its own, or the best candidate would bring along the luck that made it the best.
_SECOND_SEEDS = 1000
_NOT_INHERITED = ("time", "steps", "seed", "device", "folds", "fold", "splits")


def select_frequencies(
    dataset: AnyPath,
    out: AnyPath,
    *,
    candidates: str | Sequence[Sequence[int]] | None = None,
    gates: Sequence[str] = (),
    arms: Mapping[str, ConfigSource] | None = None,
    seeds: int = 3,
    test: AnyPath | None = None,
    config: ConfigSource = None,
    overrides: Mapping[str, Any] | None = None,
    image: Sequence[str] = (),
    label: str | None = None,
    cache: AnyPath | None = None,
    resume: bool = False,
    stop_after: str | None = None,
    overwrite: bool = False,
    tensorboard: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Selection:
    """Score each candidate alone, try the best 1, 2, 4, … together, and write the best set to `out/config.yaml`.

    The arguments are those of `compare`, apart from these:

    Args:
        candidates: Frequencies, or a name such as "low8". By default all 49 in 2D, and the lowest 32 in 3D.
        test: Plays no part in the selection. Afterwards the chosen set is compared on these cases with the control,
            and with any `gates` and `arms`, in `out/comparison`.
    """
    job = Job(time.monotonic(), cache, resume, overwrite, stop_after, tensorboard, None, Progress(progress))
    request = StudyRequest(dataset, out, study_settings(config, overrides, image, label, settings), job, seeds, test)
    return run_selection(request, candidates, gates, arms or {})


def run_selection(
    request: StudyRequest,
    given: str | Sequence[Sequence[int]] | None,
    gates: Sequence[str],
    configs: Mapping[str, ConfigSource],
) -> Selection:
    asked, say = request.settings, request.job.progress.say
    if (gates or configs) and not request.test:
        raise InputError(
            "--gates and --arm are compared with the chosen set on unseen cases.", "Give those with --test."
        )
    rivals = gather_arms(asked, gates, configs) if gates or configs else {CONTROL: {"gate": CONTROL}}
    survey, test = request.surveys()
    dim = network_dim(survey.fingerprint, asked)
    candidates = _candidates(given, dim)

    from segattn.studies.study import Study
    from segattn.training.stopping import Paused

    training, split = _training_cases(survey)
    study, last = Study(training, None, request.out, request.job), replace(request, out=Path(request.out, COMPARISON))
    if request.job.overwrite and Path(last.out, STUDY).exists():
        StudyFolder(last.out).clear()
    say(f"The selection has {study.cost(len(candidates) + len(set_sizes(len(candidates))), request.seed_count)}.")
    if test:
        say(f"The comparison that follows it has {study.cost(len(rivals) + 1, request.seed_count)}.")

    def score(sets: list[list[Frequency]], step: int) -> np.ndarray:
        arms = {_arm_name(chosen, step): _listening_to(chosen, asked) for chosen in sets}
        study.complete(arms, seeds := request.seeds(step * _SECOND_SEEDS))
        return patient_scores([study.trials(arm, seeds) for arm in arms], study.scored.patients())

    try:
        selection = select(candidates, score)
    except Paused:
        return Selection(finished=False)
    chosen = _listening_to(selection.frequencies, asked)
    inherited = {key: value for key, value in asked.given().items() if key not in _NOT_INHERITED}
    _write(study.folder, selection, inherited | split | chosen | {"dim": dim})
    if not test:
        return selection
    arms = rivals | {_arm_name(selection.frequencies, 1): chosen}
    return selection if run_comparison(last, arms, survey, test).finished else Selection(False)


def _candidates(given: str | Sequence[Sequence[int]] | None, dim: int) -> list[Frequency]:
    if given is None:
        return _frequencies.all_frequencies(2) if dim == 2 else _frequencies.select_frequencies("low32", 3)
    rows = [] if isinstance(given, str) else given
    if not isinstance(rows, Sequence) or not all(
        isinstance(row, list | tuple) and {*map(type, row)} == {int} for row in rows
    ):
        raise InputError(
            f"The candidates cannot be {given!r}.", "Give a name such as low8, or a list of lists of indices."
        )
    candidates = list(dict.fromkeys(_frequencies.select_frequencies(given, dim)))
    if len(candidates) < 2:
        raise InputError("There is only one candidate.", "Give at least two.")
    return candidates


def _training_cases(survey: CheckedDataset) -> tuple[CheckedDataset, dict[str, Any]]:
    """Without the cases that `train` would validate on, and the settings under which it validates on just those."""
    asked = survey.settings
    one_fold = asked.fold is not None or asked.splits
    outer = survey.split(asked if one_fold else asked.model_copy(update={"folds": None}))
    training = outer[asked.fold if isinstance(asked.fold, int) else 0].training
    inner = asked.model_copy(update={"fold": None, "splits": None, "folds": None if one_fold else asked.folds})
    split = {"folds": asked.folds, "splits": asked.splits, "fold": asked.fold or 0} if one_fold else {}
    return replace(survey.only(set(training)), settings=inner), split


def _arm_name(frequencies: Sequence[Frequency], step: int) -> str:
    if step == 0:
        return "alone-" + "".join(map(str, frequencies[0]))
    return f"best{len(frequencies)}-{zlib.crc32(repr(frequencies).encode()):08x}"


def _listening_to(frequencies: Sequence[Frequency], asked: Settings) -> dict[str, Any]:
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
        outputs, sheet = folder.outputs, frequency_sheet(selection)
        outputs.write_text(CONFIG, f"# {selection.verdict}\n{config}")
        outputs.write_text("results.json", json_text(selection.to_json()))
        outputs.write_text("table.csv", csv_text(["rank", "frequency", "dice"], ranks))
        outputs.write_text(REPORT, selection_report(selection, sheet))
        with outputs.write("frequencies.png") as path:
            path.write_bytes(sheet.png())
