import pytest
import torch
from torch.testing import assert_close

from tests.gates.support import (
    SIZES,
    count_parameters,
    features,
    fresh,
    maps_of,
    randomised,
    zeroed,
)


@pytest.mark.parametrize(("channels", "size"), [(1, 3), (7, 3), (127, 3), (128, 5), (2047, 5), (2048, 7)])
def test_the_kernel_grows_with_the_channels(channels, size):
    assert count_parameters(fresh("eca", 2, channels)) == size


def test_the_kernel_can_be_set():
    assert count_parameters(fresh("eca", 2, 512, kernel_size=1)) == 1
    assert count_parameters(fresh("eca", 2, 16, gamma=1, b=3)) == 7


def test_worked_example(dims):
    gate = fresh("eca", dims, 4)
    gate.load_state_dict({"conv.weight": torch.tensor([[[0.1, 0.2, 0.3]]])})
    x = torch.arange(1.0, 5).reshape(1, 4, *[1] * dims).expand(1, 4, *SIZES[dims])
    assert_close(maps_of(gate, x)["channel"].logit().flatten(), torch.tensor([0.8, 1.4, 2.0, 1.1]))


def test_a_channel_moves_only_its_neighbours(dims):
    gate, x = randomised("eca", dims, kernel_size=5), features(dims, batch=1)
    before = maps_of(gate, x)["channel"]
    x[:, 6] += 1
    assert (maps_of(gate, x)["channel"] != before).flatten().nonzero().flatten().tolist() == [4, 5, 6, 7, 8]


def test_zero_logits_halve(dims):
    x = features(dims)
    assert_close(zeroed("eca", dims)(x), x / 2)
