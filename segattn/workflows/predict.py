"""`segattn predict`: a batch of scans, in which one bad scan does not stop the others."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from segattn.data.cases import Case
from segattn.data.layouts import find_scans
from segattn.errors import InputError, Problem
from segattn.inference.model import Model, require_gates
from segattn.inference.prediction import VOLUMES, case_outputs, write_prediction, write_volumes
from segattn.io import output_suffix, scan_files
from segattn.model_folder import results_folder, weights_bytes
from segattn.outputs import OutputFolder
from segattn.progress import Progress


@dataclass(frozen=True)
class PredictOptions:
    attention: bool = False
    probabilities: bool = False
    tta: bool = False
    precision: str = "auto"


@dataclass
class BatchResult:
    written: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)
    refused: list[Problem] = field(default_factory=list)


def predict_batch(
    model: Model,
    scans: Sequence[Path],
    out: Path,
    options: PredictOptions,
    *,
    image: Sequence[str] = (),
    format: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool = True,
) -> BatchResult:
    """Predict every scan into `out`. What concerns the whole batch is refused before anything is written."""
    if resume and overwrite:
        raise InputError("--resume keeps earlier outputs, and --overwrite replaces them.", "Pass only one.")
    if options.attention:
        require_gates(model)
    cases, problems = find_scans(scans, channels=model.plan.channels, image=image)
    folder, result = results_folder(out), BatchResult(refused=list(problems))
    if any(out.resolve() in (file.resolve(), file.parent.resolve()) for case in cases for file in case.images):
        raise InputError("The output folder holds the scans themselves.", "Choose another --out.", out)
    masks = {case.name: case.name + output_suffix(case.images[0], format) for case in cases}
    outputs = [name for case, mask in masks.items() for name in case_outputs(folder, case, mask)]
    folder.claim(
        *outputs,
        overwrite=overwrite or resume,
        remedy="Pass --resume to continue or --overwrite to replace it",
    )
    folder.claim(VOLUMES, overwrite=True)

    recipe = hashlib.sha256(weights_bytes(model.network) + f"{model._spec}{options}".encode()).hexdigest()
    try:
        for case in Progress(progress).track(cases, "Predicting"):
            mask = masks[case.name]
            try:
                key = _key(recipe, case)
                if resume and _is_complete(folder, mask, key):
                    result.skipped.append(out / mask)
                    continue
                prediction = model.predict(case.images, name=case.name, **asdict(options))
                write_prediction(prediction, folder, mask, key)
                del prediction  # Or its scan would stay in memory beside the next one.
                result.written.append(out / mask)
            except InputError as error:
                result.refused.append(error.problem)
    finally:
        write_volumes(folder)
    return result


def _key(recipe: str, case: Case) -> str:
    """A hash of the model, the options and the scan's bytes."""
    digest = hashlib.sha256(recipe.encode())
    for path in (path for image in case.images for path in scan_files(image)):
        try:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise InputError(f"Cannot read the file: {error.strerror}.", "Check the path.", path) from None
    return digest.hexdigest()


def _is_complete(folder: OutputFolder, mask: str, key: str) -> bool:
    note = folder.notes.get(mask)
    if not note or not folder.existing(mask):
        return False
    if note["key"] != key:
        raise InputError(
            "This mask was made with another model, scan or options, so --resume neither keeps nor replaces it.",
            "Delete it, or predict this scan with --overwrite.",
            folder.root / mask,
        )
    return all(map(folder.existing, note["files"]))
