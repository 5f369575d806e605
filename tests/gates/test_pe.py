import torch
from torch.testing import assert_close

from tests.gates.support import (
    CHANNELS,
    SIZES,
    features,
    fresh,
    maps_of,
    randomised,
)


def test_follows_the_formula(dims):
    gate, x = randomised("pe", dims), features(dims)
    axes = range(2, x.ndim)
    projected = sum(x.mean([other for other in axes if other != axis], keepdim=True) for axis in axes)
    hidden = gate.reduce(projected.movedim(1, -1)).movedim(-1, 1).relu()
    assert_close(gate(x), x * gate.expand(hidden).sigmoid())


def test_permuting_slices_permutes_the_output(dims):
    gate, x = randomised("pe", dims), features(dims)
    for axis in range(2, x.ndim):
        order = torch.randperm(x.shape[axis])
        assert_close(gate(x.index_select(axis, order)), gate(x).index_select(axis, order))


def test_a_constant_is_gated_as_se_gates_its_multiple(dims):
    gate, se = randomised("pe", dims), fresh("se", dims, reduction=2)
    for ours, theirs in zip(gate.parameters(), se.parameters(), strict=True):
        theirs.data = ours.data.reshape(theirs.shape)
    x = torch.randn(2, CHANNELS, *[1] * dims).expand(-1, -1, *SIZES[dims])
    assert_close(maps_of(gate, x)["full"], maps_of(se, dims * x)["channel"].expand_as(x))


def test_equal_profiles_get_equal_maps(dims):
    gate, x = randomised("pe", dims), features(dims)
    other = x.clone()
    other[..., :2, :2] += torch.tensor([[3.0, -3.0], [-3.0, 3.0]])
    assert_close(maps_of(gate, other), maps_of(gate, x))
