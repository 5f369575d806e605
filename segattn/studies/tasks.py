"""A study of several datasets: an ordinary study for each of these tasks, in one folder with the verdict over all."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import combinations, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from segattn.data.split_record import SplitRecord
from segattn.errors import AnyPath, InputError, listing, require_format, warn
from segattn.evaluation.comparison import Comparison
from segattn.evaluation.summary import Evaluation
from segattn.runs.dataset import CheckedDataset
from segattn.runs.folder import REPORT, STUDY, read_record
from segattn.runtime.outputs import json_text
from segattn.studies.arms import Arms, require_as_recorded, with_reported
from segattn.studies.folder import POOLED, STUDY_FORMAT_VERSION, TABLES, TASKS, StudyFolder, identity
from segattn.studies.outside import score_outside
from segattn.studies.request import StudyRequest

_RESULTS = (REPORT, "results.json", *TABLES)
# Names that say nothing of a task.
_GENERIC = re.compile(r"train(ing)?|data(set)?|cases|manifest|labell?ed|export", re.IGNORECASE)


class Task(NamedTuple):
    """One dataset's part of a study, once it is checked. `outside` has the scores of other tools' masks."""

    request: StudyRequest
    dataset: CheckedDataset
    test: CheckedDataset | None
    outside: Mapping[str, Evaluation]
    split: SplitRecord


def checked_task(request: StudyRequest, predictions: Mapping[str, AnyPath]) -> Task:
    """Find what is wrong with a dataset, its split or the masks for it, before anything is trained."""
    dataset, test = request.load_datasets()
    try:
        split = dataset.split(request.settings)
        request.folds(split)
    except InputError as error:
        raise InputError(error.problem.cause, error.problem.remedy, error.problem.file or request.dataset) from None
    return Task(request, dataset, test, score_outside(predictions, request, dataset, test), split)


def checked_tasks(
    shared: StudyRequest, datasets: Sequence[AnyPath], tests: Sequence[AnyPath], predictions: Mapping[str, AnyPath]
) -> dict[str, Task]:
    """Each task by its name. `tests` has the test cases of each dataset, or is empty."""
    if shared.settings.splits:
        raise InputError("--splits names the cases of one dataset.", "Give each manifest a `split` column.")
    tasks = {}
    for name, dataset, test in zip_longest(task_names(datasets), datasets, tests):
        # A request refuses a dataset that is its folder, so each dataset first meets the shared one.
        request = replace(shared, dataset=dataset, test=test)
        masks = {arm: Path(folder, name) for arm, folder in predictions.items()}
        tasks[name] = checked_task(replace(request, out=Path(shared.out, TASKS, name)), masks)
    for one, other in combinations(tasks, 2):
        if set(tasks[one].dataset.scan_hashes.values()) & set(tasks[other].dataset.scan_hashes.values()):
            warn(f"The tasks {one} and {other} share scans, so the intervals over the tasks may be too narrow.")
    return tasks


def task_names(datasets: Sequence[AnyPath]) -> list[str]:
    """Each dataset's name. It does not depend on the others, so it stays when the study gains a task."""
    names: list[str] = []
    for dataset in datasets:
        path = Path(os.path.abspath(dataset))  # noqa: PTH100, since a link keeps its own name.
        name = path.name if path.is_dir() else path.stem
        if _GENERIC.fullmatch(name):
            name = f"{path.parent.name}-{name}"
        # A name becomes a folder, and a heading in Markdown and LaTeX.
        name = re.sub(r"[^\w.+-]+", "_", name)
        if name.casefold() in map(str.casefold, names):
            remedy = "Give each once. To name a task, rename its dataset or make a link to it."
            raise InputError(f"Two datasets would be the task {name!r}.", remedy, dataset)
        names.append(name)
    return names


