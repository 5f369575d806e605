"""On thick slices the planner would choose 2D. A study must not compare dimensions by accident."""

import numpy as np
import pytest

import segattn
from tests.builders import blob_case, write_dataset
from tests.workflows.runs import record

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")
BRIEF = {"steps": 1, "seeds": 1, "device": "cpu", "progress": False, "overrides": {"plan.widths": [4, 8]}}


@pytest.fixture(scope="module")
def thick_slices(tmp_path_factory):
    cases = [blob_case(seed, (16, 16, 8)) for seed in range(10)]
    return write_dataset(tmp_path_factory.mktemp("data"), cases, np.diag([1, 1, 8, 1]))


def dimensions(study):
    return {name: arm["resolved"]["dim"] for name, arm in record(study, "study.json")["arms"].items()}


def test_an_arm_that_needs_3d_settles_it_for_the_control_and_for_later_arms(thick_slices, tmp_path):
    segattn.compare(thick_slices, tmp_path, arms={"deep": {"plan": {"patch_voxels": [16, 16, 8]}}}, **BRIEF)
    later = {"large": {"plan": {"batch_size": 3}}, "flat": {"dim": 2}}
    segattn.compare(thick_slices, tmp_path, arms=later, **BRIEF)
    assert dimensions(tmp_path) == {"none": 3, "deep": 3, "large": 3, "flat": 2}


def test_a_selection_takes_frequencies_of_three_indices(thick_slices, tmp_path):
    selection = segattn.select_frequencies(thick_slices, tmp_path, candidates=[[0, 0, 0], [0, 1, 0]], **BRIEF)
    assert selection.finished and set(dimensions(tmp_path).values()) == {3}
