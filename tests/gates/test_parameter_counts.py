"""The published forms have the parameter counts of their formulas and of the authors' code."""

import pytest

from tests.gates.support import count_parameters, fresh

NO_FLOOR = {"min_hidden": 1}

# Options; then the counts at 16, 64 and 256 channels in 2D, and in 3D where they differ.
PUBLISHED = {
    "se": (NO_FLOOR, (49, 580, 8_464)),
    "sk": ({"pooled_norm": "batch"}, (1_952, 8_768, 62_528), (2_528, 13_376, 136_256)),
    "attention": (
        {"hidden_ratio": 1.0, "output_transform": True},
        (1_873, 28_993, 460_033),
        (2_897, 45_377, 722_177),
    ),
    "cbam": (NO_FLOOR, (149, 680, 8_564), (737, 1_268, 9_152)),
    "bam": (NO_FLOOR | {"pooled_norm": "batch"}, (96, 1_173, 17_361), (132, 1_749, 26_577)),
    "eca": ({}, (3, 3, 5)),
    "coord": ({}, (440, 1_688, 6_680), (584, 2_264, 8_984)),
    "fca": (NO_FLOOR, (32, 512, 8_192)),
    "scse": (NO_FLOOR, (297, 4_257, 66_177)),
    "pe": (NO_FLOOR, (280, 4_192, 65_920)),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_counts(name, dims):
    options, *counts = PUBLISHED[name]
    found = tuple(count_parameters(fresh(name, dims, channels, **options)) for channels in (16, 64, 256))
    assert found == counts[0 if dims == 2 else -1]


@pytest.mark.parametrize(("heads", "counts"), [(1, [12_545, 49_665, 197_633]), (2, [24_994, 99_138, 394_882])])
def test_oktays_gates(heads, counts):
    options = {"heads": heads, "hidden_ratio": 1.0, "output_transform": True, "merge": True, "init": "he"}
    assert [count_parameters(fresh("attention", 3, width, **options)) for width in (32, 64, 128)] == counts


@pytest.mark.parametrize(("channels", "hidden"), [(1, 1), (4, 4), (16, 8), (128, 8), (256, 16)])
def test_the_hidden_layer_has_a_floor(channels, hidden):
    assert count_parameters(fresh("se", 2, channels)) == 2 * channels * hidden + hidden + channels
    assert count_parameters(fresh("se", 2, channels, bias=False)) == 2 * channels * hidden
