import pytest
import torch
from torch.testing import assert_close

from tests.gates.support import (
    CHANNELS,
    features,
    maps_of,
    randomised,
    shuffle_positions,
    spatial_mean,
    zeroed,
)


def test_follows_the_formula(dims):
    gate, x = randomised("scse", dims, combine="sum"), features(dims)
    channel = gate.mlp(spatial_mean(x)).sigmoid().reshape(2, CHANNELS, *[1] * dims)
    assert_close(gate(x), x * channel + x * gate.conv(x).sigmoid())


def test_permuting_positions_permutes_the_output(dims):
    gate, x = randomised("scse", dims), features(dims)
    assert_close(gate(shuffle_positions(x)), shuffle_positions(gate(x)))


@pytest.mark.parametrize(("sign", "pick"), [(1, torch.maximum), (-1, torch.minimum)])
def test_the_maximum_is_over_the_products(dims, sign, pick):
    gate, x = randomised("scse", dims), sign * features(dims).abs()
    assert_close(gate(x), x * pick(*maps_of(gate, x).values()))


@pytest.mark.parametrize(("combine", "gain"), [("max", 0.5), ("sum", 1)])
def test_zero_logits(dims, combine, gain):
    x = features(dims)
    assert_close(zeroed("scse", dims, combine=combine)(x), gain * x)
