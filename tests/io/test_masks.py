import nibabel as nib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from segattn.errors import InputError
from segattn.io import read_mask
from segattn.volumes.geometry import Volume
from tests.io.builders import oblique, refusal, save_nifti, with_findings

CODES = np.zeros((24, 20, 16), int)
CODES[2:12, 3:15, 4:13], CODES[14:20, 2:9, 1:8], CODES[22, 18, 14] = 1, 2, 3
NOISE = np.random.default_rng(0).normal(size=CODES.shape)


@pytest.fixture
def save(tmp_path):
    return lambda array: save_nifti(tmp_path / "mask.nii", array, sform=oblique())


@pytest.mark.parametrize(
    "values", [(0, 1, 100, 201), (0, 255, 255, 255), (0, 1000, 70000, 2), (-1, 0, 1, 200), (0,) * 4]
)
@pytest.mark.parametrize("dtype", ["i4", "f4", "f8"])
def test_values_are_kept(save, values, dtype):
    mask = read_mask(save(np.array(values, dtype)[CODES]))
    assert mask.array.dtype.kind in "iu"
    assert_array_equal(mask.array, np.array(values)[CODES][None])


def test_nearly_whole_values_are_rounded_not_truncated(save, tmp_path):
    assert_array_equal(read_mask(save(CODES + NOISE * 1e-4)).array[0], CODES)
    nib.Nifti1Image(CODES.astype("f4"), oblique(), dtype="i2").to_filename(tmp_path / "scaled.nii")
    assert_array_equal(read_mask(tmp_path / "scaled.nii").array[0], CODES)


def test_an_atlas_is_rounded_with_a_warning(save):
    mask, found = with_findings(read_mask, save(np.array([0, 0.988, 2.024, 3.01])[CODES]))
    assert_array_equal(mask.array[0], CODES)
    assert "2.024 is read as 2" in found
    refusal(read_mask, save(np.array([0, 0.988, 1.024, 3])[CODES]))


@pytest.mark.parametrize(
    "array",
    [
        ndimage.shift(CODES * 1.0, 0.5, order=1),
        ndimage.rotate(CODES * 1.0, 20, order=3),
        ndimage.gaussian_filter((CODES == 1) * 1.0, 3),
        ndimage.rotate(ndimage.rotate((CODES == 1) * np.uint8(255), 20, order=1), 25, (1, 2), order=1),
    ],
)
def test_an_interpolated_mask_is_refused_as_such(save, array):
    assert "resembles an interpolated" in refusal(read_mask, save(array))


@pytest.mark.parametrize(
    "array",
    [
        NOISE,
        (NOISE * 400).astype("i2"),
        (NOISE * 30 + 120).astype("u1"),
        (NOISE * 40 + 300).astype("i2") * (CODES > 0),
        (NOISE * 40 + 300) * (CODES > 0),
        NOISE * 1e30,
    ],
)
def test_an_image_is_refused_as_such(save, array):
    assert "resembles an image" in refusal(read_mask, save(array))


def test_many_labels_that_form_regions_are_kept_up_to_the_limit(save):
    blocks = np.kron(np.arange(1331, dtype="i2").reshape(11, 11, 11), np.ones((2, 2, 1), "i2"))
    assert_array_equal(read_mask(save(blocks % 1001)).array[0], blocks % 1001)
    assert "limit of 1,000" in refusal(read_mask, save(blocks))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_labels_are_refused(save, value):
    assert "NaN" in refusal(read_mask, save(np.where(CODES == 3, value, CODES)))


def test_one_hot_channels_are_refused(save):
    assert "4 channels" in refusal(read_mask, save(np.eye(4, dtype="u1")[CODES]))


def test_a_mask_in_memory():
    assert_array_equal(read_mask(nib.Nifti1Image(CODES * 1.0, oblique())).array[0], CODES)


@pytest.mark.parametrize("shape", [(24, 20, 1), (24, 20, 12)])
def test_a_doubled_black_and_white_mask_is_interpolated_though_it_has_few_values(shape):
    box = np.zeros(shape, np.uint8)
    box[4:12, 5:11, -4:] = 255
    factors = [min(size, 2) for size in shape]
    doubled = ndimage.zoom(box, factors, order=1, grid_mode=True, mode="nearest")
    assert len(np.unique(doubled)) < 16
    with pytest.raises(InputError, match="interpolated"):
        read_mask(Volume(doubled, np.eye(4)))
    layers = np.zeros(shape, np.uint8)
    layers[2:14, 5:11] = np.repeat([42, 85, 127, 170, 212, 255], 2)[:, None, None]
    assert_array_equal(read_mask(Volume(layers, np.eye(4))).array[0], layers)
