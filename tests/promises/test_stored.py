"""What each released format stored still loads, resumes and predicts the same."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import segattn
from segattn.model_folder import FORMAT_VERSION
from tests.promises.store import STEPS
from tests.workflows.runs import curves, record

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    return shutil.copytree(Path(__file__).with_name(f"format{request.param}"), tmp_path / "stored")


def error_of(model, stored):
    expected = np.load(stored / "lesion_probability.npy")
    assert expected.min() < 0.1 and expected.max() > 0.5
    scan = stored / "data/images/phantom0.nii.gz"
    result = segattn.load_model(model, device="cpu").predict(scan, probabilities=True, precision="fp32")
    return np.abs(result.probabilities.array[1] - expected)


def test_a_model_gives_the_stored_prediction(stored):
    assert error_of(stored / "model", stored).max() < 1e-3


def test_a_paused_run_goes_on_from_its_checkpoint(stored, capsys):
    before = curves(stored / "run", "step")
    run = segattn.train(stored / "data", stored / "run", resume=True)
    assert (run.finished, run.steps) == (True, STEPS) and "goes on from step 2" in capsys.readouterr().err
    assert curves(stored / "run", "step")[: len(before)] == before
    # Another processor rounds otherwise, and training carries that forward.
    assert error_of(stored / "run", stored).mean() < 0.01


def test_a_config_gives_the_stored_plan(cli, stored):
    plan = json.loads(cli("plan", stored / "data", "--config", stored / "run/config.yaml", "--json").out)
    expected = record(stored, "run/plan.json")
    assert all(plan[key] == expected[key] for key in expected.keys() - {"reasons"})


def test_a_run_of_a_newer_format_is_refused_with_advice(stored):
    (stored / "run/environment.json").write_text(json.dumps({"format_version": 99, "requested": {}}))
    with pytest.raises(segattn.InputError, match="Upgrade segattn"):
        segattn.train(stored / "data", stored / "run", resume=True)
