import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from tests.gates.support import (
    SIZES,
    features,
    maps_of,
    randomised,
    zeroed,
)


@pytest.mark.parametrize("training", [False, True])
def test_follows_the_formula_with_one_norm_over_all_axes(dims, training):
    gate, x = randomised("coord", dims).train(training), features(dims)
    profiles = [x.movedim(axis, 2).flatten(3).mean(3) for axis in range(2, x.ndim)]
    hidden = gate.norm(F.conv1d(torch.cat(profiles, 2), gate.reduce.weight[..., None], gate.reduce.bias))
    parts = (hidden * (hidden + 3).clamp(0, 6) / 6).split(SIZES[dims], 2)
    for found, part, expand in zip(maps_of(gate, x).values(), parts, gate.expand, strict=True):
        assert_close(found.flatten(2), F.conv1d(part, expand.weight[..., None], expand.bias).sigmoid())


def test_each_channels_gain_has_rank_one(dims):
    gate, x = randomised("coord", dims).double(), features(dims).double()
    gain = gate(x) / x
    for axis in range(2, x.ndim):
        assert (torch.linalg.matrix_rank(gain.movedim(axis, 2).flatten(3), rtol=1e-10) == 1).all()


def test_permuting_slices_permutes_the_output(dims):
    gate, x = randomised("coord", dims), features(dims)
    for axis in range(2, x.ndim):
        order = torch.randperm(x.shape[axis])
        assert_close(gate(x.index_select(axis, order)), gate(x).index_select(axis, order))


def test_zero_logits_halve_once_for_each_axis(dims):
    x = features(dims)
    assert_close(zeroed("coord", dims)(x), x / 2**dims)
