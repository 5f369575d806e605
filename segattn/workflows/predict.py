"""`segattn predict`: a batch of scans into a folder of masks."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from segattn.errors import AnyPath, InputError, gathered_warnings, warn, without_warnings
from segattn.inference.batch import Batch, BatchResult
from segattn.inference.model import Model, load_model
from segattn.inference.options import PredictOptions
from segattn.inference.prediction_folder import ReviewedCase
from segattn.inference.read_back import read_back
from segattn.runtime.progress import Progress
from segattn.volumes.sizes import SizeOption, size_option


@gathered_warnings()
def predict(
    model: AnyPath | Model,
    scans: AnyPath | Sequence[AnyPath],
    out: AnyPath,
    *,
    image: Sequence[str] = (),
    spacing_mm: SizeOption = None,
    frames: bool = False,
    attention: bool = False,
    probabilities: bool = False,
    tta: bool = False,
    device: str = "auto",
    engine: str = "torch",
    precision: str = "auto",
    windows: str = "auto",
    format: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool = True,
    report: bool = False,
) -> BatchResult:
    """Segment scans, and write each mask on its scan's own grid, with tables of volumes and of which to check.

    Args:
        model: A model, a model folder, a packed model or a run folder.
        scans: One or several files, DICOM series, folders of those, or CSV manifests.
        out: The folder for the masks.
        image: Patterns for the images, as for `--image`.
        spacing_mm: The size of the voxels, such as 0.2 or [1.5, 1.5, 10], in the file's own order of axes. It outranks
            what the files say.
        frames: Take each 4D scan as a series in time, and write a 4D mask.
        attention: Also write the gates' maps.
        probabilities: Also write the class probabilities and their entropy.
        tta: Average over the mirrorings that training allowed.
        device: Where a model that is given by its folder runs: "auto", "cpu", "cuda" or "mps".
        engine: "torch", or "openvino", which runs on the CPU and needs the extra `fast`.
        precision: "auto" takes half precision where the device has it; "fp32" never does. "int8" needs the engine
            "openvino".
        windows: "auto" takes the windows that the model records; "overlapping" takes half-patch steps.
        format: The masks' format, such as "nifti" or "nrrd". By default it follows each scan's. "slicer" also holds
            names and colours, and so do "seg" and "rtstruct", which need DICOM scans and name their patients.
        resume: Skip the cases that are complete for this model, scan and options.
        overwrite: Replace earlier outputs. Those of another model or other options are removed before the work begins.
        progress: Show progress on stderr.
        report: Also write `report.html`, which shows the cases by their concern, with pictures of the most doubtful.

    Returns:
        The masks that were written or skipped, and the scans that were refused. A refused scan does not stop the
        others, and each gives an `InputWarning` too, or one for all if more than ten have one cause.

    Raises:
        InputError: The model cannot be opened, there is no scan, `out` holds outputs already, or another model is
            predicting into it.

    Example:
        >>> result = segattn.predict("runs/first", "scan.nii.gz", out="predictions")
        >>> [mask.as_posix() for mask in result.written]
        ['predictions/scan.nii.gz']
    """
    if engine == "openvino" and device not in ("auto", "cpu"):
        raise InputError(f"--engine openvino runs on the CPU, and --device is {device}.", "Leave one of them out.")
    if not isinstance(model, Model):
        model = load_model(model, device=device if engine == "torch" else "cpu")
    options = PredictOptions(attention, probabilities, tta, precision, engine, frames, windows)
    paths = [Path(scans)] if isinstance(scans, str | os.PathLike) else [Path(scan) for scan in scans]
    patterns = [image] if isinstance(image, str) else image
    batch = Batch(model, options, Path(out), format, resume, overwrite, size_option(spacing_mm), report)
    result = batch.predict(paths, patterns, Progress(progress))
    for problem in result.refused:
        warn(**vars(problem))
    if report:
        batch.folder.write_report(partial(_report, batch, Progress(progress)))
    return result


def _report(batch: Batch, progress: Progress, reviewed: list[ReviewedCase]) -> str:
    """Only this command's own scans can be drawn, since a folder of masks does not record where its scans are."""
    # matplotlib takes longer to load than many a scan takes to predict.
    from segattn.reports.review import MOST_DRAWN, plane_snapshots, review_report
    from segattn.viz.case import CaseLayers

    spec, own = batch.model._spec, {mask.name for mask in (*batch.result.written, *batch.result.skipped)}
    snapshots = {}
    for case in progress.track([case for case in reviewed if case.mask in own][:MOST_DRAWN], "Drawing"):
        mask = batch.out / case.mask
        frame, label = (case.review.frame, case.review.label) if case.review else (None, None)
        try:
            with without_warnings():
                scan, values = read_back(batch.cases[case.name], mask, spec.plan, batch.spacing_mm, frame)
        except InputError as error:
            warn(f"The report has no picture of this case. {error.problem.cause}", file=mask)
        else:
            layers = CaseLayers(scan, spec.plan.label_map, {"prediction": values}, colours=spec.colours)
            snapshots[case.name] = plane_snapshots(case.name, layers, label)
    return review_report(reviewed, snapshots, has_statistics=spec.typical is not None)
