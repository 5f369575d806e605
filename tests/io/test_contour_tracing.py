import numpy as np
import pytest
from matplotlib.path import Path
from numpy.testing import assert_array_equal
from scipy import ndimage

from segattn.io.formats.dicom.contour_tracing import trace_contours


def signed_area(points):
    x, y = points.T
    return (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2


def test_a_box_has_its_four_corners_and_an_empty_slice_has_nothing():
    mask = np.zeros((6, 5), bool)
    assert trace_contours(mask) == []
    mask[2:6, 0:2] = True
    [contour] = trace_contours(mask)
    assert sorted(contour.tolist()) == [[1.5, -0.5], [1.5, 1.5], [5.5, -0.5], [5.5, 1.5]]


@pytest.mark.parametrize("share", [0.2, 0.5, 0.7, 0.9])
def test_each_contour_of_noise_encloses_exactly_one_part_without_its_holes(share):
    """So it makes no difference whether a reader joins contours or takes them by the even-odd rule."""
    mask = np.random.default_rng(0).random((40, 33)) < share
    parts, count = ndimage.label(mask)
    centres = np.argwhere(np.ones_like(mask))
    contours = trace_contours(mask)
    covered = np.zeros(mask.shape, int)
    for contour in contours:
        inside = Path(contour).contains_points(centres).reshape(mask.shape)
        assert_array_equal(inside, parts == parts[inside][0])
        assert signed_area(contour) == inside.sum()
        covered += inside
    assert len(contours) == count
    assert_array_equal(covered, mask)
