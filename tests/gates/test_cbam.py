import torch
from torch.testing import assert_close

from tests.gates.support import (
    CHANNELS,
    features,
    fresh,
    maps_of,
    randomised,
    shuffle_positions,
    spatial_mean,
    zeroed,
)


def test_follows_the_formula(dims):
    gate, x = randomised("cbam", dims), features(dims)
    maps = maps_of(gate, x)
    channel = (gate.mlp(spatial_mean(x)) + gate.mlp(x.flatten(2).amax(2))).sigmoid()
    assert_close(maps["channel"].flatten(1), channel)
    weighed = x * maps["channel"]
    planes = torch.stack([weighed.amax(1), weighed.mean(1)], 1)
    assert_close(maps["spatial"], gate.norm(gate.conv(planes)).sigmoid())


def test_the_channel_map_ignores_the_order_of_positions(dims):
    gate, x = randomised("cbam", dims), features(dims)
    assert_close(maps_of(gate, shuffle_positions(x))["channel"], maps_of(gate, x)["channel"])


def test_the_spatial_map_ignores_the_order_of_channels(dims):
    gate, x = randomised("cbam", dims), features(dims)
    for parameter in gate.mlp.parameters():
        torch.nn.init.zeros_(parameter)
    assert_close(maps_of(gate, x[:, torch.randperm(CHANNELS)])["spatial"], maps_of(gate, x)["spatial"])


def test_the_spatial_map_sees_the_weighed_channels(dims):
    gate, x = randomised("cbam", dims), features(dims)
    before = maps_of(gate, x)["spatial"]
    torch.nn.init.normal_(gate.mlp[2].bias)
    assert not torch.allclose(maps_of(gate, x)["spatial"], before, atol=0.01)


def test_zero_logits_quarter(dims):
    x = features(dims)
    assert_close(zeroed("cbam", dims)(x), x / 4)


def test_the_spatial_map_starts_at_one_half(dims):
    assert (maps_of(fresh("cbam", dims), features(dims))["spatial"] == 0.5).all()


def test_kernel_and_momentum_can_be_set():
    gate = fresh("cbam", 3, kernel=(1, 3, 3), kernel_size=[3, 5, 7], momentum=0.01)
    assert (gate.conv.kernel_size, gate.norm.momentum) == ((3, 5, 7), 0.01)
