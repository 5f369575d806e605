"""The commands that train many runs. Their docstrings are the text of `--help`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import segattn
from segattn.cli.options import PAUSED, Inputs, Repeatable, Training
from segattn.cli.tables import print_line, print_table
from segattn.errors import InputError


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Design:
    gates: Repeatable = ()
    """An arm for each of these gates or chains, such as attention,se,attention+se. The control has none."""
    arm: Repeatable = ()
    """A further arm as NAME=FILE, where FILE is a config or a preset. Repeat it for more."""
    seeds: int = 3
    """How many seeds each arm gets. A study can gain seeds, and loses none."""
    test: Repeatable = ()
    """Labelled cases to compare the arms on, once for each dataset. By default each run's validation cases."""
    resume: bool = False
    """Changes nothing: the same command always goes on with its study, or shares it with a job that is running."""
    stop_after: str | None = None
    """Save and pause after this much time, such as 4h, with exit code 75."""
    overwrite: bool = False
    """Replace an earlier study."""
    tensorboard: bool = False
    """Also write each run's curves for TensorBoard."""

    def keywords(self) -> dict[str, Any]:
        """These options as the functions take them."""
        arms = _named_paths(self.arm, "--arm", "FILE", "deep=deep.yaml")
        keywords = vars(self) | {"gates": _names(self.gates), "arms": arms}
        del keywords["arm"]
        return keywords


def compare(
    dataset: Path,
    /,
    *more: Path,
    out: Path,
    networks: Annotated[Repeatable, Parameter(consume_multiple=True)] = (),
    predictions: Repeatable = (),
    design: Design = Design(),
    inputs: Inputs = Inputs(),
    options: Training = Training(),
) -> int:
    """Train gates, networks or any configs beside a control with several seeds, and say which differences are real.

    --time or --steps is the budget of each run. A study takes no --init, and one device for each job.

    Args:
        dataset: A dataset folder or CSV manifest.
        more: Further datasets. Each is a task with a study of its own, and the verdicts are over all of them.
        out: The study's folder.
        networks: An arm for each of these architectures, such as unet segresnet. That of the shared settings keeps
            their gate, and any other has none.
        predictions: A further arm as NAME=DIR, where DIR holds another tool's masks of the scored cases. Repeat it for
            more. splits_final.json in the study's folder lists the cases that the tool may train on.
    """
    from segattn.reports.tables import other_changes, study_table

    keywords: dict[str, Any] = design.keywords() | options.keywords(inputs) | {"networks": _names(networks)}
    folders = _named_paths(predictions, "--predictions", "DIR", "nnunet=masks")
    comparison = segattn.compare([dataset, *more], out, predictions=folders, cache=options.cache, **keywords)
    if not comparison.finished:
        return _paused()
    # A column for each task would not fit in a terminal.
    print_table(*study_table(comparison, task_columns=False))
    for line in other_changes(comparison):
        print_line(line)
    print(comparison.design, _noise(comparison.seed_noise, "a typical task's Dice" if comparison.tasks else "Dice"))
    print(*(arm.verdict for arm in comparison.arms.values() if arm.difference), sep="\n")
    print_line(f"Report: {out / 'report.html'}")
    return 0


def select_frequencies(
    dataset: Path,
    /,
    *,
    out: Path,
    candidates: str | None = None,
    design: Design = Design(),
    inputs: Inputs = Inputs(),
    options: Training = Training(),
) -> int:
    """Choose the frequencies of the gate fca on training cases, and write a config for train.

    --time or --steps is the budget of each run. With --test, the chosen set is afterwards compared on those cases with
    the control, and with any --gates and --arm. It takes no --init, and one device for each job.

    Args:
        dataset: A dataset folder or CSV manifest.
        out: The folder for the runs, the config and the report.
        candidates: A name such as low8, or a list such as [[0,0],[0,1]]. By default all 49 in 2D, and 32 in 3D.
    """
    from segattn.config.files import parse_overrides
    from segattn.studies.folder import COMPARISON, CONFIG

    keywords = design.keywords() | options.keywords(inputs) | parse_overrides([f"candidates={candidates or ''}"])
    if len(design.test) > 1:
        raise InputError("--test is given more than once.", "Give one set of test cases.")
    keywords["test"] = design.test[0] if design.test else None
    selection = segattn.select_frequencies(dataset, out, cache=options.cache, **keywords)
    if not selection.finished:
        return _paused()
    print_table(["Frequencies", "Dice"], ([f"The best {size}", f"{dice:.4f}"] for size, dice in selection.sets.items()))
    print("Chosen:", *selection.frequencies)
    print(selection.verdict, _noise(selection.seed_noise))
    print_line(f"Train with --config {out / CONFIG}. Report: {out / 'report.html'}")
    if design.test:
        print_line(f"On the test cases: {out / COMPARISON / 'report.html'}")
    return 0


def _names(lists: Repeatable) -> list[str]:
    return [name for listed in lists for name in listed.strip("[] ").split(",")]


def _named_paths(assignments: Repeatable, option: str, kind: str, example: str) -> dict[str, str]:
    paths = {}
    for given in assignments:
        name, _, path = map(str.strip, given.partition("="))
        if not path or name in paths:
            remedy = f"Give each a name of its own, as in {option} {example}."
            raise InputError(f"{option} {given!r} is not a new NAME={kind}.", remedy)
        paths[name] = str(Path(path).expanduser())
    return paths


def _noise(deviation: float | None, score: str = "Dice") -> str:
    return "" if deviation is None else f"Seeds alone move {score} by {deviation:.4f} (one standard deviation)."


def _paused() -> int:
    print("Paused. Run the same command again, without --overwrite, to go on.")
    return PAUSED
