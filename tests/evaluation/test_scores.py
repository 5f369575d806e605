import json
import re

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.metrics import compute_average_surface_distance, compute_hausdorff_distance, compute_surface_dice
from scipy import ndimage, stats
from scipy.spatial.distance import cdist

import segattn
from segattn import InputError, InputWarning
from segattn.evaluation.metrics import METRICS, Metric, score_masks
from segattn.evaluation.scores import ABSENT, score_case
from segattn.evaluation.statistics import auroc, mean_interval
from segattn.evaluation.summary import summarize
from segattn.volumes.geometry import Grid
from segattn.volumes.labels import LabelMap
from tests.builders import dice, oblique_affine, save, stored_as

SHAPE, SPACING = (20, 16, 12), (0.5, 1.0, 3.0)
ONE = LabelMap.of_values([1])


def box(x=slice(2, 8), y=slice(2, 8), z=slice(2, 6), value=1):
    mask = np.zeros(SHAPE, np.uint8)
    mask[x, y, z] = value
    return mask


def score(predicted, reference, labels=ONE, tolerance_mm=2):
    return score_case(predicted, reference, Grid(reference.shape, oblique_affine(SPACING)), labels, tolerance_mm)


@pytest.fixture
def evaluate(tmp_path):
    def run(pairs, **options):
        for name, masks in pairs.items():
            for folder, mask in zip(("predicted", "references"), masks, strict=True):
                (tmp_path / folder).mkdir(exist_ok=True)
                if mask is not None:
                    save(tmp_path / folder / f"{name}.nii.gz", mask, oblique_affine(SPACING))
        return segattn.evaluate(tmp_path / "predicted", tmp_path / "references", **options)

    return run


def test_a_box_that_is_too_long_by_hand():
    expected = {"dice": 0.8, "iou": 2 / 3, "precision": 2 / 3, "recall": 1, "hd95_mm": 6}
    expected |= {"reference_ml": 144 * 0.0015, "predicted_ml": 216 * 0.0015}
    expected |= {"relative_volume_error": 0.5, "volume_error_ml": 72 * 0.0015}
    scores = score(box(z=slice(2, 8)), box())["1"]
    assert {metric: scores[metric] for metric in expected} == pytest.approx(expected)


@pytest.mark.parametrize(("tolerance_mm", "agreeing"), [(2.9, 0), (3, 0.8), (6, 1)])
@pytest.mark.parametrize("order", "CF")
def test_two_plates_by_hand(tolerance_mm, agreeing, order):
    """36 voxels 3 mm from the reference, 18 more at 6 mm, and the reference's 36 at 3 mm."""
    predicted, reference = box(z=3) + box(x=slice(2, 5), z=0), box(z=2)
    scores = score(predicted.copy(order), reference.copy(order), tolerance_mm=tolerance_mm)["1"]
    assert [scores[key] for key in ("assd_mm", "hd95_mm", "surface_dice")] == pytest.approx([3.6, 6, agreeing])


def test_distances_on_a_sheared_grid_equal_those_of_all_pairs():
    affine, rng = oblique_affine(SPACING), np.random.default_rng(0)
    affine[:3, 2] += 1.5 * affine[:3, 1]
    masks = [np.asfortranarray(ndimage.gaussian_filter(rng.normal(size=SHAPE), 2) > 0.05) for _ in range(2)]
    pairs = cdist(*(np.argwhere(mask & ~ndimage.binary_erosion(mask)) @ affine[:3, :3].T for mask in masks))
    nearest = np.append(pairs.min(0), pairs.min(1))
    scores = score_case(*(mask.view(np.uint8) for mask in masks), Grid(SHAPE, affine), ONE, 1.7)["1"]
    assert (scores["assd_mm"], scores["surface_dice"]) == pytest.approx((nearest.mean(), np.mean(nearest <= 1.7)))


def test_lesions_by_hand():
    """One is found in two pieces, one is missed, and one is invented. Two voxels that share a corner are one."""
    reference = box() + box(x=12, y=2, z=2) + box(x=13, y=3, z=3)
    predicted = box(x=slice(2, 4)) + box(x=slice(6, 10)) + box(x=18)
    expected = {"reference_lesions": 2, "missed_lesions": 1, "false_lesions": 1, "lesion_recall": 1 / 2}
    expected |= {"lesion_precision": 2 / 3, "lesion_f1": 4 / 7, "lesion_dice": (2 * 4 / 12 + 0 + 0) / 3}
    scores = score(predicted, reference)["1"]
    assert {metric: scores[metric] for metric in expected} == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_lesion_dice_equals_a_plain_loop(seed):
    rng, corners = np.random.default_rng(seed), np.ones((3, 3, 3))
    a, b = (ndimage.gaussian_filter(rng.normal(size=SHAPE), 1) > 0.2 for _ in range(2))
    (parts, count), (lesions, wanted) = ndimage.label(a, corners), ndimage.label(b, corners)
    each = [dice(lesions == n, np.isin(parts, parts[lesions == n]) & a) for n in range(1, wanted + 1)]
    each += [0 for n in range(1, count + 1) if not b[parts == n].any()]
    assert 0 < score(a.astype(int), b.astype(int))["1"]["lesion_dice"] == pytest.approx(np.mean(each))


