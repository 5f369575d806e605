"""A race: where the rules have chosen the cheaper of two plans, a long run tries both briefly and takes the better.

Only plans that ask more of the budget are raced. A short heat favours a cheap plan, so a win of one would say nothing
about the whole run.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from segattn.config.files import load_settings
from segattn.errors import InputError, TrainingError, without_warnings
from segattn.evaluation.summary import case_dice
from segattn.planning.spacing import typical_spacing
from segattn.runs.description import RunDescription, prepare
from segattn.runs.job import Run
from segattn.runtime.progress import Progress

# A heat takes a twentieth of the budget, within these limits. A budget that affords less has no race.
_HEAT_SHARE = 0.05
_HEAT_SECONDS, _HEAT_STEPS = (90, 300), (250, 500)
# A heat holds out a quarter of its cases, which are some of the run's training cases.
_HEAT_CASES, _HELD_OUT = (12, 48), 0.25
_FINER = 1.4
# A rival must win by more than the noise between seeds.
_CLEAR_WIN = 0.01


def race(run: RunDescription, train: Callable[[RunDescription], Run], progress: Progress) -> RunDescription:
    """The run with the plan that wins, and with the scores in its reasons. `train` trains one heat."""
    budget, cases = _heat_budget(run), run.split.folds[0].training
    if not budget or run.request.init or run.request.has_folds or len(cases) < _HEAT_CASES[0]:
        return run
    sample = run.dataset.only(np.random.default_rng(0).permutation(cases)[: _HEAT_CASES[1]].tolist())

    def dice_by_case(entrant: RunDescription) -> dict[str, float]:
        request = load_settings(entrant.resolved.model_dump() | {"fold": None}, validation_fraction=_HELD_OUT, **budget)
        scores = train(prepare(sample, request)).validation
        return case_dice(scores) if scores else {}

    ours: dict[str, float] = {}
    for field, name, changes in _rivals(run):
        progress.say(f"Racing the plan against {name}.")
        try:
            with without_warnings():
                request = load_settings(None, run.request.given() | changes)
                rival = replace(prepare(run.dataset, request, split=run.split), request=run.request)
                ours = ours or dice_by_case(run)
                theirs = dice_by_case(rival)
        except (InputError, TrainingError) as error:
            progress.say(f"The plan stays, since the race could not be run. {error}")
            continue
        if scored := sorted(ours.keys() & theirs.keys()):
            dice, rival_dice = np.mean([(ours[case], theirs[case]) for case in scored], axis=0)
            result = f"in a race on {len(scored)} cases, {name} scored Dice {rival_dice:.3f} against {dice:.3f}"
            if rival_dice > dice + _CLEAR_WIN:
                return _with_reasons(rival, {"dim": run.plan.reasons["dim"]} | {field: result})
            run = _with_reasons(run, {field: f"{run.plan.reasons[field]}; {result}"})
    return run


def _heat_budget(run: RunDescription) -> dict[str, Any] | None:
    steps = run.resolved.steps
    least, most = _HEAT_STEPS if steps else _HEAT_SECONDS
    share = min(round(_HEAT_SHARE * (steps or run.seconds)), most)
    if share < least:
        return None
    return {"steps": share} if steps else {"time": f"{share}s"}


def _rivals(run: RunDescription) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each rival's field of the plan, its name, and its settings. What the user has set is not raced."""
    request, plan, fingerprint = run.request, run.plan, run.dataset.fingerprint
    given = request.plan
    set_for_2d = request.dim or given.slice_axis is not None or given.patch_voxels or given.kernels or given.strides
    if plan.dim == 2 and not (set_for_2d or fingerprint.single_slices):
        yield "dim", "a 3D network", {"dim": 3}
    finer = np.maximum(np.divide(plan.spacing_mm, _FINER), typical_spacing(fingerprint))
    if not given.spacing_mm and not np.allclose(finer, plan.spacing_mm, rtol=0.01):
        yield "spacing_mm", "a finer grid", {"dim": plan.dim, "plan.spacing_mm": [float(f"{mm:.6g}") for mm in finer]}


def _with_reasons(run: RunDescription, reasons: dict[str, str]) -> RunDescription:
    return replace(run, plan=run.plan.model_copy(update={"reasons": run.plan.reasons | reasons}))
