"""A study of several datasets: an ordinary study for each of these tasks, in one folder with the verdict over all."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from segattn.errors import AnyPath, InputError, listing, require_format
from segattn.runs.folder import REPORT, STUDY, read_record
from segattn.runtime.outputs import json_text
from segattn.studies.folder import POOLED, STUDY_FORMAT_VERSION, TABLES, TASKS, StudyFolder
from segattn.studies.request import StudyRequest

_RESULTS = (REPORT, "results.json", *TABLES)


def task_requests(
    shared: StudyRequest, datasets: Sequence[AnyPath], tests: Sequence[AnyPath]
) -> dict[str, StudyRequest]:
    """Each task's request by its name. `tests` has the test cases of each dataset, or is empty."""
    if shared.settings.splits:
        raise InputError("--splits names the cases of one dataset.", "Give each manifest a `split` column.")
    requests = {}
    for name, dataset, test in zip_longest(task_names(datasets), datasets, tests):
        # A request refuses a dataset that is its folder, so each dataset first meets the shared one.
        own = replace(shared, dataset=dataset, test=test)
        requests[name] = replace(own, out=Path(shared.out, TASKS, name))
    return requests


def task_names(datasets: Sequence[AnyPath]) -> list[str]:
    """Each dataset's own name, after that of its folder where this is needed to tell them apart."""
    paths = [Path(dataset).resolve() for dataset in datasets]
    stems = [path.name if path.is_dir() else path.stem for path in paths]
    folded = [stem.casefold() for stem in stems]
    names = [
        f"{path.parent.name}-{stem}" if folded.count(stem.casefold()) > 1 else stem
        for path, stem in zip(paths, stems, strict=True)
    ]
    # A name becomes a folder, and a heading in Markdown and LaTeX.
    names = [re.sub(r"[^\w.+-]+", "_", name) for name in names]
    for index, name in enumerate(names):
        if name.casefold() in map(str.casefold, names[:index]):
            raise InputError(
                f"Two datasets would be the task {name!r}.", "Give each once, or rename one.", paths[index]
            )
    return names


class PooledFolder(StudyFolder):
    """The folder above the tasks' studies."""

    def begin(self, tasks: Collection[str], *, overwrite: bool) -> None:
        """Record the tasks. One that was recorded must stay, or the verdict could be had by choosing among them."""
        if (self.root / STUDY).exists():
            raise InputError("This is the study of a single dataset.", "Choose another --out.", self.root)
        with self.lock():
            if overwrite or not (self.root / POOLED).exists():
                self.outputs.claim(POOLED, *_RESULTS, overwrite=overwrite)
                self.outputs.clear(*_RESULTS)
                # A job that goes on after a pause must not find an old study of a later task.
                for record in self.root.glob(f"{TASKS}/*/{STUDY}") if overwrite else ():
                    StudyFolder(record.parent).clear()
            elif dropped := [task for task in self._recorded_tasks() if task not in tasks]:
                cause = f"The study here also has these tasks: {listing(dropped, 10)}."
                raise InputError(cause, "Give them too, pass --overwrite, or choose another --out.", self.root)
            self.outputs.write_text(POOLED, json_text({"format_version": STUDY_FORMAT_VERSION, "tasks": list(tasks)}))

    def write_results(self, files: Mapping[str, str]) -> None:
        with self.lock():
            outputs = self.outputs
            for name, text in files.items():
                outputs.write_text(name, text)

    def _recorded_tasks(self) -> list[str]:
        record = read_record(self.root / POOLED, "format_version", "tasks")
        require_format("study", record["format_version"], STUDY_FORMAT_VERSION, self.root)
        return record["tasks"]
