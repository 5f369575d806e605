import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.fft import dctn
from torch.testing import assert_close

from segattn import InputError
from segattn.gates._frequencies import all_frequencies, select_frequencies
from tests.gates.support import (
    CHANNELS,
    SIZES,
    features,
    fresh,
    randomised,
)


@pytest.mark.parametrize(
    ("size", "grid"),
    [((7, 7), 7), ((20, 5), 7), ((30, 56), [14, 56]), ((7, 7, 7), 7), ((16, 3, 23), [14, 7, 22])],
)
def test_coefficients_equal_scipys_dct(size, grid):
    dims = len(size)
    frequencies = all_frequencies(dims)
    gate = fresh("fca", dims, len(frequencies), frequencies=frequencies, grid=grid, scale="ortho")
    x, cells = features(dims, len(frequencies), batch=1, size=size), np.broadcast_to(grid, dims)
    pool = F.adaptive_avg_pool2d if dims == 2 else F.adaptive_avg_pool3d
    spectra = dctn(pool(x, cells.tolist())[0].double().numpy(), norm="ortho", axes=range(1, dims + 1))
    expected = [spectrum[*(cells // 7 * index)] for spectrum, index in zip(spectra, frequencies, strict=True)]
    np.testing.assert_allclose(gate.coefficients(x)[0], expected, atol=1e-4)


def test_the_zero_frequency_alone_is_se_without_biases(dims):
    gate, se = randomised("fca", dims, frequencies="low1"), fresh("se", dims, bias=False)
    se.load_state_dict(gate.state_dict())
    x = features(dims, size=(14, 7, 21)[:dims])
    assert_close(gate(x), se(x))


def test_a_constant_shows_only_at_the_zero_frequency(dims):
    gate = fresh("fca", dims)
    expected = torch.tensor([[0.0 if any(frequency) else 3.0 for frequency in gate.frequencies]])
    assert_close(gate.coefficients(torch.full((1, CHANNELS, *SIZES[dims]), 3.0)), expected)


def test_an_axis_of_length_one_has_no_other_frequency():
    gate = fresh("fca", 3, frequencies=[[1, 0, 0]])
    assert gate.coefficients(features(3, size=(1, 8, 8))).abs().max() < 1e-6


@pytest.mark.parametrize(
    ("channels", "labels"),
    [
        (2, ["(0, 0)", "(6, 1)"]),
        (4, ["(0, 0)", "(0, 0)", "(6, 1)", "(2, 3)"]),
        (6, ["(0, 0)", "(0, 0)", "(6, 1)", "(6, 1)", "(2, 3)", "(2, 3)"]),
    ],
)
def test_channels_share_the_frequencies_in_order(channels, labels):
    gate = fresh("fca", 2, channels, frequencies=[[0, 0], [6, 1], [2, 3]])
    assert list(gate.attend(features(2, channels))[1]["channel"].labels) == labels


def test_the_published_rankings_are_whole():
    top, low, bot = (set(select_frequencies(f"{name}32", 2)) for name in ("top", "low", "bot"))
    assert len(top) == len(low) == len(bot) == 32
    assert top | bot == set(all_frequencies(2))
    assert select_frequencies("top4", 2) == [(0, 0), (0, 1), (6, 0), (0, 5)]
    assert select_frequencies("auto", 2) == select_frequencies("top16", 2)


def test_the_3d_ranking_rises_and_breaks_ties_by_axis():
    assert set(select_frequencies("auto", 3)) == set(np.ndindex(2, 2, 2))
    assert select_frequencies("low4", 3) == [(0, 0, 0), (0, 0, 1), (0, 1, 0), (1, 0, 0)]
    assert select_frequencies("low32", 3)[23:27] == [(0, 0, 3), (0, 3, 0), (1, 2, 2), (2, 1, 2)]


@pytest.mark.parametrize("frequencies", ["top16", "low3"])
def test_unknown_rankings_list_the_known(frequencies):
    with pytest.raises(InputError, match="Choose from: auto, low1, low2, low4"):
        fresh("fca", 3, frequencies=frequencies)


@pytest.mark.parametrize("frequencies", [[], [[0, 0]], [[0, 0, 7]], [[-1, 0, 0]]])
def test_impossible_frequencies_are_refused(frequencies):
    with pytest.raises(InputError, match="3 indices from 0 to 6"):
        fresh("fca", 3, frequencies=frequencies)