@pytest.mark.parametrize("shape", [SHAPE, (30, 30, 1)])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_surface_scores_equal_monais(seed, shape):
    rng = np.random.default_rng(seed)
    a, b = (ndimage.gaussian_filter(rng.normal(size=shape), 2) > 0.03 for _ in range(2))
    tensors = [torch.from_numpy(mask.squeeze())[None, None] for mask in (a, b)]
    spacing = list(SPACING[: tensors[0].ndim - 2])
    expected = compute_hausdorff_distance(*tensors, include_background=True, percentile=95, spacing=spacing)
    options, scores = {"include_background": True, "spacing": spacing}, score(a.astype(int), b.astype(int))["1"]
    assert scores["hd95_mm"] == pytest.approx(expected.item(), abs=1e-4)
    average = compute_average_surface_distance(*tensors, symmetric=True, **options)
    assert scores["assd_mm"] == pytest.approx(average.item(), abs=1e-4)
    assert scores["surface_dice"] == pytest.approx(compute_surface_dice(*tensors, [2], **options).item())


def test_a_far_island_on_thick_slices_counts_in_millimetres():
    assert score(box() + box(z=slice(11, 12)), box())["1"]["hd95_mm"] == pytest.approx(18)


def test_ignored_voxels_count_nowhere():
    reference = box() + box(z=slice(6, 12), value=9)
    scores = score(box(z=slice(2, 10)), reference, LabelMap.parse({"a": 1, "ignore": 9}))
    assert (scores["a"]["dice"], scores["a"]["hd95_mm"]) == (1, 0)


def test_empty_masks(evaluate):
    empty = np.zeros(SHAPE, np.uint8)
    result = evaluate({"hit": (box(), box()), "miss": (empty, box()), "alarm": (box(), empty), "none": (empty, empty)})
    diagonal = np.linalg.norm((np.array(SHAPE) - 1) * SPACING)
    miss, alarm, none = (result.cases[name]["1"] for name in ("miss", "alarm", "none"))
    assert (miss["dice"], miss["precision"], miss["hd95_mm"]) == (0, 0, pytest.approx(diagonal))
    assert (alarm["dice"], alarm["recall"], alarm["predicted_ml"]) == (0, None, pytest.approx(0.216))
    for scores in (miss, alarm):
        assert [scores[key] for key in ("surface_dice", "lesion_dice", "lesion_f1", "lesion_precision")] == [0] * 4
        assert (scores["assd_mm"], scores["volume_error_ml"]) == pytest.approx((diagonal, 0.216))
    assert (miss["lesion_recall"], miss["relative_volume_error"], miss["missed_lesions"]) == (0, 1, 1)
    assert (alarm["lesion_recall"], alarm["relative_volume_error"], alarm["false_lesions"]) == (None, None, 1)
    assert none["dice"] is none["hd95_mm"] is None
    assert result.mean["dice"] == pytest.approx(1 / 3)
    assert [result.labels["1"][count] for count in ("misses", "false_alarms", "both_empty")] == [1, 1, 1]
    json.dumps(result.to_json(), allow_nan=False)


def test_the_mean_averages_the_labels_means(evaluate):
    rare = box() + box(x=slice(12, 14), value=2)
    result = evaluate({"a": (box(), box()), "b": (box(), box()), "c": (box(), rare)})
    assert result.mean["dice"] == 0.5
    assert result.cases["a"]["2"]["dice"] is None


def test_named_merged_and_nested_labels(evaluate):
    reference = box(value=2) + box(x=slice(8, 14), value=4)
    labels = {"whole": [1, 2, 4], "core": [1, 4]}
    result = evaluate({"a": (box(x=slice(2, 14), value=1), reference)}, config={"labels": labels})
    assert {name: scores["dice"] for name, scores in result.labels.items()} == {
        "whole": 1,
        "core": pytest.approx(2 / 3),
    }
    with pytest.warns(InputWarning, match=r"values \[2\]"):
        evaluate({}, config={"labels": {"core": [1, 4]}})


