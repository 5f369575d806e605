import numpy as np
import pytest

from segattn import InputError, Volume
from segattn.volumes.geometry import Source
from segattn.volumes.sizes import as_stored, as_written, by_affine, size_option, with_spacing
from tests.builders import oblique_affine


def in_pixels(shape):
    return Volume(np.zeros(shape), np.diag([-1, -1, 1, 1]), Source("picture", calibrated=False))


@pytest.mark.parametrize(
    ("typed", "lengths"),
    [
        (0.2, [0.2]),
        (" 0,2 ", [0.2]),
        ("2e-4", [0.0002]),
        ("0.2 0.3", [0.2, 0.3]),
        ("1.5x1.5x10", [1.5, 1.5, 10]),
        ("1.5 X 1.5 × 10 mm", [1.5, 1.5, 10]),
        (np.array([1, 2, 3]), [1, 2, 3]),
    ],
)
def test_sizes_as_people_type_them(typed, lengths):
    assert size_option(typed) == lengths


@pytest.mark.parametrize("typed", ["", "0", "-1", "nan", "inf", "1x2x3x4", "1,1,3", "0.5,0.5", "2 cm", [], [None], {}])
def test_anything_else_is_refused(typed):
    with pytest.raises(InputError, match=r"--spacing-mm cannot be.*1\.5x1\.5x10"):
        size_option(typed)


@pytest.mark.parametrize(
    ("shape", "given", "spacing"),
    [
        ((4, 5, 1), [0.2], [0.2, 0.2, 1]),
        ((4, 5, 1), [0.2, 0.3], [0.2, 0.3, 1]),
        ((1, 4, 5), [0.2, 0.3], [1, 0.2, 0.3]),
        ((4, 5, 6), [0.2], [0.2, 0.2, 0.2]),
        ((4, 5, 6), [0.2, 0.3, 4], [0.2, 0.3, 4]),
    ],
)
def test_lengths_go_to_the_axes_in_the_files_order(shape, given, spacing):
    sized = with_spacing(in_pixels(shape), given)
    assert sized.calibrated and sized.grid.spacing_mm == pytest.approx(spacing)


def test_two_lengths_need_a_known_distance_between_slices():
    known = Volume(np.zeros((4, 5, 6)), np.diag([1, 1, 7, 1]))
    assert with_spacing(known, [0.2, 0.3]).grid.spacing_mm == pytest.approx([0.2, 0.3, 7])
    with pytest.raises(InputError, match="Give three"):
        with_spacing(in_pixels((4, 5, 6)), [0.2, 0.3])


def test_a_new_size_keeps_the_directions_and_the_first_voxel():
    sized = with_spacing(Volume(np.zeros((4, 5, 6)), oblique_affine()), [3, 2, 1])
    np.testing.assert_allclose(sized.affine, oblique_affine(spacing=(3, 2, 1)))


def test_each_step_can_be_undone():
    pixels = in_pixels((4, 5, 1))
    given = with_spacing(with_spacing(pixels, [0.5]), [0.2], given=True)
    assert [step(given).grid.spacing_mm[0] for step in (as_stored, as_written, by_affine)] == [0.5, 0.5, 1]
    assert not by_affine(given).calibrated
    assert as_written(with_spacing(pixels, [0.2], given=True)).grid.spacing_mm[0] == 0.2
