import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from tests.gates.support import (
    CHANNELS,
    features,
    fresh,
    maps_of,
    randomised,
    spatial_mean,
    zeroed,
)


@pytest.mark.parametrize(("combine", "join"), [("sum", torch.add), ("product", torch.mul)])
def test_follows_the_formula(dims, combine, join):
    gate, x = randomised("bam", dims, combine=combine), features(dims)
    convolve = F.conv2d if dims == 2 else F.conv3d
    reduce, norm, _, *dilated, last = gate.spatial
    hidden = norm(reduce(x)).relu()
    for block in dilated:
        hidden = block.norm(convolve(hidden, block.conv.weight, block.conv.bias, padding=4, dilation=4)).relu()
    channel = gate.mlp(spatial_mean(x)).reshape(2, CHANNELS, *[1] * dims)
    assert_close(gate(x), x * (1 + join(channel, last(hidden)).sigmoid()))


def test_amplifies_by_one_to_two(dims):
    x = features(dims)
    gain = randomised("bam", dims)(x) / x
    assert 1 <= gain.min() < gain.max() <= 2


def test_zero_logits_amplify_by_a_half(dims):
    x = features(dims)
    assert_close(zeroed("bam", dims)(x), 1.5 * x)


def test_summed_logits_differ_between_channels_by_a_constant(dims):
    logits = maps_of(randomised("bam", dims).double(), features(dims).double())["full"].logit().flatten(2)
    assert logits[:, 0].std(1).min() > 0.01
    assert (logits[:, 0] - logits[:, 1]).std(1).max() < 1e-9


def test_dilation_can_be_set_for_each_axis():
    assert fresh("bam", 3, dilation=[1, 2, 3]).spatial[3].conv.dilation == (1, 2, 3)
