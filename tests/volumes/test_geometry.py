import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from numpy.testing import assert_allclose, assert_array_equal

from segattn.errors import InputError
from segattn.volumes.geometry import Grid, Orientation, Volume
from tests.io.builders import ORIENTATIONS, oblique, phantom, stored_as

TIES = [oblique(degrees=degrees) for degrees in [(0, 0, 45), (45, 0, 0), (0, -45, 0), (45, 0, 45), (0, 0, 135)]]


def world_of(grid):
    return apply_affine(grid.affine, np.moveaxis(np.indices(grid.shape), 0, -1))


def ramp(grid):
    """A linear function of the world position, which linear interpolation reproduces."""
    return world_of(grid) @ [1, -2, 0.5]


@pytest.mark.parametrize("affine", [np.diag([1, 2, 3, 1]), oblique(), oblique(0.001), oblique(0.3)])
def test_all_48_storage_orders_return_to_ras_and_back(affine):
    for stored in ORIENTATIONS:
        volume = Volume(*stored_as(phantom(), affine, stored))
        canonical = volume.canonical()
        assert_array_equal(canonical.array[0], phantom())
        assert_allclose(canonical.affine, affine, atol=1e-9)
        assert np.shares_memory(canonical.array, volume.array)
        assert_array_equal(Orientation.of(volume.affine).undo(canonical.array), volume.array)


@pytest.mark.parametrize("affine", TIES)
def test_a_tie_is_settled_in_the_world_whatever_the_storage_order_and_rounding(affine):
    expected = Volume(phantom(), affine).canonical()
    assert_array_equal(expected.canonical().array, expected.array)
    rng = np.random.default_rng(0)
    for stored in ORIENTATIONS:
        array, exact = stored_as(phantom(), affine, stored)
        rounded = exact * (1 + rng.normal(0, 1e-7, (4, 4)))
        assert_array_equal(Volume(array, rounded).canonical().array, expected.array)


@pytest.mark.parametrize("affine", [oblique(0.3), *TIES[:2]])
def test_reordering_like_another_storage_order(affine):
    one = Volume(*stored_as(phantom(), affine, ORIENTATIONS[29]))
    for stored in ORIENTATIONS:
        other = Volume(*stored_as(phantom(), affine, stored))
        assert_array_equal(one.reordered_like(other), other.array)
        assert_array_equal(one.resampled_like(other, nearest=True), other.array, strict=True)


def test_other_points_cannot_be_reordered():
    volume = Volume(phantom(), oblique())
    assert volume.reordered_like(Volume(phantom(), oblique() @ from_matvec(np.eye(3), (0.5, 0, 0)))) is None
    assert volume.reordered_like(Volume(phantom((7, 6, 4)), oblique())) is None
    assert volume.reordered_like(Volume(phantom(), np.diag([-1, 1, 1, 1]) @ oblique())) is None


def test_grids_match_to_a_hundredth_of_a_voxel_at_every_corner():
    grid = Grid((101, 6, 5), oblique())
    for change, matches in [
        (from_matvec(np.eye(3), (0.009, 0, -0.009)), True),
        (from_matvec(np.eye(3), (0, 0.011, 0)), False),
        (np.diag([1.00009, 1, 1, 1]), True),
        (np.diag([1.00011, 1, 1, 1]), False),
    ]:
        assert grid.matches(Grid(grid.shape, grid.affine @ change)) == matches


def test_shear_lengthens_a_step_and_keeps_the_volume():
    grid = Grid((2, 2, 2), oblique(0.75))
    assert_allclose(grid.spacing_mm, (0.8, 1.25, 3.75))
    assert_allclose(grid.voxel_ml, 0.003)


def test_linear_resampling_follows_the_world_between_random_grids():
    rng = np.random.default_rng(2)
    for _ in range(10):
        grids = [
            Grid((9, 8, 7), oblique(rng.uniform(0, 0.3), rng.uniform(-25, 25, 3), rng.uniform(0.8, 2, 3)))
            for _ in range(2)
        ]
        source, target = (Volume(ramp(grid), grid.affine) for grid in grids)
        result = source.resampled_like(target, nearest=False, fill=-999)[0]
        indices = apply_affine(np.linalg.inv(source.affine), world_of(target.grid))
        beyond = (np.abs(indices - [4, 3.5, 3]) - [4, 3.5, 3]).max(axis=-1)
        assert (beyond < 0).any()
        assert_allclose(result[beyond < 0], target.array[0][beyond < 0], atol=1e-3)
        assert_array_equal(result == -999, beyond > 0.5)


def test_resampling_there_and_back_leaves_a_blob_in_place():
    grid = Grid((100, 101, 107), oblique(spacing=(1, 1, 1)))
    blob = np.exp(-np.square(np.moveaxis(np.indices(grid.shape), 0, -1) - (30, 60, 75)).sum(axis=-1) / 50)
    scan = Volume(blob, grid.affine)
    other = Volume(np.zeros((83, 100, 119), bool), oblique(spacing=(1.2, 1.01, 0.9)))
    back = other.with_array(scan.resampled_like(other, nearest=False)).resampled_like(scan, nearest=False)[0]
    assert back.shape == grid.shape
    assert_allclose([(back * axis).sum() / back.sum() for axis in np.indices(grid.shape)], (30, 60, 75), atol=0.1)


def test_nearest_resampling_invents_no_label():
    labels = Volume(np.array([0, 7, 1000], np.uint16)[phantom() % 3], oblique())
    result = labels.resampled_like(Volume(phantom((9, 9, 9)), oblique(0.2, spacing=(0.5, 0.7, 1))), nearest=True)
    assert np.unique(result).tolist() == [0, 7, 1000]


@pytest.mark.parametrize(
    ("array", "affine"),
    [
        (np.zeros((4, 4)), np.eye(4)),
        (np.zeros((4, 0, 4)), np.eye(4)),
        (phantom(), np.eye(3)),
        (phantom(), np.diag([1, 0, 1, 1])),
        (phantom(), np.full((4, 4), np.nan)),
    ],
)
def test_voxels_without_a_place_are_refused(array, affine):
    with pytest.raises(InputError):
        Volume(array, affine)


def test_other_voxels_must_fit_the_grid():
    with pytest.raises(ValueError, match="does not fit"):
        Volume(phantom(), oblique()).with_array(phantom().T)
