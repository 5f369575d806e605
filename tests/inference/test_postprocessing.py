import numpy as np
import pytest
import torch

from segattn import InputWarning, Model, Volume
from segattn.data.cases import Case
from segattn.inference.postprocessing import keep_largest_parts
from segattn.labels import LabelMap
from segattn.progress import Progress
from segattn.workflows.scoring import score_cases
from tests.builders import random_model, smooth_scan


def test_only_the_named_label_loses_its_smaller_parts():
    mask = np.array([[[5, 0, 5, 5, 0, 9, 0, 9, 9], [0, 0, 0, 0, 5, 0, 0, 0, 0]]])
    assert keep_largest_parts(mask, LabelMap.parse({"a": [5], "b": [9]}), ["a"]) == {"a": 1}
    assert mask.tolist() == [[[0, 0, 5, 5, 0, 9, 0, 9, 9], [0, 0, 0, 0, 5, 0, 0, 0, 0]]]


def test_prediction_says_when_much_is_removed_and_reports_the_volume_that_is_left(monkeypatch):
    model = random_model(spacing_mm=[1, 1, 1])
    model = Model(model._spec.model_copy(update={"largest_part": ["a"]}), model.network, torch.device("cpu"))
    monkeypatch.setattr(model.network, "forward", lambda x: torch.cat([-x, x, -9 - x.abs()], 1))
    image = np.ones((20, 12, 8))
    image[2:5], image[10:11] = 9, 9
    with pytest.warns(InputWarning, match="largest part of a, which removed 25%"):
        result = model.predict(Volume(image, np.eye(4)))
    assert result.volumes_ml["a"] == pytest.approx(3 * 12 * 8 / 1000)


@pytest.mark.filterwarnings("ignore::segattn.InputWarning")
@pytest.mark.parametrize("in_one_piece", [True, False])
def test_it_is_adopted_only_where_validation_gains(in_one_piece):
    model, scan = random_model(), smooth_scan(affine=np.eye(4))
    pruning = Model(model._spec.model_copy(update={"largest_part": ["a", "b"]}), model.network, torch.device("cpu"))
    plain = model.predict(scan).labels.array[0]
    pruned = pruning.predict(scan).labels.array[0]
    reference = pruned if in_one_piece else plain

    def read(_):
        return Volume(scan.array, scan.affine), reference

    scored, adopted = score_cases(model, [Case("x", ())], read, Progress(False), np.inf, ["a", "b"])
    assert (adopted, scored.evaluation.mean["dice"]) == (["a", "b"] if in_one_piece else [], 1)
