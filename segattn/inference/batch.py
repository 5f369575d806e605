"""Predicting a batch of scans into a folder, in which one bad scan does not stop the others."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from segattn.data.cases import Case
from segattn.data.layouts import find_scans
from segattn.errors import InputError, Problem, refusing_os_errors
from segattn.inference.model import Model
from segattn.inference.model_folder import results_folder, weights_digest
from segattn.inference.prediction import VOLUMES, Prediction, case_outputs, write_prediction, write_volumes
from segattn.inference.predictor import PredictOptions, Predictor, Prepared
from segattn.io import output_suffix, scan_files
from segattn.runtime.outputs import OutputFolder
from segattn.runtime.progress import Progress
from segattn.volumes.sizes import VoxelSize

T = TypeVar("T")


@dataclass
class BatchResult:
    """What became of the scans that `predict` was given.

    Attributes:
        written: The masks that were written.
        skipped: The masks that were complete already, with `resume`.
        refused: For each scan that could not be predicted, the file, the cause and the remedy.

    Example:
        >>> result = segattn.predict("runs/first", ["scan.nii.gz"], out="predictions")
        >>> len(result.written), result.skipped, result.refused
        (1, [], [])
    """

    written: list[Path]
    skipped: list[Path]
    refused: list[Problem]


@dataclass
class Batch:
    """Predicts scans into the folder `out`. `format`, `resume` and `overwrite` are as for `segattn.predict`."""

    model: Model
    options: PredictOptions
    out: Path
    format: str | None
    resume: bool
    overwrite: bool
    spacing_mm: VoxelSize | None

    def predict(self, scans: Sequence[Path], image: Sequence[str], progress: Progress) -> BatchResult:
        """What concerns the whole batch is refused before anything is written."""
        if self.resume and self.overwrite:
            raise InputError("--resume keeps earlier outputs, and --overwrite replaces them.", "Pass only one.")
        model, out = self.model, self.out
        self.predictor = Predictor(model._spec, model.network, self.options)
        cases, problems = find_scans(scans, channels=model.plan.channels, image=image)
        self.folder = results_folder(out)
        self.result = BatchResult([], [], list(problems))
        if any(out.resolve() in (file.resolve(), file.parent.resolve()) for case in cases for file in case.images):
            raise InputError("The output folder holds the scans themselves.", "Choose another --out.", out)
        self.masks = {case.name: case.name + output_suffix(case.images[0], self.format) for case in cases}
        outputs = [name for case, mask in self.masks.items() for name in case_outputs(self.folder, case, mask)]
        remedy = "Pass --resume to continue or --overwrite to replace it"
        self.folder.claim(*outputs, overwrite=self.overwrite or self.resume, remedy=remedy)
        self.folder.claim(VOLUMES, overwrite=True)

        # Without the defaults, so that a release which adds an option still knows these masks.
        chosen = sorted(vars(self.options).items() - vars(PredictOptions()).items())
        self.model_key = f"{weights_digest(model.network)}{model._spec.model_dump_json(exclude_defaults=True)}{chosen}"
        try:
            self._run(cases, progress)
        finally:
            write_volumes(self.folder)
        return self.result

    def _run(self, cases: Sequence[Case], progress: Progress) -> None:
        """While the network works on one case, a thread reads the next and another writes the last."""
        with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
            reads = (_submit(reader, self._read, case) for case in cases)
            upcoming = next(reads, None)
            writing = None
            for _ in progress.track(cases, "Predicting"):
                read = self._wait(upcoming)
                upcoming = next(reads, None)
                if read and (prediction := self._attempt(self.predictor.segment, read[0])):
                    self._wait(writing)
                    writing = _submit(writer, self._write, prediction, read[1])
                    del prediction  # Or its scan would stay in memory beside the next ones.
            self._wait(writing)

    def _read(self, case: Case) -> tuple[Prepared, str] | None:
        spacing_mm = self.spacing_mm or case.spacing_mm
        key = _key(self.model_key + str(spacing_mm or ""), case)
        mask = self.masks[case.name]
        if self.resume and _is_complete(self.folder, case.name, mask, key):
            self.result.skipped.append(self.folder.root / mask)
            return None
        return self.predictor.prepare(case.images, case.name, spacing_mm), key

    def _write(self, prediction: Prediction, key: str) -> None:
        write_prediction(prediction, self.folder, self.masks[prediction.name], key)
        self.result.written.append(self.folder.root / self.masks[prediction.name])

    def _wait(self, future: Future[T] | None) -> T | None:
        return self._attempt(future.result) if future else None

    def _attempt(self, function: Callable[..., T], *arguments: Any) -> T | None:
        try:
            return function(*arguments)
        except InputError as error:
            self.result.refused.append(error.problem)
            return None


def _submit(pool: ThreadPoolExecutor, function: Callable[..., T], *arguments: Any) -> Future[T]:
    """The thread's warnings go where the caller's do."""
    return pool.submit(copy_context().run, function, *arguments)


def _key(model_key: str, case: Case) -> str:
    """A hash of the model, the options and the scan's bytes."""
    digest = hashlib.sha256(model_key.encode())
    for path in (path for image in case.images for path in scan_files(image)):
        with refusing_os_errors("read the file"), path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _is_complete(folder: OutputFolder, case: str, mask: str, key: str) -> bool:
    """A mask in another format counts too, since writing this one would remove it."""
    for file in folder.existing(*case_outputs(folder, case, mask)):
        if (note := folder.notes.get(file)) and note["key"] != key:
            raise InputError(
                "This mask was made with another model, scan or options, so --resume neither keeps nor replaces it.",
                "Delete it, or predict this scan with --overwrite.",
                folder.root / file,
            )
    note = folder.notes.get(mask)
    return all(map(folder.existing, [mask, *note["files"]])) if note else False
