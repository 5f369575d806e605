"""What release 0.1.0 began goes on with its own plan and recipe, although the planner would now choose others."""

import shutil
from pathlib import Path

import pytest

import segattn
from segattn.config.files import load_settings
from segattn.inference.tiling import Windows
from tests.promises.store import STUDY

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")
STORED = Path(__file__).with_name("format1")


def test_a_config_repeats_its_run_without_the_term_for_missed_labels(tmp_path):
    segattn.train(STORED / "data", tmp_path, config=STORED / "run/config.yaml", steps=1)
    training = load_settings(tmp_path / "config.yaml").training
    assert (training.missed_label_weight, training.foreground_fraction) == (0, 0.5)
    assert segattn.load_model(tmp_path)._spec.windows == Windows()


def test_a_new_arm_of_a_study_differs_from_the_control_only_in_its_gate(tmp_path):
    stored = shutil.copytree(STORED, tmp_path / "stored")
    arms = segattn.compare(stored / "data", stored / "study", **STUDY | {"gates": ["eca"]}).arms
    assert arms["eca"].changes == {"gate": "eca"}
