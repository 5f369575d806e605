"""What each released format stored still loads, resumes and predicts the same."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import segattn
from segattn.model_folder import FORMAT_VERSION
from segattn.workflows.run_folder import RUN_FORMAT_VERSION
from segattn.workflows.study_folder import STUDY_FORMAT_VERSION
from tests.promises.store import STEPS, STUDY, lesion_probability
from tests.workflows.runs import curves, record

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")


@pytest.fixture(params=range(1, max(FORMAT_VERSION, RUN_FORMAT_VERSION, STUDY_FORMAT_VERSION) + 1))
def stored(request, tmp_path):
    return shutil.copytree(Path(__file__).with_name(f"format{request.param}"), tmp_path / "stored")


def error_of(model, stored, like="model"):
    expected = np.load(stored / f"{like}_lesion.npy")
    assert expected.min() < 0.1 and expected.max() > 0.5
    return np.abs(lesion_probability(model, stored) - expected)


@pytest.mark.parametrize("name", ["model", "ensemble"])
def test_a_model_gives_the_stored_prediction(stored, name):
    assert error_of(stored / name, stored, like=name).max() < 1e-3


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


def test_a_study_trains_nothing_again_and_gives_the_stored_result(stored):
    expected = record(stored, "study/results.json")["arms"]
    arms = segattn.compare(stored / "data", stored / "study", **STUDY).arms
    assert {name: arm.dice for name, arm in arms.items()} == pytest.approx({k: v["dice"] for k, v in expected.items()})
    assert not (stored / "study/runs").exists()


def test_the_attributes_that_only_an_instance_has_are_there(stored):
    data = segattn.SegmentationDataModule(stored / "data", config=stored / "run/config.yaml")
    model = segattn.load_model(stored / "model")
    assert data.plan.widths == model.plan.widths
    assert isinstance(segattn.SegmentationModule(model.network).network, segattn.UNet)
    gate = segattn.create_gate("se", spatial_dims=2, channels=4)
    assert gate.features.channels == 4 and gate.paper and gate.attends_to


def test_a_run_of_a_newer_format_is_refused_with_advice(stored):
    (stored / "run/environment.json").write_text(json.dumps({"format_version": 99, "requested": {}}))
    with pytest.raises(segattn.InputError, match="Upgrade segattn"):
        segattn.train(stored / "data", stored / "run", resume=True)
