import json
import re
import shlex

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.metrics import compute_average_surface_distance, compute_hausdorff_distance, compute_surface_dice
from scipy import ndimage, stats
from scipy.spatial.distance import cdist

import segattn
from segattn import InputError, InputWarning
from segattn.evaluation.cropping import CroppedMasks, cropped_masks
from segattn.evaluation.metrics import METRICS, Metric, score_masks
from segattn.evaluation.scores import ABSENT, score_case
from segattn.evaluation.statistics import Interval, auroc, grouped_interval, mean_interval
from segattn.evaluation.summary import summarize
from segattn.volumes.geometry import Grid
from segattn.volumes.labels import LabelMap
from segattn.volumes.units import pixel_mm2
from tests.builders import dice, oblique_affine, save, stored_as

SHAPE, SPACING = (20, 16, 12), (0.5, 1.0, 3.0)
ONE = LabelMap.of_values([1])


def box(x=slice(2, 8), y=slice(2, 8), z=slice(2, 6), value=1):
    mask = np.zeros(SHAPE, np.uint8)
    mask[x, y, z] = value
    return mask


def score(predicted, reference, labels=ONE, tolerance_mm=2):
    return score_case(predicted, reference, Grid(reference.shape, oblique_affine(SPACING)), labels, tolerance_mm)


def uncropped(predicted, reference):
    return CroppedMasks(predicted, reference, tuple(map(np.arange, reference.shape)))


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
    assert "Surface Dice at 6 mm" in page and "<small>0.000 to 1.000</small>" in page and page.count("<figure") == 3
    assert name not in page and page.index("&lt;b&gt;&amp;$x") < page.index("<th>long") < page.index("<th>good")


def test_every_metric_is_both_listed_and_computed():
    computed = score_masks(uncropped(box() > 0, box() > 0), Grid(SHAPE, np.eye(4)), None, 2)
    assert {*computed, "pixel_mm", "calibrated", "drawn"} == set(ABSENT) > set(METRICS)


@pytest.mark.parametrize("shape", [(40, 30, 20), (60, 50, 1), (1, 40, 30)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("seed", range(3))
def test_leaving_out_empty_planes_changes_no_score(shape, order, seed):
    rng, labels = np.random.default_rng(seed), LabelMap.parse({"whole": [1, 2], "core": 2, "other": 3, "rare": 4})
    masks = [np.zeros(shape, np.uint8, order) for _ in range(2)]
    for mask in masks:
        for value in (1, 1, 2, 3, 3):
            mask[tuple(slice(start, start + rng.integers(1, 7)) for start in rng.integers(0, shape))] = value
        mask[tuple(rng.integers(0, shape, (12, 3)).T)] = rng.integers(1, 5, 12)
    grid = Grid(shape, oblique_affine(SPACING))
    for name, scores in score_case(*masks, grid, labels, 2).items():
        whole = uncropped(*(np.isin(mask, labels.classes[name]) for mask in masks))
        expected = score_masks(whole, grid, pixel_mm2(grid), 2)
        assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=1e-9)


def test_a_stray_voxel_adds_two_planes_to_a_crop():
    ((_, masks),) = cropped_masks(box() + box(19, 15, 11), box(), ONE)
    assert masks.predicted.shape == (8, 8, 6) and masks.planes[2].tolist() == [0, 1, 2, 3, 4, 9]


def test_more_labels_than_the_limit_are_refused_at_the_mask_that_passes_it(evaluate, monkeypatch):
    monkeypatch.setattr("segattn.evaluation.folders.MAX_CLASSES", 5)
    pairs = {name: [box(value=2 * n + 1) + box(x=12, value=2 * n + 2)] * 2 for n, name in enumerate("abcde")}
    with pytest.raises(InputError, match=r"c\.nii\.gz: .*first 3 case.* 6 distinct values, past the limit of 5"):
        evaluate(pairs)


@pytest.mark.parametrize(
    ("ours", "theirs", "declared"),
    [((1,), (255,), None), ((1, 2), (255, 128), None), ((1, 3), (1, 4), None), ((1,), (255,), {"it's": 255})],
)
def test_other_values_for_one_structure_get_the_setting_that_joins_them(
    evaluate, cli, tmp_path, ours, theirs, declared
):
    masks = [sum(box(x=4 * n, value=value) for n, value in enumerate(values)) for values in (ours, theirs)]
    with pytest.warns(InputWarning, match=rf"predictions hold .*{ours[-1]} where .* hold .*{theirs[-1]},") as caught:
        evaluate({"a": masks}, config={"labels": declared})
    (warning,) = caught
    advice = shlex.split(str(warning.message).partition("setting: ")[2])
    outcome = cli("evaluate", tmp_path / "predicted", tmp_path / "references", "--json", *advice)
    labels = json.loads(outcome.out)["labels"]
    assert [scores["dice"] for scores in labels.values()] == [1] * len(ours) and "hold" not in outcome.err


@pytest.mark.filterwarnings("error")
def test_one_label_missed_and_another_invented_elsewhere_is_no_mix_up(evaluate):
    result = evaluate({"a": (box() + box(x=12, value=2), box() + box(x=16, value=3))})
    assert [scores["dice"] for scores in result.labels.values()] == [1, 0, 0]


def test_a_series_in_time_is_refused_as_one(evaluate):
    with pytest.raises(InputError, match=r"a\.nii\.gz: .*2 frames.*--frames"):
        evaluate({"a": (np.stack([box(), box(z=3)], axis=-1), box())})


def test_groups_of_one_size_give_the_interval_of_their_means():
    values = np.random.default_rng(0).normal(size=(5, 3))
    interval = grouped_interval(values.ravel(), np.repeat(range(5), 3), bounds=(-9, 9))
    assert interval.ends == pytest.approx(tuple(stats.ttest_1samp(values.mean(axis=1), 0).confidence_interval()))
    assert grouped_interval([1, 2, 6], "aaa", bounds=(0, 9)) == Interval(3, None, None)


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
