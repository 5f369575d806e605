import json
import math
from dataclasses import replace

import numpy as np
import pytest
import torch

import segattn
from segattn import Volume
from segattn.data.cache import cached_case
from segattn.inference.tiling import Windows
from segattn.runs.window_trial import WindowTrial, background_is_empty, common_windows, safe_windows
from tests.builders import blob_dataset, random_model
from tests.workflows.runs import train

PLAN = {
    "dim": 2,
    "spacing_mm": [1, 1, 1],
    "patch_voxels": [16, 16],
    "labels": {"a": [1]},
    "normalization": [{"kind": "ct", "low": -2, "high": 9, "mean": 0, "std": 1}],
}
SAFE = Windows(growth=1.5, overlap=0.25)


def cases_of(folder, pairs):
    plan = random_model(**PLAN).plan
    return [
        cached_case(folder, str(index), plan, lambda image=image, mask=mask: (Volume(image, np.eye(4)), mask))
        for index, (image, mask) in enumerate(pairs)
    ]


def shaded_spots(seed, side=120):
    """Spots that are brighter by 1 than their surroundings, on a shading that rises by 6 across the picture."""
    mask = np.zeros((side, side, 1), np.uint8)
    for x, y in np.random.default_rng(seed).integers(0, side // 8, (side // 4, 2)) * 8:
        mask[x + 2 : x + 5, y + 2 : y + 5] = 1
    return mask + np.linspace(0, 6, side)[:, None, None], mask


def model_of(logit):
    model = random_model("none", **PLAN)
    model.network.forward = lambda x: torch.cat([torch.zeros_like(x), 50 * logit(x.float())], 1)
    return model


def against_neighbours(x):
    darkest = -torch.nn.functional.max_pool2d(-x, 5, 1, 2)
    return x - darkest - 0.7


def against_the_window(x):
    """What instance norm or a pooling gate does. It holds only while the shading within a window is small."""
    return x - x.mean((2, 3), keepdim=True) - 0.5


def choose(model, cases, most_work=math.inf, deadline=math.inf):
    return WindowTrial(model._spec, [], cases, most_work).choose(model.network, deadline)


def test_a_network_that_looks_only_nearby_gets_whole_scans(tmp_path):
    windows, reason = choose(model_of(against_neighbours), cases_of(tmp_path, map(shaded_spots, range(5))))
    assert (windows.growth, reason) == (8, "the cheapest that lost no Dice on 5 validation cases")


def test_a_network_that_pools_over_its_window_gets_no_large_ones(tmp_path):
    windows, reason = choose(model_of(against_the_window), cases_of(tmp_path, map(shaded_spots, range(5))))
    assert windows.growth == 1 and "5 validation cases" in reason


def test_windows_grow_no_further_than_the_validation_cases_can_show(tmp_path):
    cases = cases_of(tmp_path, (shaded_spots(seed, side=48) for seed in range(4)))
    assert choose(model_of(against_neighbours), cases)[0].growth == 3


def test_windows_that_lose_a_small_lesion_are_refused_though_dice_hardly_falls(tmp_path):
    mask = np.zeros((120, 120, 1), np.uint8)
    mask[10:70, 10:70] = mask[100, 100] = 1
    image = 2.0 * mask
    image[100, 100] = 1
    model = model_of(lambda x: x - (0.5 if max(x.shape[2:]) <= 24 else 1.5))
    assert choose(model, cases_of(tmp_path, [(image, mask)] * 4))[0].growth == 1.5


@pytest.mark.parametrize(("count", "limits"), [(3, {}), (5, {"most_work": 300_000}), (5, {"deadline": 0})])
def test_too_few_cases_or_too_little_time_give_the_safe_default(count, limits, tmp_path):
    cases = cases_of(tmp_path, map(shaded_spots, range(count)))
    windows, reason = choose(model_of(against_neighbours), cases, **limits)
    assert windows == SAFE and "safe default" in reason


@pytest.mark.parametrize("norm", ["batch", "instance", "group"])
@pytest.mark.parametrize("gate", segattn.list_gates())
def test_without_a_trial_windows_grow_just_where_far_voxels_have_no_say(gate, norm):
    network = random_model(gate, {"norm": norm}, dim=2, widths=[16, 16]).network
    x = torch.randn(1, 1, 8, 200)
    with torch.no_grad():
        near, far = (network(each)[..., :8] for each in (x, x + 5 * (torch.arange(200) > 150)))
    assert (safe_windows(network).growth > 1) == torch.allclose(near, far, atol=1e-6)


def spot_in_air(labelled_air=False):
    image, mask = np.full((60, 60, 1), -2.0), np.zeros((60, 60, 1), np.uint8)
    image[20:30, 20:30], mask[22:25, 22:25], mask[55, 55] = 1, 1, labelled_air
    return image, mask


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ([spot_in_air()] * 4, True),
        ([spot_in_air()] * 3, False),
        ([spot_in_air()] * 9 + [spot_in_air(labelled_air=True)], False),
        ([shaded_spots(0)] * 4, False),
    ],
)
def test_background_is_skipped_only_if_enough_cases_show_that_it_holds_no_label(pairs, expected, tmp_path):
    assert background_is_empty(cases_of(tmp_path, pairs), random_model(**PLAN).plan) == expected


def test_background_is_not_skipped_for_a_label_that_no_such_case_draws(tmp_path):
    cases, plan = cases_of(tmp_path, [spot_in_air()] * 5), random_model(**PLAN).plan
    undrawn = [replace(case, drawn=(False,)) for case in cases]
    assert not background_is_empty(undrawn, plan) and background_is_empty([cases[0], *undrawn], plan)


def test_a_label_that_was_not_drawn_has_no_say_in_the_windows(tmp_path):
    cases = [replace(case, drawn=(False,)) for case in cases_of(tmp_path, map(shaded_spots, range(5)))]
    assert choose(model_of(against_the_window), cases)[0].growth == 8


def test_background_is_not_skipped_if_that_loses_dice(tmp_path):
    image, mask = spot_in_air()
    image[22:25, 22:25] = 3
    # The box around the body is 18 pixels wide, and gets one window of that size.
    model = model_of(lambda x: x - (2 if x.shape[2:] == (16, 16) else 4))
    cases = cases_of(tmp_path, [(image, mask)] * 4)
    assert background_is_empty(cases, model.plan) and not choose(model, cases)[0].skip_background


def test_an_ensemble_is_as_bold_as_most_of_its_folds():
    bold = Windows(growth=8, overlap=0.25, skip_background=True)
    assert common_windows([bold, Windows(), SAFE]) == SAFE
    assert common_windows([bold, Windows()]) == Windows()
    assert common_windows([bold, bold]) == bold


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::segattn.InputWarning")
@pytest.mark.parametrize("options", [{}, {"folds": 2}])
def test_a_run_records_its_windows_and_two_numbers_for_each_convolution(options, tmp_path):
    train(blob_dataset(tmp_path / "data"), tmp_path / "run", **options)
    stored = json.loads((tmp_path / "run/model/model.json").read_text())
    assert Windows(**stored["windows"]) == SAFE
    convolutions = {name for name, _ in segattn.load_model(tmp_path / "run").network.named_modules()}
    assert stored["input_ranges"] and stored["input_ranges"].keys() <= convolutions
    assert all(least <= 0 <= greatest for least, greatest in stored["input_ranges"].values())
