"""Races between plans. Their heats are cut to two steps."""

from types import SimpleNamespace

import numpy as np
import pytest

import segattn
from segattn import TrainingError
from segattn.config.files import load_settings
from segattn.runs import race
from segattn.runs.description import prepare
from segattn.runtime.progress import Progress
from tests.builders import blob_case, write_dataset
from tests.workflows.runs import record, weights

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")
SMALL = {"plan.widths": [4, 8], "plan.batch_size": 2, "plan.spacing_mm": [1, 1, 8], "device": "cpu"}


@pytest.fixture(scope="module")
def thick_slices(tmp_path_factory):
    """A box that crosses six thick slices, for which the rules choose 2D."""
    cases = [blob_case(seed, (16, 16, 8)) for seed in range(15)]
    return write_dataset(tmp_path_factory.mktemp("data"), cases, np.diag([1, 1, 8, 1]))


@pytest.fixture(scope="module")
def wide_slices(tmp_path_factory):
    """The same with a box that is too wide for a patch, so that the rules coarsen the grid too."""
    cases = [blob_case(seed, (160, 160, 8)) for seed in range(15)]
    return write_dataset(tmp_path_factory.mktemp("data"), cases, np.diag([1, 1, 8, 1]))


@pytest.fixture
def short_heats(monkeypatch):
    monkeypatch.setattr(race, "_HEAT_STEPS", (2, 2))


def raced(dataset, monkeypatch, dice_by_dim, finer_gain=0, **settings):
    """The run before and after a race whose heats score as given, and the heats."""
    run, heats = prepare(dataset, load_settings(None, SMALL | {"steps": 40} | settings)), []

    def train(heat):
        heats.append(heat)
        if dice_by_dim[heat.plan.dim] is None:
            raise TrainingError("The loss is nan.")
        dice = dice_by_dim[heat.plan.dim] + finer_gain * (heat.plan.spacing_mm[0] < run.plan.spacing_mm[0])
        return SimpleNamespace(validation=dict.fromkeys(heat.split.folds[0].validation, dice))

    monkeypatch.setattr(race, "case_dice", dict)
    return run, race.race(run, train, Progress(False)), heats


@pytest.mark.parametrize(("dice_3d", "dim"), [(0.85, 3), (0.805, 2), (0.7, 2)])
def test_a_rival_must_win_clearly_and_the_reason_gives_both_scores(
    thick_slices, short_heats, monkeypatch, dice_3d, dim
):
    before, after, _ = raced(thick_slices, monkeypatch, {2: 0.8, 3: dice_3d})
    assert (before.plan.dim, after.plan.dim, after.resolved.dim) == (2, dim, dim)
    assert f"a 3D network scored Dice {dice_3d:.3f} against 0.800" in after.plan.reasons["dim"]
    assert (after.request, after.split) == (before.request, before.split)


@pytest.mark.parametrize(("gain", "wins"), [(0.05, True), (-0.05, False)])
def test_a_coarsened_plan_races_a_finer_grid(wide_slices, short_heats, monkeypatch, gain, wins):
    before, after, _ = raced(wide_slices, monkeypatch, {2: 0.8}, gain, dim=2, **{"plan.spacing_mm": None})
    assert (after.plan.spacing_mm[0] < before.plan.spacing_mm[0]) == wins
    assert f"a finer grid scored Dice {0.8 + gain:.3f} against 0.800" in after.plan.reasons["spacing_mm"]


def test_two_rivals_need_three_heats_and_the_winner_keeps_the_other_result(wide_slices, short_heats, monkeypatch):
    _, after, heats = raced(wide_slices, monkeypatch, {2: 0.8, 3: 0.5}, 0.05, **{"plan.spacing_mm": None})
    assert [heat.plan.dim for heat in heats] == [2, 3, 2]
    assert "a 3D network scored" in after.plan.reasons["dim"]
    assert after.plan.reasons["spacing_mm"].startswith("in a race")


def test_the_heats_share_their_cases_and_see_none_of_the_runs_validation(thick_slices, short_heats, monkeypatch):
    run, _, (ours, theirs) = raced(thick_slices, monkeypatch, {2: 0.8, 3: 0.8})
    heat = ours.split.folds[0]
    assert heat == theirs.split.folds[0]
    assert {*heat.training, *heat.validation} == set(run.split.folds[0].training)


def test_a_rival_that_fails_does_not_end_the_run(thick_slices, short_heats, monkeypatch):
    before, after, heats = raced(thick_slices, monkeypatch, {2: 0.8, 3: None})
    assert (after.plan, len(heats)) == (before.plan, 2)


@pytest.mark.parametrize(
    "settings", [{"dim": 2}, {"plan.slice_axis": 2}, {"steps": 20}, {"validation_fraction": 0.5}, {"folds": 5}]
)
def test_there_is_no_race_over_what_is_set_or_with_folds_or_few_steps_or_cases(
    thick_slices, short_heats, monkeypatch, settings
):
    before, after, heats = raced(thick_slices, monkeypatch, {2: 0.1, 3: 0.9}, **settings)
    assert (after.plan, heats) == (before.plan, [])


@pytest.mark.slow
def test_a_raced_run_repeats_bit_for_bit_and_its_config_needs_no_race(thick_slices, short_heats, tmp_path, capsys):
    for name in ("first", "second"):
        segattn.train(thick_slices, tmp_path / name, steps=40, overrides=SMALL)
    assert "in a race" in record(tmp_path / "first", "plan.json")["reasons"]["dim"]
    assert "In the second half of the run" in capsys.readouterr().err
    segattn.train(thick_slices, tmp_path / "third", config=tmp_path / "first/config.yaml")
    assert "Racing" not in capsys.readouterr().err
    assert weights(tmp_path / "first") == weights(tmp_path / "second") == weights(tmp_path / "third")
