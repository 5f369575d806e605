from itertools import product

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import ndimage

from segattn import Volume
from segattn.data.preprocess import preprocess
from segattn.inference.restore import decide, planes_at_slices, resized
from segattn.inference.tiling import Tiling, Windows, tile, window_starts
from segattn.inference.windows import blended_planes
from segattn.volumes.targets import Targets
from tests.builders import assert_same_prediction, make_plan, random_model, smooth_scan, with_spec


def whole_volume(image, tiling, function, shape):
    """The plain way: pad, add up every weighted window at full size, divide, crop and interpolate."""
    window = tiling.window
    before = [max(0, side - size) // 2 for size, side in zip(image.shape[1:], window, strict=True)]
    padded = torch.zeros(len(image), *map(max, image.shape[1:], window))
    kept = (slice(None), *(slice(start, start + size) for start, size in zip(before, image.shape[1:], strict=True)))
    padded[kept] = image
    offsets = np.moveaxis(np.indices(window), 0, -1) - (np.array(window) - 1) / 2
    gaussian = torch.from_numpy(np.exp(-0.5 * ((offsets / (np.array(window) / 8)) ** 2).sum(-1)))
    scores, weights = None, torch.zeros(1, *padded.shape[1:], dtype=torch.float64)
    for corner in product(*tiling.starts):
        box = (slice(None), *(slice(start, start + side) for start, side in zip(corner, window, strict=True)))
        output = function(padded[box][None])[0]
        scores = weights.new_zeros(len(output), *padded.shape[1:]) if scores is None else scores
        scores[box] += output * gaussian
        weights[box] += gaussian
    return F.interpolate((scores / weights)[kept][None], shape, mode="trilinear")[0].numpy()


def restored(planes, depth, shape):
    return np.stack([resized(plane, shape) for (plane,) in planes_at_slices(planes, depth, shape[2])]).T


def half_steps(shape, window):
    starts = (window_starts(size, side, -(-side // 2)) for size, side in zip(shape, window, strict=True))
    return Tiling(window, tuple(starts), window)


def test_a_long_window_fades_out_before_its_edge():
    plan, image = make_plan(2, patch_voxels=[32, 32]), torch.arange(500.0).view(1, 500, 1, 1)
    tiling = tile((500, 1, 1), plan, Windows(growth=8, overlap=0.25))
    assert tiling.starts[0] == (0, 246)
    # Each window says one thing everywhere: 0 or 246.
    ((plane,),) = blended_planes(image, tiling, lambda x: [x.amax((3, 4)).amin(2).expand(1, 254, 32, 1, 1)], 1)
    assert plane[0, 246] < 0.03 * 246 and plane[0, 253] > 0.97 * 246


def test_scores_that_are_not_numbers_give_background():
    _, codes = decide(torch.full((4, 5, 3), torch.nan), (9, 7, 1), Targets(3))
    assert codes.shape == (7, 9) and not codes.any()


@pytest.mark.parametrize("seed", range(25))
def test_the_rolling_slab_equals_the_whole_volume(seed):
    rng = np.random.default_rng(seed)
    size, window, shape = (tuple(rng.integers(1, limit, 3).tolist()) for limit in (14, 9, 25))
    image = torch.from_numpy(rng.normal(size=(2, *size))).float()

    def function(windows):
        """Depends on the whole window and on the place in it, so that overlapping windows disagree."""
        return torch.cat([windows.cumsum(2).cumsum(4).sin(), windows[:, :1] - windows.mean((1, 2, 3, 4), True)], 1)

    tiling = half_steps(size, window)
    planes = blended_planes(image, tiling, lambda x: [function(x).movedim(1, -1)], int(rng.integers(1, 6)))
    streamed = restored(planes, size[2], shape)
    np.testing.assert_allclose(streamed, whole_volume(image, tiling, function, shape), atol=1e-4)


@pytest.mark.parametrize("windows", [Windows(), Windows(overlap=0.25), Windows(growth=1.5, overlap=0.25)], ids=str)
@pytest.mark.parametrize("slice_axis", [None, 0, 1, 2])
def test_a_prediction_equals_the_whole_volume(slice_axis, windows):
    dim = 3 if slice_axis is None else 2
    model = with_spec(random_model(dim=dim, slice_axis=slice_axis), windows=windows)
    scan = smooth_scan((43, 29, 17))

    def function(windows):
        with torch.no_grad():
            if dim == 3:
                return model.network(windows).softmax(1)
            return model.network(windows.squeeze(2 + slice_axis)).softmax(1).unsqueeze(2 + slice_axis)

    image = torch.from_numpy(preprocess(scan, model.plan))
    expected = whole_volume(image, tile(image.shape[1:], model.plan, windows), function, scan.grid.shape)
    result = model.predict(scan, probabilities=True, precision="fp32")
    np.testing.assert_allclose(result.probabilities, expected, atol=1e-4)
    np.testing.assert_array_equal(result.labels.array[0], result.probabilities.array.argmax(0))


def test_the_way_there_and_back_moves_nothing():
    shape = (100, 101, 107)
    blob = np.exp(-((np.moveaxis(np.indices(shape), 0, -1) - (31.3, 62.7, 80.1)) ** 2).sum(-1) / 50)
    plan = make_plan(
        spacing_mm=[1.2, 1.01, 0.9], normalization=[{"kind": "ct", "low": 0, "high": 1, "mean": 0, "std": 1}]
    )
    image = torch.from_numpy(preprocess(Volume(blob, np.eye(4)), plan))
    assert image.shape == (1, 83, 100, 119)
    planes = ([image[:, :, :, z].permute(2, 1, 0)] for z in range(119))
    back = restored(planes, 119, shape)[0]
    assert back.shape == shape
    np.testing.assert_allclose(ndimage.center_of_mass(back), ndimage.center_of_mass(blob), atol=0.02)


@pytest.mark.parametrize("batch_size", [1, 3])
def test_blank_windows_are_run_once_and_change_nothing(batch_size):
    image, seen = torch.full((2, 40, 4, 4), -2.0), []
    image[0, 17, 1, 1], image[1, 32:] = 5, 3

    def function(windows):
        return windows.cumsum(2).sin()

    def run(windows):
        seen.extend(windows)
        return [function(windows).movedim(1, -1)]

    tiling = half_steps((40, 4, 4), (8, 4, 4))
    streamed = restored(blended_planes(image, tiling, run, batch_size), 4, (40, 4, 4))
    np.testing.assert_allclose(streamed, whole_volume(image, tiling, function, (40, 4, 4)), atol=1e-5)
    # Of nine: the first blank one, two with the speck, one across the step, and one of another level.
    assert len(seen) == 5


@pytest.mark.parametrize("seed", range(40))
def test_leaving_out_classes_and_places_that_cannot_win_changes_no_label(seed):
    torch.manual_seed(seed)
    height, width = torch.randint(1, 30, (2,)).tolist() if seed % 5 else (9, 11)
    logits = torch.randn(9, 11, 12) * (seed % 10) / 3 + torch.randn(12) * (seed % 10) / 2
    logits[..., 0] += 30 * (torch.rand(9, 11) < seed / 38)
    probabilities = logits.softmax(-1)
    expected = F.interpolate(probabilities.permute(2, 0, 1)[None], (height, width), mode="bilinear")[0].argmax(0)
    codes = np.zeros((height, width), int)
    box, inside = decide(probabilities, (width, height, 1), Targets(12))
    codes[box] = inside
    np.testing.assert_array_equal(codes, expected)


@pytest.mark.parametrize("slice_axis", [0, 1, 2])
def test_large_slices_stream_by_rows_with_the_same_result(slice_axis, monkeypatch):
    model, scan = random_model(dim=2, slice_axis=slice_axis), smooth_scan(np.insert([67, 71], slice_axis, 2))
    options = {"probabilities": True, "attention": True, "precision": "fp32"}
    expected = model.predict(scan, **options)
    for module in ("inference.tiling", "volumes.resampling"):
        monkeypatch.setattr(f"segattn.{module}.LARGE_SLICE", 100)
    assert_same_prediction(model.predict(scan, **options), expected)
    assert np.mean(model.predict(scan, precision="fp32").labels.array == expected.labels.array) > 0.999
