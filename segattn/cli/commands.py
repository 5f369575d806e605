"""The commands. Their docstrings are the text of `--help`."""

import atexit
import gc
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

import segattn
from segattn.cli import models, plugins, studies
from segattn.cli.options import PAUSED, Configuration, Inputs, Predicting, Repeatable, Training
from segattn.cli.status import status
from segattn.cli.tables import print_explanation, print_json, print_line, print_scores, print_table
from segattn.errors import gathered_warnings
from segattn.runtime.choices import DeviceName

_IGNORED = Parameter(show=False)

app = App(
    name="segattn",
    help="Medical image segmentation with Attention U-Nets.",
    version=segattn.__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    suppress_keyboard_interrupt=False,
)

app.command(studies.compare, sort_key=7)
app.command(studies.select_frequencies, sort_key=8)
app.command(status, sort_key=3.5)
app.command(models.pack, sort_key=9.5)
app.command(models.export, sort_key=10)
app.command(models.import_nnunet, sort_key=10.8)
app.command(plugins.gates, sort_key=11)
app.command(plugins.plugins, sort_key=11.5)


@app.command(sort_key=0)
def demo(*, out: Path = Path("runs/demo"), overwrite: bool = False) -> None:
    """Train on generated phantoms and score unseen ones, in under two minutes.

    Args:
        out: The folder for the phantoms, the run and the report.
        overwrite: Replace an earlier demo there.
    """
    from segattn.workflows.demo import demo

    print_scores(demo(out, overwrite=overwrite))
    print_line(f"These are the scores on unseen phantoms. Open {out / 'report.html'} to see them.")


@app.command(sort_key=1)
def check(
    dataset: Path,
    /,
    *,
    inputs: Inputs = Inputs(),
    options: Configuration = Configuration(),
    json: bool = False,
) -> int:
    """Read every file of a dataset, and list all its problems with their remedies.

    Args:
        dataset: A dataset folder or CSV manifest.
        json: Print JSON.
    """
    report = segattn.check(dataset, **options.keywords(inputs))
    if json:
        print_json(report.to_json())
    else:
        from segattn.cli.check import print_report

        print_report(report)
    return 0 if report.ok else 2


@app.command(sort_key=2)
def plan(
    dataset: Path,
    /,
    *,
    inputs: Inputs = Inputs(),
    options: Training = Training(),
    json: bool = False,
    out: Annotated[Path | None, _IGNORED] = None,
    resume: Annotated[bool, _IGNORED] = False,
    stop_after: Annotated[str | None, _IGNORED] = None,
    overwrite: Annotated[bool, _IGNORED] = False,
    tensorboard: Annotated[bool, _IGNORED] = False,
) -> None:
    """Print what train would do with these options, and why.

    Args:
        dataset: A dataset folder or CSV manifest.
        json: Print JSON.
    """
    from segattn.config.files import load_settings
    from segattn.planning.table import plan_rows
    from segattn.runs.description import prepare

    # The JSON is a run's `plan.json` and no more, so with it every warning is given by itself.
    with gathered_warnings(merge=not json):
        run = prepare(dataset, load_settings(**options.keywords(inputs)))
    if json:
        print_json(run.plan.model_dump(mode="json"))
    else:
        print_table(["Field", "Value", "Reason"], plan_rows(run.resolved, run.plan))


@app.command(sort_key=3)
def train(
    dataset: Path,
    /,
    *,
    out: Path,
    inputs: Inputs = Inputs(),
    options: Training = Training(),
    resume: bool = False,
    stop_after: str | None = None,
    overwrite: bool = False,
    tensorboard: bool = False,
) -> int:
    """Train a model, score it on validation cases, and write a report.

    Args:
        dataset: A dataset folder or CSV manifest.
        out: The run folder.
        resume: Start the run, go on with it, or say that it is finished.
        stop_after: Save and pause after this much time, such as 4h, with exit code 75.
        overwrite: Replace an earlier run there.
        tensorboard: Also write the curves for TensorBoard.
    """
    # The budget includes the time that the imports take.
    started = time.monotonic()
    from segattn.config.files import load_settings
    from segattn.runs.job import Job
    from segattn.workflows.train import open_run

    job = Job(options.cache, resume, overwrite, stop_after, tensorboard, started=started)
    training = open_run(dataset, out, load_settings(**options.keywords(inputs)), job)
    run = training.complete()
    if not training.processes.is_main:
        return 0
    if not run.finished:
        print(f"Paused after {run.steps} steps and {run.seconds:.0f} s. Go on with --resume.")
        return PAUSED
    if run.validation:
        print_scores(run.validation)
    print_line(f"{run.steps} steps, {run.seconds:.0f} s in all. Model: {out / 'model'}. Report: {out / 'report.html'}")
    return 0


