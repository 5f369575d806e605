"""How batches reach a GPU, on the stand-in and on a real one if there is one."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from segattn import Volume
from segattn.config.files import load_settings
from segattn.data.cache import cached_case
from segattn.data.splits import Fold
from segattn.runs.device_planning import fed_speed
from segattn.training.data_module import PatchData
from segattn.training.speed import Speed
from tests.builders import blob_case, make_plan

CUDA = torch.device("cuda", 0)
PLANS = {
    "classes": {},
    "slices": {"dim": 2, "slice_axis": 1},
    "regions": {"labels": {"whole": [1, 2], "core": [2], "ignore": [3]}},
    "overlapping": {"labels": {"a": [1, 3], "b": [2, 3]}, "overlapping": True},
}


def batches(folder, device, fields, not_drawn=None):
    """Make the loader now, and return the function that fetches its first batches."""
    plan = make_plan(spacing_mm=[1, 1, 1], mirror_axes=[0, 2], batch_size=8, **fields)
    pairs = {str(seed): blob_case(seed, values=(1, 2, 3)) for seed in range(3)}
    entries = {
        name: cached_case(folder, name, plan, lambda i=image, m=mask: (Volume(i, np.eye(4)), m), not_drawn)
        for name, (image, mask) in pairs.items()
    }
    data = PatchData(load_settings(None, {"training.augmentation": 2}), plan, entries, Fold(list(entries), []), 0)
    data.trainer = SimpleNamespace(strategy=SimpleNamespace(root_device=device))
    loader = iter(data.train_dataloader())
    return lambda: [data.transfer_batch_to_device(next(loader), device, 0) for _ in range(4)]


def without_room(monkeypatch):
    monkeypatch.setattr("segattn.training.data_module.usable_memory", lambda _: 1000)


@pytest.mark.parametrize("fit", [True, False])
@pytest.mark.parametrize("plan", PLANS)
def test_a_seed_gives_the_samples_of_the_cpu(cuda, monkeypatch, tmp_path, plan, fit):
    if not fit:
        without_room(monkeypatch)
    expected, actual = (batches(tmp_path, device, PLANS[plan], ())() for device in (torch.device("cpu"), CUDA))
    for on_host, on_device in zip(expected, actual, strict=True):
        assert on_device.keys() == on_host.keys() and all(tensor.is_cuda for tensor in on_device.values())
        torch.testing.assert_close(on_device["image"].cpu(), on_host["image"], atol=1e-3, rtol=0)
        assert (on_device["label"].cpu() == on_host["label"]).float().mean() > 0.999


@pytest.mark.parametrize("plan", PLANS)
def test_no_batch_waits_for_the_device_and_cases_that_fit_are_not_sent_again(stand_in, monkeypatch, tmp_path, plan):
    resident = batches(tmp_path, CUDA, PLANS[plan])
    without_room(monkeypatch)
    sent, transfers = batches(tmp_path, CUDA, PLANS[plan]), []
    for fetch in (sent, sent, resident, resident):
        stand_in.syncs.clear()
        stand_in.transfers.clear()
        fetch()
        assert not stand_in.syncs
        transfers.append(stand_in.transfers.total())
    # The second four batches of each are the same, but for their images and codes.
    assert transfers[1] - transfers[3] == 2 * 4


def test_cases_that_turn_out_not_to_fit_are_sent_with_their_batches(stand_in, tmp_path):
    stand_in.capacity = 20_000
    fetch = batches(tmp_path, CUDA, {})
    assert stand_in.used == 0
    stand_in.capacity = 1 << 30
    assert fetch()[0]["image"].is_cuda


@pytest.mark.parametrize(
    ("cases", "workers", "is_held_back"), [(10, None, False), (10, 1, True), (1000, 1, True), (1000, 12, False)]
)
def test_the_plan_counts_the_loader_unless_the_cases_fit(stand_in, monkeypatch, cases, workers, is_held_back):
    monkeypatch.setattr("segattn.runs.device_planning.measure_speed", lambda _, __, training: Speed(1e8, training))
    fingerprint = SimpleNamespace(shapes=np.full((cases, 3), 200), intensity_ranges=np.zeros((cases, 4, 2)))
    speed = fed_speed(CUDA, 3, fingerprint, load_settings(None, {"training.workers": workers}))
    assert (speed.voxels_per_second < 1e8) == is_held_back
