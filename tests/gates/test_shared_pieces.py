"""The fast forms of pooling, broadcasting and convolution equal PyTorch's plain ones, gradients included."""

import pytest
import torch
from torch.testing import assert_close

from segattn import InputError, layers
from segattn.gates._broadcast import scale
from segattn.gates._convolution import convolve_sparse, convolve_to_map
from segattn.gates._pooling import axis_profiles, channel_means
from tests.gates.support import channels_last, count_parameters, features, fresh


def assert_same_function(fast, plain, inputs, **tolerance):
    assert_close(fast, plain, **tolerance)
    gradient = torch.randn_like(plain)
    assert_close(*(torch.autograd.grad(y, inputs, gradient) for y in (fast, plain)), **tolerance)


@pytest.mark.parametrize("depth", [1, 5, 16, 35])
@pytest.mark.parametrize("kernel", [(7, 7, 7), (1, 3, 5), (5, 1, 3)])
def test_convolving_slabs(depth, kernel):
    layer = layers.conv(3, 2, 1, kernel, bias=False).double()
    x = features(3, 2, size=(depth, 4, 5)).double().requires_grad_()
    assert_same_function(convolve_to_map(layer, x), layer(x), [x, layer.weight])


@pytest.mark.parametrize(("channels", "groups"), [(8, 1), (8, 8), (24, 8), (32, 32), (64, 32)])
@pytest.mark.parametrize(("depth", "dilation"), [(4, 1), (8, 4), (3, 4), (7, (2, 3, 1))])
def test_convolving_with_groups_and_dilation(channels, groups, depth, dilation):
    layer = layers.conv(3, channels, channels, 3, dilation=dilation, groups=groups).double()
    x = features(3, channels, size=(depth, 6, 5)).double().requires_grad_()
    assert_same_function(convolve_sparse(layer, x), layer(x), [x, *layer.parameters()])


@pytest.mark.parametrize("width", [3, 8])
@pytest.mark.parametrize("shared", [(2, 3, 4), (1,), (2, 4), (1, 2), ()])
def test_scaling_rows(width, shared):
    x = channels_last(torch.randn(2, 4, 3, 5, width)).bfloat16().requires_grad_()
    shape = [1 if axis in shared else size for axis, size in enumerate(x.shape)]
    gain = torch.rand(shape).bfloat16().requires_grad_()
    assert_same_function(scale(x, gain), x * gain, [x, gain], atol=0.05, rtol=0.02)


def test_pooling_does_not_overflow_half_precision(dims):
    x = torch.full((1, 2, *[16] * dims), 30_000, dtype=torch.float16)
    for pooled in (channel_means(x), *axis_profiles(x)):
        assert pooled.dtype == x.dtype
        assert (pooled == 30_000).all()


@pytest.mark.parametrize("name", ["bam", "sk"])
def test_a_pooled_batch_norm_refuses_to_train_on_one_sample(name):
    gate, x = fresh(name, 2, pooled_norm="batch"), features(2, batch=1)
    with pytest.raises(InputError, match="pooled_norm='layer'"):
        gate(x)
    assert gate.eval()(x).shape == x.shape


@pytest.mark.parametrize(("hidden", "norm_parameters"), [(3, 0), (4, 8)])
def test_a_layer_norm_needs_four_units(hidden, norm_parameters):
    layer, none = (fresh("bam", 2, min_hidden=hidden, pooled_norm=kind) for kind in ("layer", "none"))
    assert count_parameters(layer) - count_parameters(none) == norm_parameters