def test_a_missing_prediction_is_refused_unless_it_is_to_be_a_miss(evaluate):
    pairs = {"a": (box(), box()), "b": (None, box())}
    with pytest.raises(InputError, match=r"1 of the 2 references: b.*--allow-missing"):
        evaluate(pairs)
    with pytest.warns(InputWarning, match="no prediction.*: b"):
        assert evaluate(pairs, allow_missing=True).mean["dice"] == 0.5


def test_another_storage_order_is_the_same_but_another_place_is_refused(evaluate, tmp_path):
    expected = evaluate({"a": (box(z=slice(2, 8)), box())})
    path = tmp_path / "predicted" / "a.nii.gz"
    nib.save(stored_as(box(z=slice(2, 8)), oblique_affine(SPACING), [[1, -1], [2, 1], [0, -1]]), path)
    assert evaluate({}).cases["a"]["1"] == pytest.approx(expected.cases["a"]["1"])
    save(path, box(), oblique_affine(SPACING) @ np.diag([-1, 1, 1, 1]))
    with pytest.raises(InputError, match="different grids"):
        evaluate({})
    with pytest.warns(InputWarning, match="voxel by voxel"):
        assert evaluate({}, config={"grid_mismatch": "trust"}).mean["dice"] == 1


@pytest.mark.parametrize(
    ("declared", "keys"), [({"a": 1, "b": 2}, ["1", "2"]), ({"whole": [1, 2], "core": 2}, ["whole", "core"])]
)
def test_the_datasets_own_regions_and_ignore_label_count(evaluate, tmp_path, declared, keys):
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": {"background": 0, **declared, "ignore": 3}}))
    drawn = box() + box(x=slice(8, 10), value=2)
    result = evaluate({"a": (drawn + box(x=slice(12, 14)), drawn + box(x=slice(12, 20), value=3))})
    assert {name: scores["dice"] for name, scores in result.labels.items()} == dict.fromkeys(keys, 1)


def test_the_report_gives_intervals_and_the_worst_cases_as_text(evaluate, tmp_path):
    empty, name = np.zeros(SHAPE, np.uint8), "<b>&$x"
    pairs = {"good": (box(), box()), "long": (box(z=slice(2, 8)), box()), name: (empty, box()), "none": (empty, empty)}
    result = evaluate(pairs, out=tmp_path / "out", tolerance_mm=6)
    assert result.cases["long"]["1"]["surface_dice"] == 1
    page = (tmp_path / "out" / "report.html").read_text()
    assert "Surface Dice at 6 mm" in page and "<small>0.000 to 1.000</small>" in page and page.count("<img") == 4
    assert name not in page and page.index("&lt;b&gt;&amp;$x") < page.index("<th>long") < page.index("<th>good")


def test_every_metric_is_both_listed_and_computed():
    assert set(score_masks(box() > 0, box() > 0, Grid(SHAPE, np.eye(4)), 2)) == set(ABSENT)


def test_a_new_metric_reaches_the_files_and_the_report_and_stored_scores_still_open(evaluate, tmp_path, monkeypatch):
    stored = {"a": score(box(), box())}
    monkeypatch.setitem(METRICS, "novel", Metric("Novelties", 1, "Novel score"))
    monkeypatch.setitem(ABSENT, "novel", None)
    monkeypatch.setattr("segattn.evaluation.scores.score_masks", lambda *given: score_masks(*given) | {"novel": 0.123})
    assert evaluate({"a": (box(), box())}, out=tmp_path / "out").mean["novel"] == 0.123
    for name in ("scores.csv", "scores.json"):
        assert re.search(r"novel.*0\.123", (tmp_path / "out" / name).read_text(), re.S)
    assert re.search(r"Novelties.*Novel score.*0\.123", (tmp_path / "out" / "report.html").read_text(), re.S)
    assert summarize(stored, ["1"]).mean["novel"] is None


def test_masks_without_any_label_get_a_report(evaluate, tmp_path):
    assert evaluate({"a": (box(value=0), box(value=0))}, out=tmp_path / "out").mean["dice"] is None
    assert "<img" not in (tmp_path / "out" / "report.html").read_text()


def test_auroc_and_intervals_equal_scipys():
    rng = np.random.default_rng(0)
    a, b = rng.integers(2, 9, 40), rng.integers(0, 7, 55)
    assert auroc(a, b) == pytest.approx(stats.mannwhitneyu(a, b).statistic / (40 * 55))
    interval = mean_interval(a, bounds=(0, 10))
    assert (interval.low, interval.high) == pytest.approx(tuple(stats.ttest_1samp(a, 0).confidence_interval()))
