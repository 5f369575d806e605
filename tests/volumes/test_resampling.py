import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import ndimage

from segattn.volumes.resampling import resize_codes, resize_image


def centroid(array):
    """As a share of the field of view."""
    return (np.array(ndimage.center_of_mass(array)) + 0.5) / array.shape


def test_enlarging_equals_trilinear_interpolation():
    image = np.random.default_rng(0).normal(size=(5, 7, 4)).astype(np.float32)
    expected = F.interpolate(torch.from_numpy(image)[None, None], (12, 7, 9), mode="trilinear")[0, 0]
    np.testing.assert_allclose(resize_image(image, (12, 7, 9), np.asarray), expected, atol=1e-5)


def test_shrinking_averages_instead_of_aliasing():
    stripes = np.zeros((30, 2, 2), np.float32)
    stripes[1::3] = 3
    np.testing.assert_allclose(resize_image(stripes, (10, 2, 2), np.asarray)[1:-1], 1, atol=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_a_structure_keeps_its_place_and_size(seed):
    rng = np.random.default_rng(seed)
    shape, new_shape = (tuple(rng.integers(30, 70, 3).tolist()) for _ in range(2))
    offsets = np.moveaxis(np.indices(shape), 0, -1) / shape - rng.uniform(0.4, 0.6, 3)
    codes = np.digitize(-np.linalg.norm(offsets, axis=-1), [-0.3, -0.2]).astype(np.uint8) * np.uint8(3)
    resized = resize_codes(codes, new_shape)
    assert set(np.unique(resized)) == {0, 3, 6}
    assert np.abs((centroid(resized > 0) - centroid(codes > 0)) * new_shape).max() < 0.15
    assert (resized == 6).mean() == pytest.approx((codes == 6).mean(), rel=0.05)


def test_a_class_smaller_than_a_new_voxel_keeps_one():
    codes = np.ones((12, 12, 12), np.uint8)
    codes[7, 1, 10] = 2
    assert np.argwhere(resize_codes(codes, (4, 4, 4)) == 2).tolist() == [[2, 0, 3]]
