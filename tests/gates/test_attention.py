import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from segattn import InputError, create_gate
from tests.gates.support import (
    CHANNELS,
    context_for,
    features,
    fresh,
    maps_of,
    randomised,
)


def test_follows_the_formula(dims):
    gate, x = randomised("attention", dims), features(dims)
    context = context_for(x)
    convolve, mode = (F.conv2d, "bilinear") if dims == 2 else (F.conv3d, "trilinear")
    t = convolve(x, gate.theta.weight, stride=2)
    p = F.interpolate(convolve(context, gate.phi.weight, gate.phi.bias), t.shape[2:], mode=mode)
    coarse = convolve((t + p).relu(), gate.psi.weight, gate.psi.bias).sigmoid()
    assert_close(gate(x, context), x * F.interpolate(coarse, x.shape[2:], mode=mode))


def test_an_open_gate_starts_at_the_same_gain_everywhere(dims):
    x = features(dims)
    assert_close(fresh("attention", dims, init="open", heads=2)(x, context_for(x)), 0.952574 * x)


def test_only_phi_reads_the_context(dims):
    gate, x = randomised("attention", dims), features(dims)
    first, second = context_for(x), context_for(x)
    assert not torch.allclose(gate(x, first), gate(x, second))
    torch.nn.init.zeros_(gate.phi.weight)
    assert_close(gate(x, first), gate(x, second))


def test_heads_are_independent_and_averaged(dims):
    gate, x = randomised("attention", dims, heads=2), features(dims)
    context = context_for(x)
    before = maps_of(gate, x, context)["spatial"]
    assert_close(gate(x, context), x * before.mean(1, keepdim=True))
    torch.nn.init.normal_(gate.theta.weight[CHANNELS // 2 :])
    after = maps_of(gate, x, context)["spatial"]
    assert_close(after[:, 0], before[:, 0])
    assert not torch.allclose(after[:, 1], before[:, 1])


def test_each_head_has_its_own_transform_before_the_merge(dims):
    gate, x = randomised("attention", dims, heads=2, output_transform=True, merge=True), features(dims)
    context = context_for(x)
    first, second = maps_of(gate, x, context)["spatial"].split(1, 1)
    heads = torch.cat([gate.transforms[0](x * first), gate.transforms[1](x * second)], 1)
    assert_close(gate(x, context), gate.merge[1](gate.merge[0](heads)).relu())


def test_the_output_transform_cancels_the_level_of_alpha(dims):
    gate, x = fresh("attention", dims, output_transform=True), features(dims)
    low, high = (
        gate.modulate(x, context_for(x), lambda *map_, level=level: torch.full_like(map_[2], level))
        for level in (0.5, 0.95)
    )
    assert_close(low, high, atol=1e-3, rtol=1e-3)


def test_he_initialisation():
    gate = fresh("attention", 3, 64, output_transform=True, init="he")
    assert gate.theta.weight.std().item() == pytest.approx((2 / (8 * 64)) ** 0.5, rel=0.05)
    scales = gate.transforms[0][1].weight
    assert scales.mean().item() == pytest.approx(1, abs=0.01)
    assert scales.std().item() == pytest.approx(0.02, rel=0.3)


@pytest.mark.parametrize(("stride", "grid"), [((1, 2, 2), (6, 3, 3)), ((3, 3, 2), (2, 2, 3))])
def test_theta_tiles_the_skip_by_the_stride(stride, grid):
    gate, x = randomised("attention", 3, stride=stride), features(3, size=(6, 6, 6))
    assert_close(gate.theta(x), F.conv3d(x, gate.theta.weight, stride=stride))
    assert gate.theta(x).shape[2:] == grid


def test_is_refused_without_context():
    with pytest.raises(InputError, match="Put it on a skip"):
        create_gate("attention", spatial_dims=2, channels=8)
    with pytest.raises(InputError, match="no context"):
        fresh("attention", 2)(features(2))
