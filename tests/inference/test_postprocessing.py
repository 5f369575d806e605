import numpy as np
import pytest
import torch
from scipy import ndimage

from segattn import InputWarning, Model, Volume
from segattn.data.cases import Case
from segattn.inference.postprocessing import keep_largest_parts
from segattn.runs.validation import validate
from segattn.runtime.progress import Progress
from segattn.volumes.labels import LabelMap
from tests.builders import random_model, smooth_scan


def test_only_the_named_label_loses_its_smaller_parts():
    mask = np.array([[[5, 0, 5, 5, 0, 9, 0, 9, 9], [0, 0, 0, 0, 5, 0, 0, 0, 0]]])
    assert keep_largest_parts(mask, LabelMap.parse({"a": [5], "b": [9]}), ["a"]) == {"a": 1}
    assert mask.tolist() == [[[0, 0, 5, 5, 0, 9, 0, 9, 9], [0, 0, 0, 0, 5, 0, 0, 0, 0]]]


@pytest.mark.parametrize("seed", range(30))
def test_slabs_find_the_same_largest_part_as_labelling_the_whole_mask(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr("segattn.inference.postprocessing._SLAB_VOXELS", int(rng.integers(1, 600)))
    shape = (14, 15, 1) if seed % 3 == 0 else (11, 12, 13)
    share = 0.38 if shape[2] == 1 else 0.1
    mask = rng.choice([0, -2, 300], shape, p=[1 - 2 * share, share, share]).astype(np.int16)[::-1]
    parts, _ = ndimage.label(mask == -2, np.ones((3, 3, 3)))
    sizes, before = np.bincount(parts.ravel())[1:], mask.copy()
    removed = keep_largest_parts(mask, LabelMap.parse({"a": [-2], "b": [300], "c": [4]}), ["a", "c"])
    (kept,) = np.unique(parts[mask == -2])
    assert sizes[kept - 1] == sizes.max() and removed == {"a": sizes.sum() - sizes.max()}
    np.testing.assert_array_equal(mask, np.where((parts == 0) | (parts == kept), before, 0))


def threshold_model(largest_part):
    """It finds label 1 wherever a scan is brighter than its mean."""
    model = random_model(gate="none", spacing_mm=[1, 1, 1])
    model.network.forward = lambda x: torch.cat([-x, x, -9 - x.abs()], 1)
    return Model(model._spec.model_copy(update={"largest_part": largest_part}), model.network, torch.device("cpu"))


def two_slabs():
    image = np.ones((20, 12, 8))
    image[2:5], image[10:11] = 9, 9
    return Volume(image, np.eye(4))


def test_prediction_says_when_much_is_removed_and_reports_the_volume_that_is_left():
    with pytest.warns(InputWarning, match="largest part of label a, which removed 25%"):
        result = threshold_model(["a"]).predict(two_slabs())
    assert result.volumes_ml["a"] == pytest.approx(3 * 12 * 8 / 1000)
    assert "removed 25%" in result.reasons[-1]


@pytest.mark.parametrize(("labelled_up_to", "expected"), [(5, ["a"]), (20, [])])
def test_it_is_adopted_only_where_validation_gains(labelled_up_to, expected):
    scan = two_slabs()
    reference = (scan.array[0] > 1).astype(np.uint8)
    reference[labelled_up_to:] = 0
    arguments = ([Case("x", ())], lambda _: (scan, reference), 2.0, Progress(False), np.inf, ["a", "b"])
    scored, adopted = validate(threshold_model([]), *arguments)
    assert (adopted, scored.evaluation.mean["dice"]) == (expected, 1)


def test_a_validation_that_the_clock_cuts_short_says_so_and_decides_nothing():
    scan = two_slabs()
    reference = np.zeros(scan.grid.shape, np.uint8)
    reference[2:5] = 1
    arguments = ([Case("x", ()), Case("y", ())], lambda _: (scan, reference), 2.0, Progress(False), 0, ["a"])
    with pytest.warns(InputWarning, match="after 1 of the 2"):
        scored, adopted = validate(threshold_model([]), *arguments)
    assert (adopted, "only 1 of 2" in scored.heading) == ([], True)


@pytest.mark.parametrize(("count", "with_maps"), [(4, 4), (12, 3)])
def test_of_many_cases_only_the_best_the_median_and_the_worst_get_attention_maps(count, with_maps, monkeypatch):
    model, scan, asked = random_model(spacing_mm=[1, 1, 1]), smooth_scan(affine=np.eye(4)), []
    predicted, predict = model.predict(scan).labels.array[0], model.predict
    monkeypatch.setattr(model, "predict", lambda *scan, **how: asked.append(how["attention"]) or predict(*scan, **how))

    def read(case):
        """A later case has lost more of its reference."""
        reference = predicted.copy()
        reference[: int(case.name)] = 0
        return scan, reference

    scored, _ = validate(
        model, [Case(str(index), ()) for index in range(count)], read, 2.0, Progress(False), np.inf, []
    )
    assert [case for _, case, _ in scored.examples()] == ["0", str(count // 2), str(count - 1)]
    assert (sum(asked), len(scored.evaluation.cases)) == (with_maps, count)
