"""What release 0.1.0 stored from scans whose size it misread, and whose patients it did not see, still serves.

The scans are phantoms named `patientN_ED` and `patientN_ES`, with a unit sform and a pixdim of 1.5 × 1.5 × 10 mm.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import segattn
from tests.promises.store import OPTIONS, STUDY
from tests.workflows.runs import record

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format1_unit_sform"), tmp_path / "stored")


def lesion_error(model, stored):
    scan = stored / "data/images/patient1_ED.nii.gz"
    result = segattn.load_model(model, device="cpu").predict(scan, probabilities=True, precision="fp32")
    return np.abs(result.probabilities.array[1] - np.load(stored / "lesion.npy")), result


def test_the_model_predicts_as_it_did_and_gives_true_volumes(stored):
    error, result = lesion_error(stored / "model", stored)
    assert error.max() < 1e-3
    voxels = np.count_nonzero(result.labels.array)
    assert voxels and sum(result.volumes_ml.values()) == pytest.approx(voxels * 1.5 * 1.5 * 10 / 1000)


def test_the_paused_run_goes_on_with_its_own_plan_and_split(stored):
    run = segattn.train(stored / "data", stored / "run", resume=True, **OPTIONS)
    assert list(run.validation.cases) == ["patient2_ED"]
    # Another processor rounds otherwise, and training carries that forward.
    assert lesion_error(run, stored)[0].mean() < 0.01


def test_its_config_repeats_its_plan_and_a_new_request_gets_the_true_size(stored):
    plan = segattn.plan(stored / "data", config=stored / "run/config.yaml").model_dump(mode="json")
    expected = record(stored, "run/plan.json")
    assert all(plan[key] == expected[key] for key in expected.keys() - {"reasons"}) and not plan["calibrated"]
    assert segattn.plan(stored / "data", init=stored / "model", steps=1).spacing_mm == [1.5, 1.5, 10]


def test_the_study_keeps_its_scores_and_can_grow(stored):
    before = record(stored, "study/results.json")["arms"]["se"]["seed_dice"]
    for _ in range(2):
        arms = segattn.compare(stored / "data", stored / "study", **STUDY | {"steps": 2}).arms
        assert len(arms["se"].seed_dice) == 2 and list(arms["se"].seed_dice[:1]) == before
    assert record(stored, "study/runs/se/seed1/split.json")["validation"] == ["patient2_ED"]
