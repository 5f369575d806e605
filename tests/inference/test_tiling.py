import math

import numpy as np
import pytest

import segattn
from segattn.inference.tiling import Windows, rolling_axis, tile, window_starts
from segattn.io import write_volume
from tests.builders import make_plan, random_model, smooth_scan, voxels, with_spec

LARGE = {
    "patch_voxels": [96] * 3,
    "widths": [16, 32, 64, 128],
    "kernels": [[3] * 3] * 4,
    "strides": [[2] * 3] * 3,
}


@pytest.mark.parametrize("size", range(1, 40))
def test_starts_cover_an_axis_and_share_enough(size):
    starts = window_starts(size, 9, 5)
    assert (starts[0], starts[-1]) == (0, max(0, size - 9))
    assert all(0 < step <= 4 for step in np.diff(starts))


@pytest.mark.parametrize(
    ("shape", "patch", "window"),
    [
        ((35, 50, 20), [32, 40, 32], (36, 50, 32)),
        ((35, 200, 36), [32, 40, 32], (36, 40, 36)),
        ((49, 200, 48), [32, 40, 32], (32, 40, 48)),
        ((130, 130, 130), [128, 128, 128], (128, 128, 128)),
        ((41, 30, 500), [32, 32], (42, 32, 1)),
    ],
)
def test_a_small_window_spans_the_axes_that_are_hardly_longer(shape, patch, window):
    assert tile(shape, make_plan(len(patch), patch_voxels=patch), Windows()).window == window


def test_grown_windows_are_no_longer_than_the_scan_needs():
    plan = make_plan(patch_voxels=[32, 32, 32])
    # 100 voxels take three windows that share 8: (100 + 2 × 8) / 3 = 38.7, and the next even number is 40.
    assert tile((100, 47, 20), plan, Windows(growth=1.5, overlap=0.25))[:2] == ((40, 48, 32), ((0, 30, 60), (0,), (0,)))
    assert tile((100, 47, 20), plan, Windows(growth=8, overlap=0.25))[:2] == ((100, 48, 32), ((0,), (0,), (0,)))


@pytest.mark.parametrize("seed", range(30))
def test_any_windows_cover_the_scan_within_their_growth_and_overlap(seed):
    rng = np.random.default_rng(seed)
    dim, shape = int(rng.integers(2, 4)), tuple(rng.integers(1, 200, 3).tolist())
    plan = make_plan(dim, patch_voxels=rng.integers(1, 50, dim).tolist())
    windows = Windows(growth=rng.uniform(1.5, 9), overlap=rng.uniform(0, 0.5))
    for size, patch, side, starts in zip(shape, plan.window_voxels, *tile(shape, plan, windows)[:2], strict=True):
        assert patch <= side <= windows.growth * patch
        assert (starts[0], starts[-1] + side) == (0, max(size, side))
        assert all(0 < step <= max(1, side - windows.overlap * patch) for step in np.diff(starts))


def test_memory_stops_the_growth_and_sooner_with_many_classes():
    def voxels_of_window(classes):
        plan = make_plan(**LARGE, labels={str(value): [value] for value in range(1, classes)})
        return math.prod(tile((273, 273, 300), plan, Windows(growth=8, overlap=0.25)).window)

    assert 3_000_000 > voxels_of_window(2) > voxels_of_window(25) >= 96**3


@pytest.mark.parametrize(("shape", "axis"), [((9000, 9000, 1), 1), ((3000, 3000, 300), 2), ((900, 900, 1), 2)])
def test_only_a_few_large_slices_stream_by_rows(shape, axis):
    assert rolling_axis(shape, make_plan(2, patch_voxels=[256, 256])) == axis


def test_a_model_stores_its_windows_and_overlapping_sets_them_aside(cli, tmp_path):
    plain, scan = random_model(), smooth_scan((43, 29, 17))
    with_spec(plain, windows=Windows(growth=8, overlap=0.25)).save(tmp_path / "model")
    write_volume(tmp_path / "scan.nii.gz", scan)
    for choice in ("auto", "overlapping"):
        cli("predict", tmp_path / "model", tmp_path / "scan.nii.gz", "--out", tmp_path / choice, "--windows", choice)
    expected = plain.predict(tmp_path / "scan.nii.gz").labels.array[0]
    np.testing.assert_array_equal(voxels(tmp_path / "overlapping/scan.nii.gz"), expected)
    assert np.any(voxels(tmp_path / "auto/scan.nii.gz") != expected)


def test_an_unknown_choice_of_windows_lists_the_known_ones():
    with pytest.raises(segattn.InputError, match="auto, overlapping"):
        random_model().predict(smooth_scan(), windows="whole")
