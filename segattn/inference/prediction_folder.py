"""A folder of masks that several commands may write into at once, and its tables of volumes and review.

The ledger's note on a complete mask holds its case, its rows of the tables, what made it, and its files' checksums.
The note on the report is a hash of those notes as they were when it was drawn.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import BaseFileLock, Timeout

from segattn.errors import AnyPath, InputError, listing, warn
from segattn.inference.model_folder import results_folder
from segattn.inference.review import Review
from segattn.io import FORMATS, output_suffix
from segattn.runtime.locks import file_lock, lock_or_refuse
from segattn.runtime.outputs import OutputFolder, csv_text

VOLUMES, REVIEW, REPORT = "volumes.csv", "review.csv", "report.html"
LABEL_MASKS = "masks"
_COLUMNS = ("case", "label", "name", "volume_ml", "calibrated", "area_mm2", "model", "frame")
_LOCKS = ".segattn-locks"


@dataclass(frozen=True)
class ReviewedCase:
    """A complete case, and the name of its mask's file. One that release 0.1.0 predicted has no review."""

    name: str
    mask: str
    review: Review | None

    @property
    def reasons(self) -> str:
        if self.review is None:
            return "An earlier release made this mask, without a review. Predict it with --overwrite to get one."
        return " ".join(self.review.reasons) or "Nothing stands out."


