"""`segattn train`: from a dataset and a budget to a run folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from segattn.config import Settings
from segattn.config.files import ConfigSource, Overrides, load_settings
from segattn.errors import AnyPath, InputError
from segattn.runs.dataset import load_dataset
from segattn.runs.folder import RunFolder
from segattn.runs.job import Job, Run
from segattn.runs.plugins import require_plugins
from segattn.runtime.progress import Progress
from segattn.training.transforms import Transform, named
from segattn.volumes.sizes import SizeOption

if TYPE_CHECKING:
    from segattn.runs.run import TrainingRun


def train(
    dataset: AnyPath,
    out: AnyPath,
    *,
    gate: str | Sequence[str] | None = None,
    dim: int | None = None,
    time: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    folds: int | None = None,
    fold: int | str | None = None,
    splits: AnyPath | None = None,
    init: AnyPath | None = None,
    device: str | None = None,
    devices: int | None = None,
    nodes: int | None = None,
    config: ConfigSource = None,
    overrides: Overrides = None,
    transforms: Transform | Sequence[Transform] = (),
    image: Sequence[str] = (),
    label: str | None = None,
    spacing_mm: SizeOption = None,
    cache: AnyPath | None = None,
    resume: bool = False,
    stop_after: str | None = None,
    overwrite: bool = False,
    tensorboard: bool = False,
    logger: Any = None,
    progress: bool = True,
) -> Run:
    """Check a dataset, plan, train, validate and report. An argument left at None is taken from the config.

    Args:
        dataset: A dataset folder or CSV manifest, or the root of the patterns.
        out: The run folder.
        gate: A gate's name, a chain such as "attention+se", or one of those for each skip.
        dim: 2 trains on slices, 3 on volumes. By default the planner chooses.
        time: The wall clock for the whole call, such as "90s", "10m" or "2h".
        steps: A number of steps instead. The run then repeats bit for bit on the same CPU.
        seed: Seeds the weights and the samples.
        folds: Cross-validate in this many folds, each of which gets the whole budget.
        fold: Train only this fold, counted from 0. "all" trains on every case, without validation.
        splits: nnU-Net's `splits_final.json`, to take the folds from.
        init: A model or a run to fine-tune.
        device: "auto", "cpu", "cuda" or "mps".
        devices: How many of them on each node. A script is then started again for each.
        nodes: How many nodes.
        config: A preset's name, a YAML file or a mapping.
        overrides: Settings by dotted key, such as {"network.norm": "group"}.
        transforms: MONAI dictionary transforms, functions or registered names, which follow segattn's own augmentation
            on each patch. They stand for `training.transforms`. Give them again to resume.
        image: Patterns for the images, as for `--image`.
        label: A pattern for the labels, as for `--label`.
        spacing_mm: The size of the voxels, such as 0.2 or [1.5, 1.5, 10], in the file's own order of axes. It outranks
            what the files say.
        cache: Where preprocessed cases are kept.
        resume: Go on with the run in `out`, if there is one.
        stop_after: Pause after this much time in this call, such as "4h".
        overwrite: Replace an earlier run in `out`.
        tensorboard: Also write the curves for TensorBoard.
        logger: A Lightning logger that gets the curves too.
        progress: Show progress on stderr.

    Returns:
        The run, which also serves as the path of its folder.

    Raises:
        InputError: The dataset has errors, a setting is invalid, or `out` holds another run.
        TrainingError: The loss is no longer finite, the device is out of memory, or a process has died.

    Example:
        >>> run = segattn.train("my_data", out="runs/cbam", gate="cbam", time="10m")
        >>> 0 <= run.validation.mean["dice"] <= 1
        True
    """
    job = Job(cache, resume, overwrite, stop_after, tensorboard, Progress(progress), logger)
    flags: dict[str, Any] = {"gate": gate, "dim": dim, "time": time, "steps": steps, "seed": seed, "init": init}
    flags |= {"folds": folds, "fold": fold, "splits": splits, "device": device, "devices": devices, "nodes": nodes}
    flags |= {"training.transforms": named(transforms or ())}
    settings = load_settings(config, overrides, image, label, spacing_mm=spacing_mm, **flags)
    return open_run(dataset, out, settings, job).complete()


def open_run(dataset: AnyPath, out: AnyPath, settings: Settings, job: Job) -> "TrainingRun":
    """Check the run folder and the dataset, and start the run's processes."""
    if Path(out).resolve() == Path(dataset).resolve():
        raise InputError("The run folder is the dataset itself.", "Choose another --out.", out)
    folder = RunFolder(out)
    request = folder.admit(settings, job)
    require_plugins(request)
    job.progress.say(f"Checking {dataset}")
    checked = load_dataset(dataset, request)
    # torch and Lightning take seconds to load, so a mistake is reported before them.
    from segattn.runs.run import TrainingRun

    return TrainingRun(checked, request, folder, job)
