"""The review of one scan, on masks and probabilities whose answers are known."""

import math

import numpy as np
import pytest
import torch

from segattn import Volume
from segattn.inference.confidence import Confidence
from segattn.inference.review import Review, Reviewer, worst_frame
from segattn.planning.fingerprint import Fingerprint, measure
from segattn.planning.typical import typical_of
from segattn.volumes.labels import LabelMap
from segattn.volumes.targets import Targets
from tests.builders import random_model, smooth_scan
from tests.viz.cases import ORIENTATIONS, stored_as

LABELS = LabelMap.parse({"a": 1, "b": 2})
SHAPE, AFFINE = (40, 30, 24), np.diag([1.5, 1, 2, 1])


def organs():
    mask = np.zeros(SHAPE, np.uint8)
    mask[4:10, 4:10, 4:10], mask[24:30, 14:20, 12:18] = 1, 2
    return mask


def fingerprint(count=8, **fields):
    cases = [measure(smooth_scan(SHAPE, AFFINE, seed), organs()) for seed in range(count)]
    return Fingerprint((), LABELS, [type(case)(**vars(case) | fields) for case in cases[:2]] + cases[2:])


@pytest.fixture(scope="module")
def spec():
    return random_model()._spec.model_copy(update={"typical": typical_of(fingerprint())})


def review(spec, mask, scan=None, expected_dice=(1, 1), shifts=()):
    scan = scan or smooth_scan(SHAPE, AFFINE, seed=20)
    voxels = {name: int(LABELS.inside(mask, name).sum()) for name in LABELS.names}
    return Reviewer(spec, shifts).review(scan, mask, voxels, np.array(expected_dice, float))


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("regions", [False, True])
def test_the_expected_dice_is_that_against_references_drawn_from_the_probabilities(regions, logits):
    rng = np.random.default_rng(0)
    chance = np.where(rng.random((30, 101, 101)) < 0.3, rng.uniform(0.06, 1, (30, 101, 101)), 0).astype(np.float32)
    channels = np.stack([chance, 0 * chance] if regions else [1 - chance, chance, 0 * chance], axis=-1)
    if logits:
        channels = np.log(channels + 1e-9) - regions * np.log(1 - channels + 1e-9)
        channels = channels.astype(np.float32)
    confidence = Confidence(Targets(channels.shape[-1], regions), logits=logits)
    passed = [plane for (plane,) in confidence.watching([torch.tensor(plane)] for plane in channels)]
    mask, reference = chance > 0.5, rng.random(chance.shape) < chance
    dice, unseen = confidence.expected_dice()
    assert dice == pytest.approx(2 * (mask & reference).sum() / (mask.sum() + reference.sum()), abs=0.01)
    assert math.isnan(unseen) and np.array_equal(np.stack(passed), channels)


def test_a_typical_and_certain_mask_raises_no_concern(spec):
    result = review(spec, organs())
    assert (result.concern, result.reasons, result.is_alarming) == (0, (), False)


def test_doubt_is_a_mean_over_the_labels(spec):
    result = review(spec, organs(), expected_dice=(0.6, 0.98))
    assert result.concern == pytest.approx(0.21) and result.reasons == ("The model is unsure of 40% of label a.",)
    assert (result.label, review(spec, organs(), expected_dice=(0.99, 0.98)).label) == ("a", "b")


def test_a_label_of_another_size_loses_the_dice_that_its_size_rules_out(spec):
    mask = organs()
    mask[4:16, 4:16, 4:16] = 1
    result = review(spec, mask)
    assert result.reasons == ("Label a has 8.0 times its typical size.",)
    assert result.concern == pytest.approx((1 - 2 / (1 + 8 / math.exp(0.2))) / 2, abs=1e-3)


def test_parts_beyond_those_in_training_count_as_wrong(spec):
    mask = organs()
    mask[4:10, 4:10, 8:10], mask[4:10, 22:28, 20:22] = 0, 1
    result = review(spec, mask)
    assert result.reasons == ("Label a is in 2 parts, and no training case had more than 1.",)
    assert result.concern == pytest.approx((1 - 0.8) / 2)


