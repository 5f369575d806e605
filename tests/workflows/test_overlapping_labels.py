"""Labels that partly overlap, and soft masks, from the check to the scores."""

import numpy as np
import pytest
import torch

import segattn
from segattn import InputError, InputWarning, Model, Volume
from segattn.data.cache import cached_case
from segattn.data.cases import Case
from segattn.runs.validation import validate
from segattn.runtime.progress import Progress
from segattn.training.augmentation import Augmentation
from segattn.training.samples import PatchDataset
from segattn.viz.case import CaseLayers
from segattn.viz.outlines import _trace, classes_in
from tests.builders import blob_dataset, dice, make_plan, oblique_affine, random_model, save
from tests.io.drawn import box, save_rtstruct
from tests.workflows.runs import train

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")

PATTERNS = {"image": ["{case}/ct.nii"], "label": "{case}/masks/{label}.nii"}
KEEP = {"overlaps": "keep"}
UNSCALED = {"kind": "fixed", "low": -1e3, "high": 1e3, "mean": 0, "std": 1}


def crossing(seed, shape=(24, 24, 4)):
    """A tumour of 6 × 6 pixels, half of which lies in a liver of 10 × 10."""
    rng = np.random.default_rng(seed)
    x, y = rng.integers(1, 10, 2)
    liver, tumour = np.zeros((2, *shape), bool)
    liver[x : x + 10, y : y + 10] = tumour[x + 7 : x + 13, y + 2 : y + 8] = True
    image = rng.normal(100, 5, shape) + 100 * liver + 200 * tumour
    return image.astype(np.float32), {"liver": liver, "tumour": tumour}


def organ_files(folder, count, as_stored=np.uint8):
    for seed in range(count):
        image, masks = crossing(seed)
        save(folder / f"p{seed}/ct.nii", image)
        for name, mask in masks.items():
            save(folder / f"p{seed}/masks/{name}.nii", as_stored(mask))
    return folder


def sizes_in(report):
    return {label["name"]: round(1000 * label["volume_ml"]["median"]) for label in report.summary["labels"]}


def test_the_check_measures_each_organ_whole_and_otherwise_names_the_setting(tmp_path):
    default = segattn.check(organ_files(tmp_path, 1), **PATTERNS)
    assert sizes_in(default) == {"liver": 328, "tumour": 144} and "overlaps=keep" in default.problems[0].remedy
    kept = segattn.check(tmp_path, overrides=KEEP, **PATTERNS)
    assert sizes_in(kept) == {"liver": 400, "tumour": 144} and not kept.problems


def test_a_label_map_may_hold_a_value_for_the_overlap_but_no_negative_one(tmp_path):
    image, masks = crossing(0)
    mask = (masks["liver"] + 2 * masks["tumour"]).astype(np.int16)
    save(tmp_path / "images/p.nii", image)
    save(tmp_path / "labels/p.nii", mask)
    settings = KEEP | {"labels": {"liver": [1, 3], "tumour": [2, 3]}}
    assert sizes_in(segattn.check(tmp_path, overrides=settings)) == {"liver": 400, "tumour": 144}
    save(tmp_path / "labels/p.nii", -mask)
    with pytest.raises(InputError, match="negative"):
        segattn.check(tmp_path, overrides=settings).require_ok()


def test_structures_stay_whole_and_a_missing_one_may_be_not_drawn(tmp_path):
    regions = {"Liver": box(1, 11, 1, 11, 0, 4), "GTV": box(8, 14, 3, 9, 0, 4)}
    for seed, names in enumerate([["Liver", "GTV"], ["Liver"]]):
        save(tmp_path / f"images/p{seed}.nii", crossing(seed)[0])
        save_rtstruct(tmp_path / f"labels/p{seed}.dcm", {name: regions[name] for name in names}, np.eye(4))
    settings = KEEP | {"structures": {"liver": "Liver", "tumour": "GTV"}}
    with pytest.raises(InputError, match=r"no mask of 'tumour'.*missing_masks=not_drawn"):
        segattn.check(tmp_path, overrides=settings | {"missing_masks": "refuse"}).require_ok()
    by_default = segattn.check(tmp_path, overrides=settings)
    assert [each.case.not_drawn for each in by_default.cases] == [(), ("tumour",)]
    assert [problem.severity for problem in by_default.problems] == ["note"]
    settings |= {"missing_masks": "not_drawn", "labels": {"liver": 1, "tumour": 2, "either": [1, 2]}}
    report = segattn.check(tmp_path, overrides=settings)
    assert sizes_in(report) == {"liver": 400, "tumour": 144, "either": 472} and not report.problems
    assert [label["drawn"] for label in report.summary["labels"]] == [2, 1, 1]


