"""`segattn select-frequencies`: the frequencies of the gate `fca` that suit this data."""

from collections.abc import Mapping, Sequence
from typing import Any

from segattn.config.files import ConfigSource, Overrides, load_settings
from segattn.errors import AnyPath, InputError
from segattn.evaluation.comparison import CONTROL
from segattn.evaluation.selection import Selection
from segattn.runs.job import Job
from segattn.runtime.progress import Progress
from segattn.studies.arms import gather_arms
from segattn.studies.request import StudyRequest
from segattn.studies.status import study_job


def select_frequencies(
    dataset: AnyPath,
    out: AnyPath,
    *,
    candidates: str | Sequence[Sequence[int]] | None = None,
    gates: Sequence[str] = (),
    arms: Mapping[str, ConfigSource] | None = None,
    seeds: int = 3,
    test: AnyPath | None = None,
    config: ConfigSource = None,
    overrides: Overrides = None,
    image: Sequence[str] = (),
    label: str | None = None,
    cache: AnyPath | None = None,
    resume: bool = False,
    stop_after: str | None = None,
    overwrite: bool = False,
    tensorboard: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Selection:
    """Score each candidate alone, try the best 1, 2, 4, … together, and write the best set to `out/config.yaml`.

    The arguments are those of `compare`, apart from these:

    Args:
        candidates: Frequencies, or a name such as "low8". By default all 49 in 2D, and the lowest 32 in 3D.
        test: Plays no part in the selection. Afterwards the chosen set is compared on these cases with the control,
            and with any `gates` and `arms`, in `out/comparison`.

    Returns:
        The chosen frequencies, the ranking of the candidates, and whether the choice stands above the noise.

    Raises:
        InputError: The dataset has errors, a setting is invalid, or `out` holds another study.

    Example:
        >>> selection = segattn.select_frequencies("my_data", out="fca", candidates="low2", seeds=1, time="10m")
        >>> len(selection.ranking)
        2
    """
    job = Job(cache, resume, overwrite, stop_after, tensorboard, Progress(progress))
    request = StudyRequest(dataset, out, load_settings(config, overrides, image, label, **settings), job, seeds, test)
    if (gates or arms) and not test:
        cause = "--gates and --arm are compared with the chosen set on unseen cases."
        raise InputError(cause, "Give those with --test.")
    rivals = gather_arms(request.settings, gates, arms or {}) if gates or arms else {CONTROL: {"gate": CONTROL}}
    datasets = request.load_datasets()
    # torch and Lightning take seconds to load, so a mistake is reported before them.
    from segattn.studies.frequencies import run_selection

    with study_job(out) as record:
        selection = run_selection(request, candidates, rivals, *datasets)
        if selection.finished:
            record.remove()
    return selection