@app.command(sort_key=4)
def predict(
    model: Path, scans: list[Path], /, *, out: Path, options: Predicting = Predicting(), json: bool = False
) -> int:
    """Segment scans. Each mask lies on its scan's own grid.

    Args:
        model: A model folder, a packed model or a run folder.
        scans: Files, DICOM series, folders of those, or CSV manifests.
        out: The folder for the masks.
        json: Print JSON, with every mask, refusal and warning.
    """
    # Python would spend its last half second on collecting torch's modules.
    atexit.register(gc.freeze)
    with gathered_warnings() as problems:
        result = segattn.predict(model, scans, out, **vars(options))
    if json:
        masks = {"written": list(map(str, result.written)), "skipped": list(map(str, result.skipped))}
        others = [problem for problem in dict.fromkeys(problems) if problem.severity != "error"]
        print_json(masks | {"refused": list(map(asdict, result.refused)), "problems": list(map(asdict, others))})
    else:
        counts = len(result.written), len(result.skipped), len(result.refused)
        states = zip(counts, ("written", "complete already", "refused"), strict=True)
        print_line(f"{out}: " + ", ".join(f"{count} {state}" for count, state in states if count))
    return 2 if result.refused else 0


@app.command(sort_key=5)
def evaluate(
    predictions: Path,
    references: Path,
    /,
    *,
    inputs: Inputs = Inputs(),
    options: Configuration = Configuration(),
    out: Path | None = None,
    tolerance_mm: float | None = None,
    allow_missing: bool = False,
    overwrite: bool = False,
    json: bool = False,
) -> None:
    """Score masks against references by overlap, surface distances, volume and lesions.

    Args:
        predictions: A folder of masks, or one mask.
        references: Likewise, or any dataset, such as a manifest. Masks are paired by case name.
        out: A folder for the scores of each case, as CSV and JSON, and a report.
        tolerance_mm: How far apart two surfaces may lie and still agree, for surface Dice. By default 2.
        allow_missing: Score a reference without a prediction as a miss.
        overwrite: Replace earlier scores there.
        json: Print JSON.
    """
    with gathered_warnings() as problems:
        evaluation = segattn.evaluate(
            predictions,
            references,
            out=out,
            tolerance_mm=tolerance_mm,
            allow_missing=allow_missing,
            overwrite=overwrite,
            **options.keywords(inputs),
        )
    if json:
        found = {"problems": [asdict(problem) for problem in dict.fromkeys(problems)]} if problems else {}
        print_json(evaluation.to_json() | found)
    else:
        print_scores(evaluation)


@app.command(sort_key=6)
def explain(
    model: Path,
    dataset: Path,
    /,
    *,
    out: Path,
    inputs: Inputs = Inputs(),
    options: Configuration = Configuration(),
    device: DeviceName | None = None,
    overwrite: bool = False,
) -> None:
    """Measure whether each gate's map marks the structures, and whether the network needs it.

    Args:
        model: A model folder, or a run folder, whose training cases are then left out.
        dataset: A dataset folder or CSV manifest.
        out: The folder for the figures and their report.
        device: Where to predict.
        overwrite: Replace an earlier explanation there.
    """
    keywords = options.keywords(inputs)
    print_explanation(segattn.explain(model, dataset, out, device=device, overwrite=overwrite, **keywords))
    print_line(f"Report: {out / 'report.html'}")


@app.command(sort_key=8.5)
def view(
    scan: Path,
    /,
    *,
    out: Path,
    mask: Path | None = None,
    reference: Path | None = None,
    model: Path | None = None,
    spacing_mm: str | None = None,
    frame: int | None = None,
    overwrite: bool = False,
) -> None:
    """Write a viewer of a scan and its masks, as one page that works offline.

    Args:
        scan: The scan: a file, or the folder of a DICOM series.
        out: The page, which ends in .html. It holds the whole scan.
        mask: A mask to outline, in any format.
        reference: Another mask, which is dashed beside the first.
        model: A model folder, a packed model or a run folder. It gives the labels' names and colours, and without
            --mask it predicts the scan, with its attention maps.
        spacing_mm: The size of the voxels, such as 0.2 or 1.5x1.5x10. It outranks what the file says.
        frame: Which frame of a series in time is shown, counted from 0. A 4D mask gives the same frame.
        overwrite: Replace an earlier page there.
    """
    segattn.view(
        scan,
        mask=mask,
        reference=reference,
        model=model,
        spacing_mm=spacing_mm,
        frame=frame,
        out=out,
        overwrite=overwrite,
    )
    print_line(f"Wrote {out}. Open it in a browser.")


@app.command(sort_key=9)
def convert(
    mask: Path,
    /,
    *,
    out: Path,
    scan: Path | None = None,
    structure: Repeatable = (),
    model: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Write a mask in another format, such as an RTSTRUCT as NIfTI, or the reverse.

    Args:
        mask: A label map, a Slicer segmentation, an RTSTRUCT or a DICOM SEG.
        out: The file. Its ending gives the format, such as .nii.gz, .seg.nrrd, .seg.dcm or .rtstruct.dcm.
        scan: The scan that the mask belongs to. It gives the grid, and is the series that DICOM output refers to.
        structure: Take only this structure. Repeat it for more, which get the values 1 to n in this order.
        model: A model folder, a packed model or a run folder, which gives the labels' names, colours and codes.
        overwrite: Replace an earlier output there.
    """
    names = segattn.convert(mask, out, scan=scan, structure=structure, model=model, overwrite=overwrite)
    print_table(["Number", "Structure"], [[str(number), name] for number, name in names.items()])
    print_line(f"Wrote {out}.")


@app.command(sort_key=12)
def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a script that completes these commands and their options.

    Args:
        shell: Your shell. In bash, use it as: source <(segattn completion bash)
    """
    print(app.generate_completion(shell=shell))