def test_rotated_patches_keep_the_first_and_the_last_of_fifty_labels(tmp_path):
    labels = {str(value): [value, *[99] * (value in (1, 50))] for value in range(1, 51)}
    plan = make_plan(labels=labels, overlapping=True, spacing_mm=[1, 1, 1], mirror_axes=[0])
    mask = np.zeros((12, 12, 12), np.uint8)
    mask[3:9, 3:9, 3:9] = 99
    case = cached_case(tmp_path, "", plan, lambda: (Volume(mask, np.eye(4)), mask))
    for label in Augmentation([case], plan)(PatchDataset([case], plan, 1, 2, 0).__getitems__(range(12)))["label"]:
        assert label[0].any() and torch.equal(label[0], label[49]) and not label[1:49].any()


def one_label_a_channel(largest_part=()):
    """A model that finds each of three labels wherever the scan's channel of that number is 1."""
    labels = {"a": [1], "b": [2], "c": [5]}
    model = random_model("none", labels=labels, overlapping=True, spacing_mm=[1, 2, 3], normalization=[UNSCALED] * 3)
    model.network.forward = lambda x: 20 * x - 10
    spec = model._spec.model_copy(update={"largest_part": list(largest_part)})
    return Model(spec, model.network, torch.device("cpu"))


def three_bars():
    """They overlap in every way, and `a` has a second part inside `c`."""
    inside = np.zeros((3, 20, 14, 9), bool)
    inside[0, 1:9, 1:9] = inside[0, 15:17, 10:12] = inside[1, 5:12, 3:7] = inside[2, 7:19, 5:13] = True
    return inside, Volume(inside.astype(np.float32), oblique_affine((-1, 2, 3)))


def test_each_label_is_predicted_whole_and_the_label_map_has_the_smallest():
    inside, scan = three_bars()
    prediction = one_label_a_channel().predict(scan, probabilities=True)
    np.testing.assert_array_equal([mask.array[0] for mask in prediction.masks.values()], inside)
    assert list(prediction.volumes_ml.values()) == pytest.approx(inside.sum((1, 2, 3)) * 0.006)
    np.testing.assert_array_equal(prediction.labels.array[0], np.select(inside[[1, 0, 2]], [2, 1, 5]))
    assert len(prediction.probabilities.array) == 3 and prediction.labels.array.dtype == np.uint8


def test_a_part_that_one_label_loses_stays_in_the_others():
    inside, scan = three_bars()
    prediction = one_label_a_channel(["a"]).predict(scan)
    inside[0, 15:] = False
    np.testing.assert_array_equal([mask.array[0] for mask in prediction.masks.values()], inside)
    assert list(prediction.volumes_ml.values()) == pytest.approx(inside.sum((1, 2, 3)) * 0.006)
    assert (prediction.labels.array[0, 15:17, 10:12] == 5).all()


def test_validation_scores_overlaps_that_the_reference_lacks_and_prunes_one_label():
    inside, scan = three_bars()
    inside[0, 15:] = False
    reference = np.select(inside, [1, 2, 5])
    arguments = [Case("x", ())], lambda _: (scan, reference), 2.0, Progress(False), np.inf, ["a", "b"]
    scored, pruned = validate(one_label_a_channel(), *arguments)
    expected = [dice(mask, reference == value) for mask, value in zip(inside, (1, 2, 5), strict=True)]
    assert [scores["dice"] for scores in scored.evaluation.labels.values()] == pytest.approx(expected)
    assert pruned == ["a"]


def test_each_label_is_outlined_whole():
    _, scan = three_bars()
    case = CaseLayers.of_prediction(one_label_a_channel().predict(scan), None)
    slice_ = case.slice(case.planes[0], case.focus(), 0, (0, 1))
    outlines = list(_trace(slice_.masks["prediction"], case.labels, slice_.size_mm))
    assert classes_in([slice_], case.labels) == [0, 1, 2]
    sides_mm = sorted((index, *np.ptp(line, axis=0).round().tolist()) for index, line in outlines)
    assert sides_mm == [(0, 2, 4), (0, 8, 16), (1, 7, 8), (2, 12, 16)]


def test_what_predict_writes_is_scored_whole(tmp_path):
    inside, scan = three_bars()
    one_label_a_channel().predict(scan, name="p").save(tmp_path / "out")
    for name, mask in zip("abc", inside, strict=True):
        save(tmp_path / f"data/p/masks/{name}.nii", mask.astype(np.uint8), scan.affine)
    scores = segattn.evaluate(tmp_path / "out", tmp_path / "data", label=PATTERNS["label"]).cases["p"]
    assert [each["dice"] for each in scores.values()] == [1, 1, 1]
    assert [each["predicted_ml"] for each in scores.values()] == pytest.approx(inside.sum((1, 2, 3)) * 0.006)


