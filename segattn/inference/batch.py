"""Predicting a batch of scans into a folder, in which one bad scan does not stop the others."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from filelock import Timeout

from segattn.data.case_names import name_of
from segattn.data.cases import Case
from segattn.data.layouts import find_scans
from segattn.errors import InputError, Problem, without_warnings
from segattn.inference.case_files import write_prediction
from segattn.inference.model import Model
from segattn.inference.model_input import read_model_input
from segattn.inference.options import PredictOptions
from segattn.inference.pipeline import Pipeline
from segattn.inference.prediction import Prediction
from segattn.inference.prediction_folder import PredictionFolder
from segattn.inference.predictor import Predictor, Prepared
from segattn.inference.resuming import Origin, adopt_unchecked, is_intact, recipe_hash
from segattn.io import output_suffix, require_writable
from segattn.runtime.progress import Progress
from segattn.volumes.sizes import VoxelSize


@dataclass
class BatchResult:
    """What became of the scans that `predict` was given.

    Attributes:
        written: The masks that were written.
        skipped: The masks that were complete already, with `resume`, or that another command wrote meanwhile.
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
    """Predicts scans into the folder `out`. The attributes after it are as for `segattn.predict`."""

    model: Model
    options: PredictOptions
    out: Path
    format: str | None
    resume: bool
    overwrite: bool
    spacing_mm: VoxelSize | None
    report: bool = False

    def predict(self, scans: Sequence[Path], image: Sequence[str], progress: Progress) -> BatchResult:
        """What concerns the whole batch is refused before anything is written."""
        if self.resume and self.overwrite:
            raise InputError("--resume keeps earlier outputs, and --overwrite replaces them.", "Pass only one.")
        model, out = self.model, self.out
        self.predictor = Predictor(model._spec, model.network, self.options)
        cases, problems = find_scans(scans, channels=model.plan.channels, image=image)
        self.folder = PredictionFolder(out, self.predictor.model_id)
        self.result = BatchResult([], [], list(problems))
        if any(out.resolve() in (file.resolve(), file.parent.resolve()) for case in cases for file in case.images):
            raise InputError("The output folder holds the scans themselves.", "Choose another --out.", out)
        cases = list(filter(self._suits_format, cases))
        self.cases = {case.name: case for case in cases}
        self.masks = {case.name: case.name + output_suffix(case.images[0], self.format) for case in cases}
        outputs = [name for case in cases for name in self._outputs(case.name)]
        remedy = "Pass --resume to continue or --overwrite to replace it"
        if self.report:
            self.folder.claim_report()
        with self.folder.joined(outputs, overwrite=self.overwrite or self.resume, remedy=remedy):
            self.earlier_notes = dict(self.folder.notes)
            if self.overwrite:
                self._remove_replaced(problems)
            pipeline = Pipeline(self._read, self._segment, self._write, self.result.refused, self.predictor.warm_up)
            taken = pipeline.run(progress.track(cases, "Predicting"), partial(self.folder.holding, wait=False))
            # Each is waited for with no other case in hand, so that two commands never wait for each other.
            for case in progress.track(taken, "Waiting for another command") if taken else ():
                pipeline.run([case], partial(self.folder.holding, wait=True))
        return self.result

    def _suits_format(self, case: Case) -> bool:
        """A scan whose mask the format could not hold is refused before its earlier outputs are touched."""
        mask = self.out / (case.name + output_suffix(case.images[0], self.format))
        try:
            require_writable(mask, case.images[0])
        except InputError as error:
            self.result.refused.append(error.problem)
            return False
        return True

    def _outputs(self, case: str) -> list[str]:
        return self.folder.outputs(case, self.masks.get(case, f"{case}.nii.gz"))

    def _notes(self, case: str) -> dict[str, Any]:
        """The note on each complete mask of a case, whatever its format."""
        notes = {file: self.folder.notes.get(file) for file in self._outputs(case)}
        return {file: note for file, note in notes.items() if note and self.folder.existing(file)}

    def _remove_replaced(self, problems: Sequence[Problem]) -> None:
        """Remove what another model or other options made of these scans, so that none of it outlasts a failure."""
        recipe = recipe_hash(self.predictor.recipe)
        # A scan with a file missing is no case, but it may have been one before.
        missing = {name_of(Path(problem.file)) for problem in problems if problem.file}
        missing |= {re.sub(r"_\d{4}$", "", name) or name for name in missing}
        for case in [*self.masks, *missing]:
            if self._notes(case):
                with suppress(Timeout), self.folder.holding(case, wait=False):
                    if any(note.get("recipe") != recipe for note in self._notes(case).values()):
                        self.folder.clear(*self._outputs(case))
        self.folder.write_tables()

    def _read(self, case: Case) -> tuple[Prepared, Origin] | None:
        spacing_mm = self.spacing_mm or case.spacing_mm
        try:
            origin = Origin.of(self.predictor.recipe, case, spacing_mm)
        except InputError:
            if self.overwrite:
                self._remove(case)
            raise
        if self._is_done(case, origin, spacing_mm):
            self.result.skipped.append(self.folder.root / self.masks[case.name])
            return None
        return self.predictor.prepare(case.images, case.name, spacing_mm), origin

    def _is_done(self, case: Case, origin: Origin, spacing_mm: VoxelSize | None) -> bool:
        """Whether the case's files can stay. If they are stale or damaged, they are removed before the scan is read."""
        mask, notes = self.masks[case.name], self._notes(case.name)
        if stale := [file for file, note in notes.items() if not origin.made(note)]:
            if not self.overwrite:
                raise InputError(
                    "This mask was made with another model, scan or options, so it is neither kept nor replaced.",
                    "Delete it, or predict this scan with --overwrite.",
                    self.folder.root / stale[0],
                )
            self._remove(case)
            return False
        # --overwrite keeps only what another command has written since this one began.
        if mask not in notes or (self.overwrite and notes[mask] is self.earlier_notes.get(mask)):
            return False
        if "checksums" in notes[mask]:
            is_sound = is_intact(self.folder, mask, case.images[0])
        else:
            with without_warnings():
                scan = read_model_input(case.images, self.model.plan, spacing_mm)
            is_sound = adopt_unchecked(self.folder, mask, origin, scan, self.model.plan.label_map)
        if not is_sound:
            self._remove(case)
        return is_sound

    def _remove(self, case: Case) -> None:
        self.folder.remove_tables()
        self.folder.clear(*self._outputs(case.name))

    def _segment(self, read: tuple[Prepared, Origin]) -> tuple[Prediction, Origin]:
        prepared, origin = read
        return self.predictor.segment(prepared), origin

    def _write(self, segmented: tuple[Prediction, Origin]) -> None:
        prediction, origin = segmented
        write_prediction(prediction, self.folder, self.masks[prediction.name], origin)
        self.result.written.append(self.folder.root / self.masks[prediction.name])
