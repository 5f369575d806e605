import numpy as np
import pytest
import torch

from segattn import InputError, Volume
from segattn.volumes.labels import LabelMap
from segattn.volumes.overlaps import OverlappingLabels
from segattn.volumes.resampling import resize_bits, resize_codes

CROSSING = {"liver": [3, 1], "tumour": [3, 2], "vessel": 7, "ignore": 9}


def values_of(labels, inside):
    """Mask values for booleans (*S, labels)."""
    return labels.decode(labels.targets.paint(inside)).astype(labels.value_type)


def test_a_shared_value_is_in_both_labels_and_an_ignored_one_in_none():
    labels = OverlappingLabels.parse(CROSSING)
    codes = torch.from_numpy(labels.encode(np.array([[0, 1, 2, 3, 7, 9]]))).long()
    sample = labels.targets.from_codes(codes)
    assert sample["label"].int().tolist() == [[0, 1, 0, 1, 0, 0], [0, 0, 1, 1, 0, 0], [0, 0, 0, 0, 1, 0]]
    assert sample["valid"].int().tolist() == [[1, 1, 1, 1, 1, 0]]


@pytest.mark.parametrize("count", [1, 6, 7, 14, 15, 30, 31, 50])
def test_every_combination_comes_back(count):
    labels = OverlappingLabels.of_values(range(1, count + 1))
    inside = np.random.default_rng(count).random((6, 5, 4, count)) < 0.5
    inside[0, 0, 0] = True
    values = values_of(labels, inside)
    np.testing.assert_array_equal(np.stack([labels.inside(values, name) for name in labels.names], -1), inside)
    np.testing.assert_array_equal(labels.voxels(labels.count(labels.encode(values))), inside.sum((0, 1, 2)))
    (rows,), membership = labels.tabulate(labels.encode(values))
    np.testing.assert_array_equal(membership[rows], inside)


def test_the_label_map_has_the_declared_value_of_an_overlap_or_else_that_of_the_smallest_label():
    labels = OverlappingLabels.parse(CROSSING)
    liver, tumour, vessel = [1, 1, 1, 1, 1, 0, 0, 0], [0, 1, 0, 0, 0, 1, 1, 0], [0, 0, 1, 1, 1, 1, 0, 0]
    values = values_of(labels, np.array([liver, tumour, vessel], bool).T.reshape(8, 1, 1, 3))
    assert labels.flatten(Volume(values, np.eye(4))).array.ravel().tolist() == [1, 3, 7, 7, 7, 2, 2, 0]
    assert labels.value_names == {1: "liver", 2: "tumour", 3: "liver+tumour", 7: "vessel"}


def test_joining_an_ignored_organ_ignores_the_voxel_and_an_unknown_one_keeps_its_value():
    labels = OverlappingLabels.parse(CROSSING)
    both = labels.joined(labels.joined(np.zeros(1, np.int8), 1), 7)
    assert [name for name in labels.names if labels.inside(both, name)] == ["liver", "vessel"]
    assert labels.encode(labels.joined(labels.joined(both, 9), 2)).tolist() == [labels.ignore_code]
    assert labels.undeclared(labels.joined(np.array([0, *both]), 5).tolist()) == {5}


def test_each_label_is_resized_as_if_it_were_alone():
    first, second = np.random.default_rng(0).integers(2, size=(2, 9, 8, 7), dtype=np.uint8)
    resized = resize_bits((first + 4 * second).astype(np.int8), (5, 6, 4))
    np.testing.assert_array_equal(resized, resize_codes(first, (5, 6, 4)) + 4 * resize_codes(second, (5, 6, 4)))


@pytest.mark.parametrize(
    ("kind", "declaration", "message"),
    [
        (LabelMap, CROSSING, "overlaps=keep"),
        (OverlappingLabels, {"a": [1, 2], "b": [2, 1]}, "share the value 1"),
        (OverlappingLabels, {"a": [1, 2], "ignore": 2}, "share the value 2"),
        (OverlappingLabels, {"a": [1, 2], "b": [2, 3], "c": [1, 3]}, "no value of their own"),
        (OverlappingLabels, {"a": -1}, "negative"),
        (OverlappingLabels, {"a": 0, "background": 1}, "0 must be the background"),
        (OverlappingLabels, {str(value): value for value in range(1, 52)}, "limit of 50"),
    ],
)
def test_refusals(kind, declaration, message):
    with pytest.raises(InputError, match=message):
        kind.parse(declaration)