class PredictionFolder(OutputFolder):
    """A command works within `joined`, and touches a case's files only within `holding`."""

    def __init__(self, root: AnyPath, model_id: str) -> None:
        super().__init__(results_folder(root).root)
        self.model_id = model_id
        self._locks = self.root / _LOCKS

    @cached_property
    def _ledger_lock(self) -> BaseFileLock:
        return file_lock(self._locks / ".ledger")

    def outputs(self, case: str, mask: str) -> list[str]:
        """The files and folders that a case may write, and its earlier mask if that had another format."""
        if Path(case).name != case or case.startswith(".") or "\\" in case or not case:
            cause = f"The case name {case!r} cannot be a file name."
            raise InputError(cause, "Give one without slashes or a leading dot.")
        earlier = filter(self.notes.get, (case + output_suffix(case, format) for format in FORMATS))
        scores = [f"{kind}/{case}{suffix}" for kind in ("probabilities", "uncertainty") for suffix in (".nii.gz", "")]
        # Datasets keep their own masks under this name too, and those are in the way of few models.
        label_masks = filter(self.owns, self.existing(f"{LABEL_MASKS}/{case}"))
        return [*{mask, *earlier}, *scores, *label_masks, f"attention/{case}"]

    @contextmanager
    def joined(self, outputs: list[str], *, overwrite: bool, remedy: str = "Pass --overwrite") -> Iterator[None]:
        """Claim these outputs and work here, unless another model is at work. At any end, the tables are written."""
        with ExitStack() as stack:
            with self._up_to_date():
                self._refuse_other_models()
                self.claim(*outputs, overwrite=overwrite, remedy=remedy)
                self.claim(VOLUMES, REVIEW, overwrite=True)
                stack.enter_context(_passing_lock(self._locks / f".model-{self.model_id}-{uuid4().hex}", wait=True))
            try:
                yield
            finally:
                self.write_tables()
        self._warn_of_other_models()

    @contextmanager
    def holding(self, case: str, *, wait: bool) -> Iterator[None]:
        """Keep other commands off a case. Without `wait`, this raises `Timeout` if one of them has it."""
        with _passing_lock(self._locks / f".case-{hashlib.sha256(os.fsencode(case)).hexdigest()[:32]}", wait=wait):
            with self._ledger_lock:
                self.refresh()
            yield

    def record(self, name: str, note: Any) -> None:
        # On a network file system, two appends at once may overwrite each other.
        with self._ledger_lock:
            super().record(name, note)
            self.refresh()

    def write_tables(self) -> None:
        """List every complete case in the folder, whichever command predicted it. A report that is outdated goes."""
        with self._up_to_date():
            rows = [row for note in self._complete().values() for row in _rows(note)]
            columns = _COLUMNS if any(row["frame"] is not None for row in rows) else _COLUMNS[:-1]
            if rows:
                self.write_text(VOLUMES, csv_text(columns, ([row[column] for column in columns] for row in rows)))
                self.write_text(REVIEW, csv_text(("case", "concern", "reasons"), map(_review_row, self.reviewed())))
            else:
                self.clear(VOLUMES, REVIEW)
            if self._has_report() and self.notes[REPORT] != self._contents_hash():
                self.clear(REPORT)

    def remove_tables(self) -> None:
        """Take the tables away until `joined` ends. Writing them anew for each case that goes would take too long."""
        with self._up_to_date():
            self.clear(VOLUMES, REVIEW, *([REPORT] if self._has_report() else []))

    def reviewed(self) -> list[ReviewedCase]:
        """Every complete case, the most doubtful first."""
        masks = {note["case"]: file for file, note in self._mask_notes()}
        reviews = {case: self.notes[file].get("review") for case, file in masks.items()}
        cases = [ReviewedCase(case, masks[case], review and Review(**review)) for case, review in reviews.items()]
        return sorted(cases, key=lambda case: -case.review.concern if case.review else 1)

    def claim_report(self) -> None:
        """Refuse now if the folder has a report that is not the review's, such as a run's or that of `evaluate`."""
        with self._up_to_date():
            is_taken = self.existing(REPORT) and not self._has_report()
        if is_taken:
            cause = "This file exists already, and is no report of `predict`, so --report does not replace it."
            raise InputError(cause, "Move it away, or choose another --out.", self.root / REPORT)

    def write_report(self, page: Callable[[list[ReviewedCase]], str]) -> None:
        """Write the page that this function makes of the cases. Other commands need not wait while it is drawn."""
        with self._up_to_date():
            cases, contents = self.reviewed(), self._contents_hash()
        html = page(cases)
        with self._up_to_date():
            # Meanwhile another command may have added cases, and drawn them too.
            if contents == self._contents_hash() or self.notes.get(REPORT) != self._contents_hash():
                self.write_text(REPORT, html)
                self.record(REPORT, contents)

    def _has_report(self) -> bool:
        return isinstance(self.notes.get(REPORT), str)

    def _contents_hash(self) -> str:
        return hashlib.sha256(json.dumps(self._complete(), sort_keys=True).encode()).hexdigest()

    @contextmanager
    def _up_to_date(self) -> Iterator[None]:
        """No other command records anything within this block."""
        with self._ledger_lock:
            self.refresh()
            yield

    def _complete(self) -> dict[str, Any]:
        """By case, the note on each complete mask."""
        return {note["case"]: note for _, note in self._mask_notes()}

    def _mask_notes(self) -> list[tuple[str, dict[str, Any]]]:
        notes = sorted(self.notes.items())
        return [(file, note) for file, note in notes if isinstance(note, dict) and self.existing(file)]

    def _refuse_other_models(self) -> None:
        """The locks that a killed command left are removed on the way."""
        refusal = InputError(
            "Another command is predicting into this folder with another model, and their masks would mix.",
            "Choose another --out, or wait until it has ended.",
            self.root,
        )
        for path in [*self._locks.glob(".model-*"), *self._locks.glob(".case-*")]:
            if path.name.startswith((".case-", f".model-{self.model_id}-")):
                with suppress(Timeout), _passing_lock(path, wait=False):
                    pass
            else:
                with lock_or_refuse(path, refusal):
                    _remove_lock_file(path)

    def _warn_of_other_models(self) -> None:
        models = {case: note.get("model") for case, note in self._complete().items()}
        if self.model_id not in models.values():
            return
        if others := [case for case, model in models.items() if model not in (None, self.model_id)]:
            cause = f"This folder also holds masks that another model made: {listing(others, 5)}."
            remedy = f"The column `model` of {VOLUMES} tells them apart. Replace them, or choose another --out."
            warn(cause, remedy, self.root)
        if unknown := [case for case, model in models.items() if model is None]:
            cause = f"This folder also holds masks of segattn 0.1.0, which recorded no model: {listing(unknown, 5)}."
            warn(cause, "Predict their scans with --resume to check their model and their volumes.", self.root)


@contextmanager
def _passing_lock(path: Path, *, wait: bool) -> Iterator[None]:
    """A lock that leaves no file behind."""
    with file_lock(path).acquire(timeout=-1 if wait else 0):
        try:
            yield
        finally:
            _remove_lock_file(path)


def _remove_lock_file(path: Path) -> None:
    """Only its holder may. filelock makes a new file for whoever waits, and on Windows removes this one itself."""
    with suppress(OSError):
        path.unlink()


def _review_row(case: ReviewedCase) -> tuple[str, float | None, str]:
    return case.name, round(case.review.concern, 4) if case.review else None, case.reasons


def _rows(note: dict[str, Any]) -> Iterator[dict[str, Any]]:
    # Release 0.1.0 noted only the label, its name and its volume.
    for label, name, ml, *more in note["volumes"]:
        calibrated, mm2, frame = more or (None, None, None)
        # Six decimals would leave nothing of a structure under the microscope.
        ml = round(ml, 6) if ml >= 1e-4 else float(f"{ml:.6g}")
        mm2 = None if mm2 is None else float(f"{mm2:.9g}")
        cells = note["case"], label, name, ml, calibrated, mm2, note.get("model"), frame
        yield dict(zip(_COLUMNS, cells, strict=True))
