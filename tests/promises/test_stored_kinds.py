"""The kinds of model, study and output that came with format 2 still open, go on and predict the same."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import segattn
from segattn.inference.model_folder import FORMAT_VERSION
from tests.promises.store_kinds import MODELS, compare_tasks, lesion_probability, predict_batch
from tests.workflows.runs import record

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")


@pytest.fixture(params=range(2, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    return shutil.copytree(Path(__file__).with_name(f"format{request.param}"), tmp_path / "stored")


@pytest.mark.parametrize("name", MODELS)
def test_a_packed_model_gives_the_stored_prediction(stored, name):
    expected = np.load(stored / "packed_lesions.npz")[name]
    assert np.ptp(expected) > 0.1
    assert np.abs(lesion_probability(stored / "packed" / f"{name}.zip", stored) - expected).max() < 1e-3


def test_a_model_keeps_its_colours_its_codes_and_what_is_typical(stored):
    with zipfile.ZipFile(stored / "packed/described.zip") as packed:
        expected = json.loads(packed.read("model.json"))
    segattn.load_model(stored / "packed/described.zip").save(stored / "saved")
    found = record(stored, "saved/model.json")
    for key in ("colours", "codes", "typical"):
        assert expected[key] and found[key] == expected[key]


def test_a_folder_of_predictions_goes_on_with_the_case_that_it_lacks(stored):
    tables = [stored / "predictions" / name for name in ("volumes.csv", "review.csv")]
    kept = [line for table in tables for line in table.read_text().splitlines() if not line.startswith("phantom1")]
    (stored / "predictions/phantom1.nii.gz").unlink()
    result = predict_batch(stored, resume=True)
    assert [path.name for path in result.written] == ["phantom1.nii.gz"] and len(result.skipped) == 2
    assert set(kept) < {line for table in tables for line in table.read_text().splitlines()}


def test_a_study_of_tasks_trains_nothing_again_and_keeps_another_tools_arm(stored):
    expected = {name: arm["dice"] for name, arm in record(stored, "study_of_tasks/results.json")["arms"].items()}
    arms = compare_tasks(stored, stored / "study_of_tasks").arms
    assert {name: arm.dice for name, arm in arms.items()} == pytest.approx(expected)
    assert list(arms) == ["none", "se", "tool"] and not list(stored.glob("study_of_tasks/tasks/*/runs"))
    assert segattn.status(stored / "study_of_tasks").state == "finished"