class PooledFolder(StudyFolder):
    """The folder above the tasks' studies."""

    def begin(self, tasks: Mapping[str, Task], arms: Arms, seed_count: int, *, overwrite: bool) -> tuple[Arms, int]:
        """Record the tasks, unless one is refused. Returns the arms and the number of seeds that each must have."""
        if (self.root / STUDY).exists():
            remedy = f"Choose another --out. To keep its runs, move this folder there as {TASKS}/<the task's name>."
            raise InputError("This is the study of a single dataset.", remedy, self.root)
        with self.lock():
            if overwrite or not (self.root / POOLED).exists():
                self.outputs.claim(POOLED, *_RESULTS, overwrite=overwrite)
            if overwrite:
                self._clear_tasks()
            self._require_scored_tasks(tasks)
            records = {name: _record_of(task) for name, task in tasks.items()}
            _require_masks(tasks, records)
            for record in records.values():
                arms, seed_count = with_reported(arms, seed_count, record)
            for name, record in records.items():
                require_as_recorded(arms, record, tasks[name].request.out)
            self.outputs.write_text(POOLED, json_text({"format_version": STUDY_FORMAT_VERSION, "tasks": list(tasks)}))
        return arms, seed_count

    def write_results(self, pooled: Comparison, files: Mapping[str, str]) -> None:
        """Write them, unless another job has meanwhile reported on these runs and more."""
        with self.lock():
            with suppress(InputError):
                if _runs_in(pooled.to_json()) < _runs_in(read_record(self.root / "results.json", "tasks")):
                    return
            outputs = self.outputs
            for name, text in files.items():
                outputs.write_text(name, text)

    def _clear_tasks(self) -> None:
        """Remove every task's study or, if a job is working on any, none."""
        studies = [StudyFolder(record.parent) for record in self.root.glob(f"{TASKS}/*/{STUDY}")]
        with ExitStack() as stack:
            for study in studies:
                stack.enter_context(study.without_jobs())
            self.outputs.clear(*_RESULTS, POOLED)
            for study in studies:
                study.clear()

    def _require_scored_tasks(self, tasks: Mapping[str, Task]) -> None:
        """A task that has a score must stay, or the verdict could be had by choosing among them."""
        if (self.root / POOLED).exists():
            record = read_record(self.root / POOLED, "format_version", "tasks")
            require_format("study", record["format_version"], STUDY_FORMAT_VERSION, self.root)
        # The record lists only the tasks of the job that began last.
        scored = {file.parents[2].name for file in self.root.glob(f"{TASKS}/*/scores/*/*.json")}
        if dropped := sorted(scored - tasks.keys()):
            cause = f"The study here also has these tasks: {listing(dropped, 10)}."
            raise InputError(cause, "Give them too, pass --overwrite, or choose another --out.", self.root)


def _record_of(task: Task) -> dict[str, Any]:
    """The record of a task's study, which has no arms before it is begun. One with other settings is refused."""
    wanted = identity(task.request.settings, task.dataset, task.test)
    return StudyFolder(task.request.out).join(wanted, overwrite=False) or {"arms": {}}


def _require_masks(tasks: Mapping[str, Task], records: Mapping[str, Mapping[str, Any]]) -> None:
    """Another tool that has been reported on one task stays in the study, and so needs masks on every task."""
    tools = {name: {*task.outside, *records[name].get("outside", [])} for name, task in tasks.items()}
    for name, own in tools.items():
        if missing := sorted(set().union(*tools.values()) - own):
            cause = f"The study has the arm {missing[0]!r}, and no masks of it for the task {name}."
            raise InputError(cause, f"Give them with --predictions {missing[0]}=DIR.")


def _runs_in(results: Mapping[str, Any]) -> set[tuple[str, str, int]]:
    """Each task, arm and seed that these pooled results rest on."""
    return {
        (task, name, seed)
        for task, study in results["tasks"].items()
        for name, arm in study["arms"].items()
        for seed in range(len(arm["seed_dice"]) or 1)
    }
