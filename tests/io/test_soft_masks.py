import numpy as np
import pytest
from scipy import ndimage

from segattn import InputError, InputWarning, Volume
from segattn.io import read_mask


def read(values, dtype, threshold):
    return read_mask(Volume(np.array(values, dtype).reshape(-1, 1, 1), np.eye(4)), threshold=threshold).array.ravel()


@pytest.mark.parametrize(
    ("values", "dtype", "threshold"),
    [
        ([0, 0.49, 0.5, 0.9], np.float32, 0.5),
        ([0, 0.69, 0.7, 0.9], np.float32, 0.7),
        ([-0.08, 0.4, 0.6, 1.1], np.float64, 0.5),
        ([0, 127, 128, 255], np.uint8, 0.5),
        ([0, 127, 128, 180], np.uint8, 0.5),
        ([0, 49, 50, 100], np.uint8, 0.5),
        ([0, 49, 50, 80], np.uint8, 50),
        ([0, 1, 2, 3], np.uint8, 2),
        ([0, 0, 1, 1], np.uint8, 0.5),
        ([0, 0, 7, 7], np.int16, 0.5),
        ([0, 0, 1, 1], bool, 1),
    ],
)
def test_a_voxel_is_inside_from_the_threshold_on(values, dtype, threshold):
    assert read(values, dtype, threshold).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("values", [[0, 30, 80], [0, 1, 2], [-1000, 0, 200], [0, 300, 1000], [0, 50, 104]])
def test_a_scale_that_is_not_clear_is_never_guessed(values):
    with pytest.raises(InputError, match="own units"):
        read(values, np.int16, 0.5)


def test_nan_is_refused():
    with pytest.raises(InputError, match="NaN"):
        read([0, np.nan, 1], np.float32, 0.5)


def test_a_mask_that_the_threshold_empties_is_told_of():
    with pytest.warns(InputWarning, match="below the threshold of 128"):
        assert not read([0, 0.3, 1], np.float32, 128).any()


@pytest.mark.parametrize(("scale", "dtype"), [(1, np.float32), (255, np.uint8)])
def test_the_refusal_of_a_soft_mask_names_the_setting(scale, dtype):
    soft = np.zeros((40, 40, 40))
    soft[10:30, 10:30, 10:30] = scale
    with pytest.raises(InputError, match="mask_threshold"):
        read_mask(Volume(ndimage.gaussian_filter(soft, 2).round(3).astype(dtype), np.eye(4)))
