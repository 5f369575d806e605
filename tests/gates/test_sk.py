import torch
import torch.nn.functional as F
from torch.testing import assert_close

from tests.gates.support import (
    CHANNELS,
    count_parameters,
    features,
    fresh,
    maps_of,
    randomised,
    spatial_mean,
)


def branch_outputs(gate, x):
    """From PyTorch's own convolution, with the dilations and groups that the paper prescribes."""
    convolve = F.conv2d if x.ndim == 4 else F.conv3d
    return torch.stack(
        [
            branch.norm(convolve(x, branch.conv.weight, padding=m, dilation=m, groups=CHANNELS)).relu()
            for m, branch in enumerate(gate.branches, 1)
        ],
        1,
    )


def test_the_output_is_a_convex_mixture_of_the_branches(dims):
    gate, x = randomised("sk", dims, branches=3), features(dims)
    shares, outputs = maps_of(gate, x)["branch"], branch_outputs(gate, x)
    assert_close(shares.sum(1), torch.ones_like(shares[:, 0]))
    assert_close(gate(x), (shares * outputs).sum(1))


def test_two_branches_are_chosen_by_a_sigmoid(dims):
    gate, x = randomised("sk", dims), features(dims)
    z = gate.mlp[1](gate.mlp[0](spatial_mean(branch_outputs(gate, x).sum(1)))).relu()
    first, second = gate.mlp[3].weight.chunk(2)
    assert_close(maps_of(gate, x)["branch"][:, 0].flatten(1), F.linear(z, first - second).sigmoid())


def test_equal_selectors_give_the_mean(dims):
    gate, x = randomised("sk", dims), features(dims)
    gate.mlp[3].weight.data[CHANNELS:] = gate.mlp[3].weight.data[:CHANNELS]
    assert_close(gate(x), branch_outputs(gate, x).mean(1))


def test_the_control_is_the_mean_and_has_no_selector(dims):
    gate, x = randomised("sk", dims, select=False, branches=3), features(dims)
    assert_close(gate(x), branch_outputs(gate, x).mean(1))
    assert count_parameters(gate) == 3 * (3**dims + 2) * CHANNELS


def test_starts_without_a_preference(dims):
    assert (maps_of(fresh("sk", dims), features(dims))["branch"] - 0.5).abs().max() < 0.06
