import numpy as np
import pytest

from segattn.volumes.hounsfield import intensity_scale, odd_scales


def organ():
    mask = np.zeros((16, 16, 8), np.uint8)
    mask[6:10, 6:10, 2:6] = 1
    return mask


def _body(seed, air, tissue, inside, bone):
    scan = np.full((16, 16, 8), air, np.float32)
    scan[3:13, 3:13] = tissue
    scan[3:5, 3:8] = bone
    scan[organ() == 1] = inside
    return scan + np.random.default_rng(seed).normal(0, 10, scan.shape).astype(np.float32)


def ct(seed=0):
    return _body(seed, -1000, 30, 120, 1300)


def mr(seed=0):
    return np.abs(_body(seed, 0, 520, 1500, 90))


def windowed(seed=0):
    return ((ct(seed).clip(-160, 240) + 160) / 400 * 255).astype(np.uint8)


def padded(scan, value):
    scan[:2] = value
    return scan


@pytest.mark.parametrize(
    ("scan", "scale"),
    [
        (ct(), "hu"),
        (padded(ct(), -3024), "hu"),
        (padded(ct(), np.nan), "hu"),
        (ct()[:, :, 3:4], "hu"),
        (ct() + 1024, "offset"),
        ((ct() + 1000).clip(0).astype(np.uint16), "offset"),
        (padded(ct() + 1024, -2000), "offset"),
        (windowed(), "windowed"),
        (windowed() / 255, "windowed"),
        (ct().clip(-160, 240), "windowed"),
        (mr(), "other"),
        (np.linspace(0, 1250, 1000).reshape(10, 10, 10), "other"),
        (ct()[3:13, 3:13], "unclear"),
        (ct()[6:13, 6:13], "unclear"),
        (np.full((2, 2, 2), np.nan), "unclear"),
    ],
)
def test_the_scale_of_a_scan(scan, scale):
    assert intensity_scale(scan) == scale


def test_scans_that_look_offset_count_as_ct_only_by_name():
    scales = ["offset", "windowed", "unclear", "offset"]
    assert odd_scales(scales, "T1")[1] == []
    assert odd_scales(scales, "planning CT") == ("offset", [1])
