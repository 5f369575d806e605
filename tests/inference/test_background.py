import numpy as np
import pytest
import torch

from segattn import Volume
from segattn.inference.background import body_box
from segattn.inference.tiling import Windows
from tests.builders import ORIENTATIONS, make_plan, random_model, stored_as, with_spec

CT = {"spacing_mm": [1, 1, 1], "normalization": [{"kind": "ct", "low": -200, "high": 200, "mean": 0, "std": 100}]}
SKIPPING = Windows(growth=1.5, overlap=0.25, skip_background=True)
BODY = np.s_[9:20, 30:42, 12:25]
# The body, and a margin of four voxels.
BOX = np.s_[5:24, 26:46, 8:29]


def body_in_air():
    rng = np.random.default_rng(0)
    scan = rng.normal(-1000, 20, (40, 50, 36))
    scan[BODY] = rng.uniform(-100, 100, scan[BODY].shape)
    return scan.astype(np.float32)


def test_the_box_holds_a_lone_faint_voxel_in_any_channel():
    image = np.full((2, 60, 60, 60), -2.0)
    image[0, 20:30, 20:30, 20:30] = 0
    assert body_box(image, make_plan()) == np.s_[16:34, 16:34, 16:34]
    image[1, 2, 50, 25] = -1.7
    assert body_box(image, make_plan()) == np.s_[0:36, 16:55, 16:34]


def test_the_box_is_as_long_as_the_patch_where_the_scan_allows():
    image = np.full((1, 90, 20, 60), -2.0)
    image[0, 89, 3, 30] = 0
    assert body_box(image, make_plan(patch_voxels=[32, 32, 32])) == np.s_[58:90, 0:20, 14:46]


@pytest.mark.parametrize("level", [-2, 0, 3])
def test_a_constant_scan_or_one_without_air_has_no_box(level):
    assert body_box(np.full((1, 30, 30, 30), level), make_plan()) is None
    assert body_box(np.random.default_rng(0).normal(level, 1, (1, 30, 30, 30)), make_plan()) is None


@pytest.mark.parametrize("labels", [{"a": [1], "b": [2]}, {"whole": [1, 2], "core": [2]}])
@pytest.mark.parametrize("slice_axis", [None, 0, 1, 2])
def test_the_mask_is_that_of_the_box_alone_in_its_place_with_or_without_maps(slice_axis, labels):
    plain = random_model(dim=3 if slice_axis is None else 2, slice_axis=slice_axis, labels=labels, **CT)
    whole = with_spec(plain, windows=Windows(growth=1.5, overlap=0.25))
    skipping, scan = with_spec(plain, windows=SKIPPING), Volume(body_in_air(), np.eye(4))
    expected = np.zeros(scan.grid.shape, int)
    expected[BOX] = whole.predict(Volume(body_in_air()[BOX], np.eye(4)), precision="fp32").labels.array[0]
    assert len(np.unique(expected)) > 1
    np.testing.assert_array_equal(skipping.predict(scan, precision="fp32").labels.array[0], expected)

    maps = {"probabilities": True, "attention": True, "precision": "fp32"}
    skipped, full = skipping.predict(scan, **maps), whole.predict(scan, **maps)
    np.testing.assert_array_equal(skipped.labels.array[0], expected)
    outside = np.ones(scan.grid.shape, bool)
    outside[BOX] = False
    np.testing.assert_allclose(skipped.probabilities.array[:, outside], full.probabilities.array[:, outside])
    np.testing.assert_allclose(skipped.attention["skip0"].array[:, outside], full.attention["skip0"].array[:, outside])


@pytest.mark.parametrize("orientation", ORIENTATIONS[::5], ids=range(10))
def test_skipping_moves_nothing_in_any_storage_order(orientation):
    model = with_spec(random_model("none", **CT), windows=SKIPPING)
    model.network.forward = lambda x: torch.cat([-2 - x, 2 + x - 0.1, x - 99], 1)
    scan = stored_as(body_in_air(), np.eye(4), orientation)
    np.testing.assert_array_equal(model.predict(scan).labels.array[0], scan.get_fdata() > -500)
