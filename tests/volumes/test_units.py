import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from segattn.volumes.geometry import Grid
from segattn.volumes.units import area_unit, length_text, pixel_mm2, volume_unit


def area_text(mm2, calibrated=True):
    return area_unit(mm2, calibrated).text(mm2)


def volume_text(ml, calibrated=True):
    return volume_unit(ml, calibrated).text(ml)


@pytest.mark.parametrize(("shape", "area"), [((4, 5, 1), 0.06), ((4, 1, 5), 1.4), ((1, 4, 5), 2.1), ((4, 1, 1), 0.06)])
def test_a_pixel_has_the_area_of_its_own_plane_however_that_is_tilted(shape, area):
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("xyz", [20, 40, 70], degrees=True).as_matrix() @ np.diag([-0.2, 0.3, 7])
    assert pixel_mm2(Grid(shape, affine)) == pytest.approx(area)


def test_a_stack_has_no_pixel_area():
    assert pixel_mm2(Grid((4, 5, 2), np.eye(4))) is None


def test_sizes_are_worded_in_a_unit_that_suits_them():
    assert [length_text(mm) for mm in (0, 7e-5, 0.07, 1.5, 1234.6)] == [
        "0 mm",
        "0.07 µm",
        "70 µm",
        "1.5 mm",
        "1,235 mm",
    ]
    assert [area_text(mm2) for mm2 in (3.85e-5, 0.25, 1250)] == ["38.5 µm²", "0.25 mm²", "1,250 mm²"]
    assert [volume_text(ml) for ml in (5e-10, 2e-5, 0.004, 56.14)] == ["500 µm³", "0.02 mm³", "0.004 ml", "56.1 ml"]
    assert [volume_text(0.5), area_text(50)] == ["0.5 ml", "50 mm²"]


def test_unknown_sizes_are_worded_in_pixels():
    assert [length_text(mm, calibrated=False) for mm in (0.05, 1, 12)] == ["0.05 pixels", "1 pixel", "12 pixels"]
    assert area_text(640, calibrated=False) == "640 pixels"
    assert volume_text(4.2, calibrated=False) == "4,200 voxels"