def test_evaluate_takes_each_label_from_its_own_file_where_there_is_one(tmp_path):
    dataset, predictions = organ_files(tmp_path / "data", 1), tmp_path / "predictions"
    _, masks = crossing(0)
    save(predictions / "p0.nii", np.select([masks["tumour"], masks["liver"]], [2, 1]).astype(np.uint8))
    flat = segattn.evaluate(predictions, dataset, overrides=KEEP, **PATTERNS)
    assert flat.labels["liver"]["dice"] == pytest.approx(2 * 328 / 728)

    save(predictions / "masks/p0/liver.nii.gz", masks["liver"].astype(np.uint8))
    with pytest.warns(InputWarning, match="the label map is scored instead"):
        segattn.evaluate(predictions, dataset, overrides=KEEP, **PATTERNS)
    save(predictions / "masks/p0/tumour.nii.gz", (masks["tumour"] & masks["liver"]).astype(np.uint8))
    whole = segattn.evaluate(predictions, dataset, out=tmp_path / "scores", **PATTERNS)
    assert [scores["dice"] for scores in whole.labels.values()] == pytest.approx([1, 2 / 3])
    assert whole.labels["liver"]["hd95_mm"] == 0


def test_a_runs_config_repeats_it_and_a_softmax_head_is_not_reused(tmp_path, capsys):
    dataset = organ_files(tmp_path / "data", 4)
    first = train(dataset, tmp_path / "first", steps=2, **PATTERNS)
    run = train(dataset, tmp_path / "run", steps=2, overrides=KEEP, init=first, **PATTERNS)
    assert "the head is new" in " ".join(capsys.readouterr().err.split())
    assert segattn.plan(dataset, config=tmp_path / "run/config.yaml").overlapping and not first.plan.overlapping
    assert next(iter(run.validation.cases.values()))["liver"]["reference_ml"] == pytest.approx(0.4)


def test_the_setting_holds_where_the_labels_come_from_the_model_to_start_from(tmp_path):
    dataset = blob_dataset(tmp_path / "data", 3, values=(1, 2))
    first = train(dataset, tmp_path / "first", steps=2, overrides={"labels": {"a": 1, "b": 2}})
    plan = segattn.plan(dataset, steps=2, overrides=KEEP | {"init": first})
    assert plan.overlapping and plan.label_map.names == ["a", "b"]


@pytest.mark.slow
def test_both_labels_are_learnt_whole_although_a_third_of_the_cases_lack_one(tmp_path):
    dataset = organ_files(tmp_path / "data", 9)
    for seed in range(3):
        (dataset / f"p{seed}/masks/tumour.nii").unlink()
    plan = {"plan.widths": [8, 16, 32], "plan.patch_voxels": [24, 24], "plan.batch_size": 8}
    settings = plan | KEEP | {"missing_masks": "not_drawn"}
    run = segattn.train(dataset, tmp_path / "run", dim=2, steps=80, overrides=settings, **PATTERNS)
    image, masks = crossing(100)
    predicted = segattn.load_model(run).predict(Volume(image, np.eye(4))).masks
    assert dice(predicted["liver"].array[0] & predicted["tumour"].array[0], masks["liver"] & masks["tumour"]) > 0.8
    assert run.validation.mean["dice"] > 0.9


@pytest.mark.parametrize("inside", [np.float32(0.6), np.uint8(160)])
def test_soft_organ_masks_are_checked_and_scored_like_hard_ones(tmp_path, inside):
    def soft(mask):
        return np.select([mask, np.roll(mask, 1, 0)], [inside, inside / 4]).astype(inside.dtype)

    dataset = organ_files(tmp_path / "data", 1, soft)
    with pytest.raises(InputError, match="mask_threshold"):
        segattn.check(dataset, **PATTERNS).require_ok()
    settings = {"mask_threshold": 0.5}
    assert sizes_in(segattn.check(dataset, overrides=settings, **PATTERNS)) == {"liver": 328, "tumour": 144}
    _, masks = crossing(0)
    save(tmp_path / "out/p0.nii", np.select([masks["tumour"], masks["liver"]], [2, 1]).astype(np.float32))
    assert segattn.evaluate(tmp_path / "out", dataset, overrides=settings, **PATTERNS).mean["dice"] == 1


def test_one_soft_mask_a_case_is_trained_on_and_a_soft_prediction_is_scored(tmp_path):
    for seed in range(4):
        image, masks = crossing(seed)
        save(tmp_path / f"data/images/p{seed}.nii", image)
        save(tmp_path / f"data/labels/p{seed}.nii", 0.3 * masks["liver"] + 0.6 * masks["tumour"])
        save(tmp_path / f"out/p{seed}.nii", 0.55 * (masks["liver"] & masks["tumour"]))
    settings = {"mask_threshold": 0.5}
    run = train(tmp_path / "data", tmp_path / "run", steps=2, overrides=settings)
    assert next(iter(run.validation.cases.values()))["1"]["reference_ml"] == pytest.approx(0.144)
    scores = segattn.evaluate(tmp_path / "out", tmp_path / "data/labels", overrides=settings)
    assert scores.mean["dice"] == pytest.approx(2 / 3)
