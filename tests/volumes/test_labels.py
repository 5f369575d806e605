import numpy as np
import pytest

from segattn.errors import InputError
from segattn.volumes.labels import LabelMap

BRATS = {"whole": [1, 2, 4], "core": [1, 4], "enhancing": 4}


def encode(labels, values):
    return labels.encode(np.array(values).reshape(-1, 1, 1)).ravel().tolist()


@pytest.mark.parametrize(
    ("values", "dtype"),
    [([0, 1, 100, 201], np.uint8), ([0, 255], np.uint8), ([0, 1000], np.int16), ([-1, 0, 70000], np.int32)],
)
def test_any_values_come_back_in_a_type_that_holds_them(values, dtype):
    labels = LabelMap.of_values(values)
    mask = np.random.default_rng(0).choice(values, (5, 6, 7)).transpose(2, 0, 1)[::-1]
    np.testing.assert_array_equal(labels.written_values[labels.encode(mask)], mask)
    assert (labels.written_values.dtype, labels.targets.channels, labels.targets.regions) == (dtype, len(values), False)


def test_more_classes_than_a_byte_holds():
    assert encode(LabelMap.of_values(range(301)), [300, 256, 0]) == [300, 256, 0]


def test_a_merged_label_is_written_as_its_first_value():
    labels = LabelMap.parse({"kidney": [3, 2], "liver": 1})
    assert encode(labels, [0, 1, 2, 3, 9]) == [0, 2, 1, 1, 0]
    assert labels.written_values.tolist() == [0, 3, 1]


@pytest.mark.parametrize("order", [1, -1])
def test_nested_regions_in_any_order(order):
    labels = LabelMap.parse(dict(list(BRATS.items())[::order]))
    codes = encode(labels, [0, 2, 1, 4])
    assert (labels.targets.regions, labels.targets.channels) == (True, 3)
    assert labels.membership[codes][:, ::order].tolist() == [[0, 0, 0], [1, 0, 0], [1, 1, 0], [1, 1, 1]]
    assert labels.written_values[codes].tolist() == [0, 2, 1, 4]
    assert [labels.names[index] for index in labels.painting_order] == list(BRATS)


def test_background_and_ignore_are_no_classes():
    labels = LabelMap.parse({"Background": [7], "liver": 1, "IGNORE": 255})
    assert labels.names == ["liver"]
    assert encode(labels, [0, 7, 1, 255]) == [0, 0, 1, labels.ignore_code]
    assert not labels.membership[labels.ignore_code].any()
    assert LabelMap.parse(labels.declaration()) == labels


def test_zero_may_be_a_class():
    labels = LabelMap.parse({"vessel": 0, "background": 255})
    assert (encode(labels, [0, 255]), labels.written_values.tolist()) == ([1, 0], [255, 0])


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ({"a": [1, 2], "b": [2, 3]}, "share the value 2"),
        ({"a": 1, "b": 1}, "share the value 1"),
        ({"a": [1, 2], "ignore": 2}, "share the value 2"),
        ({"a": 0}, "none is left for the background"),
        ({"a": []}, "has the values"),
        ({"a": 10**30}, "has the values"),
        ({"a": 1, "ignore": 10**30}, "has the values"),
        ({str(value): value for value in range(1, 1002)}, "limit of 1000"),
    ],
)
def test_refusals(declaration, message):
    with pytest.raises(InputError, match=message):
        LabelMap.parse(declaration)