def test_an_absent_label_counts_as_much_as_it_is_expected(spec):
    result = review(spec, organs() % 2)
    assert result.reasons == ("The mask lacks label b, which most training cases had.",)
    assert result.concern == pytest.approx(0.9 / 1.9)
    empty = review(spec, 0 * organs())
    assert (empty.concern, empty.reasons, empty.is_alarming) == (1, ("The mask is empty.",), True)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda scan: Volume(scan.array, np.diag([1.5, 1, 6, 1])), "head-foot field of view has 3.0 times"),
        (lambda scan: scan.with_array(scan.array + np.random.default_rng(0).normal(0, 400, SHAPE)), "noisier"),
        (lambda scan: scan.with_array(np.exp(scan.array / 30)), "more of it is dark"),
    ],
)
def test_a_strange_scan_is_named_and_raises_the_concern_in_any_storage_order(spec, spoil, reason):
    scan = spoil(smooth_scan(SHAPE, AFFINE, seed=20))
    result = review(spec, organs(), scan, (0.95, 0.95))
    assert reason in " ".join(result.reasons) and result.is_alarming and result.concern > 0.12
    for orientation in ORIENTATIONS[::7]:
        assert review(spec, orientation.apply(organs()), stored_as(scan, orientation), (0.95, 0.95)) == result


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_blank_scan_is_strange(spec, value):
    result = review(spec, organs(), Volume(np.full(SHAPE, value), AFFINE), (0.9, 0.9))
    assert result.is_alarming and 0.5 < result.concern <= 1


def test_the_scale_of_the_intensities_makes_no_scan_strange(spec):
    scan = smooth_scan(SHAPE, AFFINE, seed=20)
    assert review(spec, organs(), scan.with_array(1000 * scan.array - 7)).reasons == ()


@pytest.mark.parametrize(("names", "shown"), [([], "2"), (["RGB"], "2"), (["T1", "T2", "PD"], "PD")])
def test_a_channel_goes_by_its_number_unless_each_has_a_name(names, shown):
    scans = [Volume(smooth_scan(SHAPE, AFFINE, seed).array.repeat(3, axis=0), AFFINE) for seed in range(6)]
    typical = typical_of(Fingerprint(names, LABELS, [measure(scan, organs()) for scan in scans]))
    spec = random_model(channels=names)._spec.model_copy(update={"typical": typical})
    scans[0].array[2] += np.random.default_rng(0).normal(0, 400, SHAPE)
    assert f"Channel {shown} is noisier than in training." in review(spec, organs(), scans[0]).reasons


def test_a_slice_is_not_held_to_the_labels_of_volumes(spec):
    scan = Volume(smooth_scan(SHAPE, AFFINE).array[..., 5:6], AFFINE)
    assert "abel" not in " ".join(review(spec, organs()[..., 5:6], scan).reasons)


def test_a_model_without_statistics_goes_by_its_doubt_and_the_warnings():
    spec = random_model()._spec
    assert review(spec, organs() % 2, expected_dice=(0.8, np.nan)).concern == pytest.approx(0.2)
    shifted = review(spec, organs(), expected_dice=(0.95, 0.95), shifts=["The spacing is odd."])
    assert shifted.concern > 0.1 and shifted.reasons == ("The spacing is odd.",)
    assert review(spec, 0 * organs()).concern == 0.5


def test_the_statistics_leave_out_what_was_not_drawn_and_need_five_cases():
    typical = typical_of(fingerprint(not_drawn=("b",)))
    assert [label.presence for label in typical.labels.values()] == [9 / 10, 7 / 8]
    assert math.exp(typical.labels["b"].log_size.mean) == pytest.approx(216 * 3, rel=1e-3)
    assert typical_of(fingerprint(4)) is None
    assert len(typical_of(fingerprint(40)).model_dump_json()) < 1.2 * len(typical.model_dump_json())


@pytest.mark.parametrize("holders", [1, 4, 5])
def test_a_label_of_few_cases_has_no_statistics_since_they_would_be_those_cases_own(spec, holders):
    masks = [organs()] * holders + [organs() % 2] * (8 - holders)
    typical = typical_of(Fingerprint((), LABELS, [measure(smooth_scan(SHAPE, AFFINE), mask) for mask in masks]))
    assert list(typical.labels) == (["a", "b"] if holders == 5 else ["a"])
    result = review(spec.model_copy(update={"typical": typical}), organs(), expected_dice=(1, 0.6))
    assert result.reasons == ("The model is unsure of 40% of label b.",)


def test_a_series_is_alarming_if_any_frame_is():
    series = worst_frame([Review(0.2, is_alarming=True), Review(0.3)])
    assert (series.frame, series.concern, series.is_alarming) == (1, 0.3, True)
