"""Plans for intensities on several scales, for nnU-Net's channel names, and for pixels of any size."""

import numpy as np
import pytest

from segattn import Volume
from segattn.data.preprocess import preprocess
from segattn.planning.fingerprint import Fingerprint, measure
from segattn.volumes.labels import LabelMap
from tests.planning.test_planner import planned, recorded
from tests.volumes.test_hounsfield import ct, mr, organ, windowed


def measured(channels, scans):
    return Fingerprint(channels, LabelMap.of_values([1]), [measure(Volume(scan, np.eye(4)), organ()) for scan in scans])


def normalised(scan, plan):
    return preprocess(Volume(scan, np.eye(4)), plan)[0]


@pytest.mark.parametrize("channels", [("CT",), ()])
def test_cts_among_mrs_get_the_window_of_cts_alone_and_the_mrs_a_z_score(channels):
    cts, mrs = [*map(ct, range(5))], [*map(mr, range(3))]
    mixed = measured(channels, cts + mrs)
    plan = planned(mixed)
    assert "3 of the 8 scans" in plan.reasons["normalization"]
    np.testing.assert_allclose(normalised(ct(9), plan), normalised(ct(9), planned(measured(channels, cts))), atol=1e-5)
    np.testing.assert_allclose(normalised(mr(9), plan), normalised(mr(9), planned(measured((), mrs))), atol=1e-5)
    assert planned(mixed, plan__normalization="ct").normalization[0].kind == "ct"


def test_among_mrs_a_ct_that_is_cropped_to_the_body_gets_the_window_too():
    plan = planned(measured((), [*map(ct, range(5)), *map(mr, range(3))]))
    without_air = np.where(ct(9) < -500, np.random.default_rng(0).normal(-100, 10, ct(9).shape), ct(9))
    inside = organ() == 1
    np.testing.assert_allclose(normalised(without_air, plan)[inside], normalised(ct(9), plan)[inside], atol=1e-5)


@pytest.mark.parametrize("offsets", [[0, 0, 0, 1024], [0, 1024, 1024, 1024]])
def test_where_some_cts_have_an_offset_all_are_seen_alike(offsets):
    plan = planned(measured(("CT",), [ct(seed) + offset for seed, offset in enumerate(offsets)]))
    np.testing.assert_allclose(normalised(ct(9) + 1024, plan), normalised(ct(9), plan), atol=1e-3)
    assert abs(normalised(ct(9), plan)[organ() == 1].mean()) < 0.5


def test_unnamed_cts_with_an_offset_are_seen_as_they_would_be_without_it():
    plain, offset = (planned(measured((), [ct(seed) + shift for seed in range(3)])) for shift in (0, 1024))
    # The window is widened by a share of the scans' range, and in HU that range ends at air.
    np.testing.assert_allclose(normalised(ct(9) + 1024, offset), normalised(ct(9), plain), atol=0.1)


def test_cts_that_share_an_8_bit_window_keep_their_grey_levels_whatever_else_a_scan_shows():
    plan = planned(measured((), [*map(windowed, range(3))]))
    scan, with_more_bone = windowed(9), windowed(9)
    with_more_bone[11:13, 3:13] = 255
    inside = organ() == 1
    np.testing.assert_array_equal(normalised(scan, plan)[inside], normalised(with_more_bone, plan)[inside])


def test_a_ct_window_holds_a_small_label_that_is_brighter_than_all_others():
    scan = np.random.default_rng(0).normal(60, 10, (16, 16, 8))
    scan[0], mask = -1000, organ()
    scan[12, 12, 4], mask[12, 12, 4] = 900, 2
    others = [measure(Volume(ct(seed), np.eye(4)), organ()) for seed in range(30)]
    cases = [measure(Volume(scan, np.eye(4)), mask), *others]
    assert planned(Fingerprint(("CT",), LabelMap.of_values([1, 2]), cases)).normalization[0].high >= 900


def test_one_stray_scan_does_not_cost_the_others_their_window():
    assert planned(measured(("CT",), [*map(ct, range(11)), mr()])).normalization[0].kind == "ct"


@pytest.mark.parametrize(
    ("name", "scan", "divisor"), [("noNorm", ct(), 1), ("nonorm", mr() / 1e3, 1), ("rgb_to_0_1", windowed(), 255)]
)
def test_nnunet_names_are_followed(name, scan, divisor):
    plan = planned(measured((name,), [scan]))
    np.testing.assert_allclose(normalised(scan, plan), scan / divisor, rtol=1e-6)
    assert name in plan.reasons["normalization"]


def test_the_name_rescale_to_0_1_maps_each_scans_extremes():
    scan = ct()
    plan = planned(measured(("rescale_to_0_1",), [scan]))
    np.testing.assert_allclose(normalised(scan, plan), (scan - scan.min()) / np.ptp(scan), atol=1e-6)


@pytest.mark.parametrize(("name", "followed"), [("zscore", True), ("rgb_to_0_1", False)])
def test_the_plan_says_which_names_are_not_followed(name, followed):
    plan = planned(measured((name,), [ct()]))
    assert plan.normalization[0].kind == "zscore" and name in plan.reasons["normalization"]
    assert ("not followed" not in plan.reasons["normalization"]) == followed


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mm", [1e-4, 0.3, 7])
@pytest.mark.parametrize("work", [1e7, 1e11])
def test_a_picture_of_any_size_is_planned_as_it_is_in_pixels(mm, work):
    def plan_at(size):
        sizes = {"chord_mm": [60 * size, 60 * size, 1], "extent_mm": [200 * size, 200 * size, 1]}
        return planned(recorded((2000, 1500, 1), (size, size, 1), **sizes), work)

    plan, in_pixels = plan_at(mm), plan_at(1)
    np.testing.assert_allclose(plan.spacing_mm, np.array(in_pixels.spacing_mm) * [mm, mm, 1], rtol=1e-5)
    assert plan.model_dump(exclude={"spacing_mm", "reasons"}) == in_pixels.model_dump(exclude={"spacing_mm", "reasons"})
