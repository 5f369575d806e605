"""The grid follows from what a patch must see, and from what survives resampling."""

import numpy as np
import pytest
from scipy import ndimage

from segattn import Volume
from segattn.planning.fingerprint import Fingerprint, measure
from segattn.planning.spacing import surviving_dice
from segattn.volumes.labels import LabelMap
from tests.builders import dice
from tests.planning.test_planner import planned, recorded

TWO_MINUTES = 2**26


def ellipsoid(radii, shape=(60, 60, 60)):
    offsets = np.indices(shape).T - np.array(shape) / 2 + 0.3
    return (np.linalg.norm(offsets / radii, axis=-1) < 1).T


@pytest.mark.parametrize("radii", [(20, 20, 20), (8, 8, 8), (25, 12, 5), (4, 4, 25)])
@pytest.mark.parametrize("factor", [3, 5])
def test_the_dice_that_survives_is_that_of_a_real_round_trip(radii, factor):
    mask = ellipsoid(radii)
    fingerprint = Fingerprint((), LabelMap.of_values([1]), [measure(Volume(mask * 1.0, np.eye(4)), mask.astype(int))])
    scores = []
    for shift in np.random.default_rng(0).integers(factor, size=(8, 3)):
        moved = np.roll(mask, shift, (0, 1, 2))
        coarse = moved[factor // 2 :: factor, factor // 2 :: factor, factor // 2 :: factor]
        scores.append(dice(moved, ndimage.zoom(coarse, factor, order=0, grid_mode=True, mode="nearest")))
    estimate = surviving_dice(fingerprint.label_sizes[0], np.ones(3), np.full(3, factor))
    assert 1 - estimate == pytest.approx(1 - np.mean(scores), rel=0.25)


def test_a_patch_holds_a_structure_that_fills_the_picture_and_the_reason_gives_its_size():
    plan = planned(recorded((800, 540, 1), (1, 1, 1), chord_mm=[320, 320, 1], extent_mm=[400, 400, 1]), TWO_MINUTES)
    assert min(np.multiply(plan.patch_voxels, plan.spacing_mm[:2])) > 400
    assert "about 400 mm across" in plan.reasons["spacing_mm"]


def test_a_vessel_keeps_its_pixels_however_far_it_runs():
    plan = planned(recorded((800, 540, 1), (1, 1, 1), chord_mm=[5, 5, 1], extent_mm=[700, 500, 1]), TWO_MINUTES)
    assert plan.spacing_mm == [1, 1, 1]
    assert "about 5 mm thick" in plan.reasons["spacing_mm"]


def test_an_organ_gets_a_coarser_grid_than_a_lesion_in_the_same_scans():
    organ, lesion = (
        planned(recorded((512, 512, 200), (0.8, 0.8, 1.5), chord_mm=size, extent_mm=1.5 * size)) for size in (80, 5)
    )
    assert min(organ.spacing_mm) > 3
    assert max(lesion.spacing_mm) <= 1.5


@pytest.mark.parametrize("work", [TWO_MINUTES / 8, TWO_MINUTES, 1e12])
@pytest.mark.parametrize("dim", [2, 3])
def test_thick_slices_of_one_thickness_are_never_resampled(work, dim):
    assert planned(recorded((256, 216, 10), (1.5, 1.5, 10), extent_mm=70), work, dim=dim).spacing_mm[2] == 10
