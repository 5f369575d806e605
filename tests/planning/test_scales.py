"""Plans for intensities on several scales, for nnU-Net's channel names, and for pixels of any size."""

from dataclasses import replace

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


@pytest.mark.parametrize("channels", [("CT",), ()])
def test_cts_among_mrs_are_scaled_one_by_one(channels):
    mixed = measured(channels, [*map(ct, range(5)), *map(mr, range(3))])
    plan = planned(mixed)
    assert plan.normalization[0].kind == "zscore" and "3 of the 8 scans" in plan.reasons["normalization"]
    assert planned(mixed, plan__normalization="ct").normalization[0].kind == "ct"


def test_one_stray_scan_does_not_cost_the_others_their_window():
    assert planned(measured(("CT",), [*map(ct, range(11)), mr()])).normalization[0].kind == "ct"


@pytest.mark.parametrize(
    ("name", "scan", "divisor"), [("noNorm", ct(), 1), ("nonorm", mr() / 1e3, 1), ("rgb_to_0_1", windowed(), 255)]
)
def test_nnunet_names_are_followed(name, scan, divisor):
    plan = planned(measured((name,), [scan]))
    np.testing.assert_allclose(preprocess(Volume(scan, np.eye(4)), plan)[0], scan / divisor, rtol=1e-6)
    assert name in plan.reasons["normalization"]


@pytest.mark.parametrize(("name", "followed"), [("zscore", True), ("rescale_to_0_1", False), ("rgb_to_0_1", False)])
def test_the_plan_says_which_names_are_not_followed(name, followed):
    plan = planned(measured((name,), [ct()]))
    assert plan.normalization[0].kind == "zscore" and name in plan.reasons["normalization"]
    assert ("not followed" not in plan.reasons["normalization"]) == followed


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mm", [1e-4, 0.3, 7])
@pytest.mark.parametrize("work", [1e7, 1e11])
def test_a_picture_of_any_size_is_planned_as_it_is_in_pixels(mm, work):
    def plan_at(size):
        pictures = recorded((2000, 1500, 1), (size, size, 1))
        structure = replace(pictures.cases[0].structures[1], chord_mm=np.array([60 * size, 60 * size, 1]))
        return planned(replace(pictures, cases=[replace(pictures.cases[0], structures={1: structure})] * 5), work)

    plan, in_pixels = plan_at(mm), plan_at(1)
    np.testing.assert_allclose(plan.spacing_mm, np.array(in_pixels.spacing_mm) * [mm, mm, 1], rtol=1e-5)
    assert plan.model_dump(exclude={"spacing_mm"}) == in_pixels.model_dump(exclude={"spacing_mm"})
