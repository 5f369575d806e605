"""`segattn train`: from a dataset and a budget to a run folder."""

import os
import time as clock
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from segattn.config import Plan, Settings
from segattn.config_files import ConfigSource, load_settings
from segattn.data.survey import survey_dataset
from segattn.errors import InputError
from segattn.evaluation.summary import Evaluation
from segattn.outputs import OutputFolder
from segattn.progress import Progress
from segattn.workflows.run_folder import RUN_FILES

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Run:
    """A finished run. It serves as a path, so `load_model(run)` works.

    Attributes:
        path: The run folder.
        plan: The plan.
        steps: The steps that were trained.
        seconds: The time that the whole run took.
        validation: The scores on the validation cases' own grids; None where no case was kept.
    """

    path: Path
    plan: Plan = field(repr=False)
    steps: int
    seconds: float
    validation: Evaluation | None = field(repr=False)

    def __fspath__(self) -> str:
        return str(self.path)


def train(
    dataset: PathLike,
    out: PathLike,
    *,
    gate: str | Sequence[str] | None = None,
    dim: int | None = None,
    time: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    fold: str | None = None,
    device: str | None = None,
    config: ConfigSource = None,
    overrides: Mapping[str, Any] | None = None,
    image: Sequence[str] = (),
    label: str | None = None,
    cache: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Run:
    """Check a dataset, plan, train, validate and report. An argument left at None is taken from the config.

    Args:
        dataset: A dataset folder or CSV manifest, or the root of the patterns.
        out: The run folder.
        gate: A gate's name, a chain such as "attention+se", or one of those for each skip.
        dim: 2 trains on slices, 3 on volumes.
        time: The wall clock for the whole call, such as "90s", "10m" or "2h".
        steps: A number of steps instead. The run then repeats bit for bit on the same CPU.
        seed: Seeds the weights and the samples.
        fold: "all" trains on every case, without validation.
        device: "auto", "cpu", "cuda" or "mps".
        config: A preset's name, a YAML file or a mapping.
        overrides: Settings by dotted key, such as {"network.norm": "group"}.
        image: Patterns for the images, as for `--image`.
        label: A pattern for the labels, as for `--label`.
        cache: Where preprocessed cases are kept.
        overwrite: Replace an earlier run in `out`.
        progress: Show progress on stderr.
    """
    started = clock.monotonic()
    flags = {
        "gate": gate,
        "dim": dim,
        "time": time,
        "steps": steps,
        "seed": seed,
        "fold": fold,
        "device": device,
    }
    settings = load_settings(config, overrides, image_patterns=image, label_pattern=label, **flags)
    return train_from(started, settings, dataset, out, cache, overwrite, Progress(progress))


def train_from(
    started: float,
    settings: Settings,
    dataset: PathLike,
    out: PathLike,
    cache: PathLike | None,
    overwrite: bool,
    progress: Progress,
) -> Run:
    """`train`, for a caller whose clock is running already."""
    folder = OutputFolder(out)
    if folder.root.resolve() == Path(dataset).resolve():
        raise InputError("The run folder is the dataset itself.", "Choose another --out.", out)
    folder.claim(*RUN_FILES, overwrite=overwrite)
    progress.say(f"Checking {dataset}")
    survey = survey_dataset(dataset, settings)
    # Only now, so that a mistake is reported before torch and Lightning have taken seconds to load.
    from segattn.workflows.training_run import TrainingRun

    run = TrainingRun(survey, folder, progress, started)
    model = run.train(cache)
    scored = run.validate(model)
    run.report([scored] if scored else [])
    return Run(folder.root, model.plan, run.steps, clock.monotonic() - started, scored.evaluation if scored else None)
