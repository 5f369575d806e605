"""What budgets from minutes on a slow CPU to days on a large GPU make of typical datasets."""

import math
from itertools import pairwise

import numpy as np
import pytest

from segattn.config import Settings
from segattn.config.files import load_settings
from segattn.planning.capacity import Capacity
from segattn.planning.fingerprint import Fingerprint, Measurement, Structure
from segattn.planning.planner import make_plan
from segattn.planning.recipe import choose_recipe
from segattn.volumes.labels import LabelMap

GIB, MINUTE, DAY = 2**30, 60, 86_400
# The voxels a second that the trial network trains on, and the memory that is left to a step.
DEVICES = {"slow CPU": (1.5e5, math.inf), "8 GiB GPU": (2e7, 5.8 * GIB), "80 GiB GPU": (1.5e8, 67 * GIB)}
# Shape, spacing, the thickness of each structure in millimetres, and the number of cases. A structure is three times
# as long as it is thick.
DATASETS = {
    "thick slices": ((320, 320, 20), (0.6, 0.6, 3.6), [12, 25], 32),
    "whole-body CT": ((512, 512, 600), (0.8, 0.8, 1.5), np.linspace(8, 80, 24), 60),
    "tiny lesions": ((182, 218, 182), (1, 1, 1), [3], 100),
    "large pictures": ((3500, 2300, 1), (1, 1, 1), [14], 45),
}


def planned(dataset, device, seconds, settings=None):
    shape, spacing, chords, count = DATASETS[dataset]
    intensities = np.arange(99.0)[None]
    structures = {
        value: Structure(1000, np.zeros(3), np.full(3, 3 * chord / 12**0.5), np.full(3, float(chord)), intensities)
        for value, chord in enumerate(chords, start=1)
    }
    case = Measurement(shape, np.array(spacing, float), np.array([[0.0, 900]]), structures)
    fingerprint = Fingerprint((), LabelMap.of_values(structures), [case] * count)
    speed, memory = DEVICES[device]
    capacity, settings = Capacity(speed * seconds, memory), settings or Settings()
    return choose_recipe(fingerprint, settings, make_plan(fingerprint, settings, capacity), capacity)


def step_voxels(plan):
    return plan.batch_size * math.prod(plan.patch_voxels)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dataset", DATASETS)
def test_more_time_never_gives_a_smaller_plan(dataset, device):
    sizes = []
    for seconds in np.geomspace(MINUTE, 7 * DAY, 20):
        _, plan = planned(dataset, device, seconds)
        network = [len(plan.widths), plan.widths[0], plan.widths[-1]]
        sizes.append([math.prod(plan.patch_voxels), step_voxels(plan), *network, *-np.array(plan.spacing_mm)])
    for shorter, longer in pairwise(np.array(sizes)):
        assert (longer >= shorter).all(), (shorter, longer)
    assert sizes[0] != sizes[-1]


@pytest.mark.parametrize("dataset", DATASETS)
def test_minutes_on_a_slow_cpu_buy_hundreds_of_steps_and_keep_the_thinnest_structure(dataset):
    settings, plan = planned(dataset, "slow CPU", 5 * MINUTE)
    _, spacing, chords, _ = DATASETS[dataset]
    assert DEVICES["slow CPU"][0] * 5 * MINUTE / step_voxels(plan) > 500
    assert (np.array(plan.spacing_mm) <= np.maximum(spacing, min(chords))).all()
    assert (settings.training.optimizer, plan.widths[0] <= 16) == ("muon", True)


def test_a_short_budget_coarsens_whole_bodies_and_leaves_tiny_lesions_and_thick_slices_their_detail():
    body, lesions, thick = (
        planned(name, "slow CPU", 5 * MINUTE)[1] for name in ("whole-body CT", "tiny lesions", "thick slices")
    )
    assert min(body.spacing_mm) > 3
    assert max(lesions.spacing_mm) <= 1.2
    assert thick.spacing_mm[2] == 3.6


@pytest.mark.parametrize("device", ["8 GiB GPU", "80 GiB GPU"])
@pytest.mark.parametrize("dataset", DATASETS)
def test_two_days_on_a_gpu_arrive_at_the_size_of_nnunet(dataset, device):
    settings, plan = planned(dataset, device, 2 * DAY)
    assert settings.training.augmentation >= 1.5
    assert (plan.widths[0], plan.widths[-1]) == (32, 512 if plan.dim == 2 else 320)
    assert step_voxels(plan) > 1.4e6
    assert DEVICES[device][0] * 2 * DAY / step_voxels(plan) > 250_000
    assert plan.spacing_mm == list(DATASETS[dataset][1])
    if dataset == "thick slices":
        assert (plan.kernels[0], plan.strides[0]) == ([3, 3, 1], [2, 2, 1])


def test_a_small_gpu_gets_the_step_that_nnunet_fits_into_it():
    small, large = (planned("whole-body CT", device, 2 * DAY)[1] for device in ("8 GiB GPU", "80 GiB GPU"))
    assert step_voxels(small) <= 2 * 128**3 <= step_voxels(large)
    assert "memory" in small.reasons["patch_voxels"]


@pytest.mark.parametrize(
    ("dataset", "foreground"), [("tiny lesions", 0.5), ("thick slices", 0.67), ("whole-body CT", 0.9)]
)
def test_each_label_gets_as_many_patches_as_are_placed_at_random(dataset, foreground):
    short, long = (planned(dataset, "80 GiB GPU", seconds)[0].training for seconds in (MINUTE, DAY))
    assert short.foreground_fraction == long.foreground_fraction == foreground


@pytest.mark.parametrize("dataset", DATASETS)
def test_twice_the_time_never_jumps_to_another_recipe(dataset):
    runs = [planned(dataset, "80 GiB GPU", MINUTE * 2**power) for power in range(14)]
    for (shorter, small), (longer, large) in pairwise(runs):
        assert longer.network == shorter.network
        assert 0 <= longer.training.augmentation - shorter.training.augmentation <= 0.21
        assert longer.training.model_dump(exclude={"augmentation"}) == shorter.training.model_dump(
            exclude={"augmentation"}
        )
        assert large.widths[0] <= 1.5 * small.widths[0]


def test_nnunet_s_recipe_is_a_preset():
    settings, _ = planned("tiny lesions", "80 GiB GPU", DAY, load_settings("large_budget", {"network.norm": "batch"}))
    network, recipe = settings.network, settings.training
    assert (network.norm, network.encoder, network.head) == ("batch", "residual", "deep")
    assert (recipe.optimizer, recipe.learning_rate, recipe.weight_decay, recipe.augmentation) == ("sgd", 0.01, 3e-5, 2)
