import numpy as np
import pytest
import torch

from segattn.config.plan import Window, ZScore
from segattn.data.preprocess import resample_on_host
from segattn.inference import device_resampling
from segattn.inference.device_resampling import resample_on_device
from tests.builders import random_model, smooth_scan

CT = Window(kind="ct", low=-100, high=150, mean=0, std=1)


def assert_as_on_host(channel, scheme, shape):
    expected, actual = np.full((2, *shape), np.nan, np.float32)
    resample_on_host(channel, scheme, expected)
    resample_on_device(channel, scheme, actual, torch.device("cuda"))
    np.testing.assert_allclose(actual, expected, atol=1e-3, equal_nan=False)


@pytest.fixture
def channel():
    values = np.random.default_rng(0).normal(0, 100, (13, 17, 11))
    values[3, 4, :3] = np.nan, np.inf, -np.inf
    return values


@pytest.mark.parametrize("scheme", [CT, ZScore()])
@pytest.mark.parametrize("shape", [(13, 17, 11), (5, 30, 4), (20, 6, 25), (1, 1, 1)])
@pytest.mark.parametrize("large_slice", [100, 1000])
def test_slab_by_slab_it_gives_what_the_host_gives(cuda, monkeypatch, channel, scheme, shape, large_slice):
    monkeypatch.setattr(device_resampling, "_SLAB_VOXELS", 700)
    monkeypatch.setattr(device_resampling, "LARGE_SLICE", large_slice)
    assert_as_on_host(channel, scheme, shape)


@pytest.mark.parametrize("stored_as", ["uint16", ">i2", "float32"])
def test_it_takes_a_flipped_view_of_any_type_and_leaves_it_unchanged(cuda, stored_as):
    channel = np.arange(240).reshape(4, 6, 10).astype(stored_as)
    assert_as_on_host(channel[::-1].transpose(2, 0, 1), CT, (7, 7, 7))
    assert channel.ravel().tolist() == list(range(240))


def test_the_host_takes_over_from_a_full_device(stand_in, channel):
    stand_in.capacity = 100
    assert_as_on_host(channel, CT, (5, 30, 4))


def test_prediction_waits_for_the_device_once_a_slice_and_not_for_each_window(stand_in):
    model, counts = random_model(), []
    model.network.cuda()
    for shape in ((10, 10, 9), (40, 40, 9), (10, 10, 19)):
        stand_in.syncs.clear()
        model.predict(smooth_scan(shape))
        counts.append(len(stand_in.syncs))
    assert counts == [counts[0], counts[0], counts[0] + 10]
