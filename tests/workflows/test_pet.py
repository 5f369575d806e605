import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import segattn
from tests.builders import blob_case, random_model, save, write_dataset
from tests.io.builders import oblique, refusal
from tests.io.test_suv import save_pet
from tests.workflows.runs import record, train

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")


def pet_dataset(folder, **last):
    """A stored 500 is SUV 1."""
    for seed in range(4):
        image, mask = blob_case(seed)
        save_pet(folder / f"images/p{seed}", (5 * image + 2000 * mask).astype(np.int16), **last if seed == 3 else {})
        save(folder / f"labels/p{seed}.nii.gz", mask, oblique())
    return folder


def highest(report):
    return report.summary["channels"][0]["highest"]["min"]


def test_a_dataset_is_converted_whole_or_not_at_all(tmp_path):
    data = pet_dataset(tmp_path / "whole")
    assert 6 < highest(segattn.check(data)) < 7
    assert highest(segattn.check(data, overrides={"suv": False})) > 15_000
    report = segattn.check(pet_dataset(tmp_path / "lacking", PatientWeight=None))
    assert highest(report) > 15_000
    assert any("PatientWeight" in each.cause and each.file.endswith("p3") for each in report.problems)


def test_prediction_converts_just_where_the_model_records_suv(tmp_path):
    series, lacking = save_pet(tmp_path / "whole"), save_pet(tmp_path / "lacking", PatientWeight=None)
    assert_allclose(random_model(suv=True).predict(series).scan.array, 2)
    assert "PatientWeight" in refusal(random_model(suv=True).predict, lacking)
    assert_array_equal(random_model().predict(lacking).scan.array, 5000)
    assert_array_equal(random_model(suv=True).predict(save(tmp_path / "a.nii", np.full((3, 2, 2), 7.0))).scan.array, 7)


@pytest.mark.slow
def test_a_model_records_whether_it_was_trained_on_suv(tmp_path):
    in_suv = [(image / 100 + 4 * mask - 0.8, mask) for image, mask in map(blob_case, range(4))]
    train(write_dataset(tmp_path / "nifti", in_suv), tmp_path / "a", steps=1)
    train(pet_dataset(tmp_path / "series"), tmp_path / "b", steps=1)
    train(tmp_path / "series", tmp_path / "c", steps=1, overrides={"suv": False})
    assert [record(tmp_path / run, "model/model.json")["plan"]["suv"] for run in "abc"] == [True, True, False]
