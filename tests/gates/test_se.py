import torch
from torch.testing import assert_close

from tests.gates.support import (
    features,
    fresh,
    maps_of,
    randomised,
    shuffle_positions,
    spatial_mean,
    zeroed,
)


def test_follows_the_formula(dims):
    gate, x = randomised("se", dims), features(dims)
    gain = gate.mlp[2](gate.mlp[0](spatial_mean(x)).relu()).sigmoid()
    assert_close(maps_of(gate, x)["channel"].flatten(1), gain)


def test_ignores_the_order_and_the_repetition_of_positions(dims):
    gate, x = randomised("se", dims), features(dims)
    assert_close(maps_of(gate, shuffle_positions(x)), maps_of(gate, x))
    assert_close(maps_of(gate, torch.cat([x, x], -1)), maps_of(gate, x))


def test_zero_logits_halve(dims):
    x = features(dims)
    assert_close(zeroed("se", dims)(x), x / 2)


def test_a_repeated_image_is_gated_as_in_2d():
    flat, solid, image = randomised("se", 2), fresh("se", 3), features(2)
    solid.load_state_dict(flat.state_dict())
    assert_close(solid(torch.stack([image] * 3, 2))[:, :, 1], flat(image))
