import csv

import pytest

from segattn.config import Settings
from segattn.data.layouts import requested_dataset
from tests.data.builders import errors, touch

NAMED = {"liver": 1, "Left kidney": 2, "tumour": 3, "liver_tumour": 4, "Kidney, right": 5}


def with_cell(folder, cell, labels):
    touch(folder, "a.nii", "a_seg.nii")
    with (folder / "m.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["image", "label", "Not drawn"], ["a.nii", "a_seg.nii", cell]])
    return requested_dataset(folder / "m.csv", Settings(labels=labels))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("", ()),
        ("n/a", ()),
        ("tumour  LIVER", ("liver", "tumour")),
        ("liver tumour", ("liver", "tumour")),
        ("liver_tumour", ("liver_tumour",)),
        ("left_kidney liver", ("liver", "Left kidney")),
        ("left kidney", ("Left kidney",)),
        ("Left kidney, tumour; liver,", ("liver", "Left kidney", "tumour")),
        ("kidney_right", ("Kidney, right",)),
        ("3 2.0", ("Left kidney", "tumour")),
    ],
)
def test_the_ways_to_write_a_cell(tmp_path, cell, expected):
    dataset = with_cell(tmp_path, cell, NAMED)
    assert not dataset.problems and dataset.cases[0].not_drawn == expected


@pytest.mark.parametrize(
    ("cell", "labels", "message"),
    [
        ("livr", NAMED, "Did you mean 'liver'"),
        ("9", NAMED, "'9' as not drawn, which is no label"),
        ("left kidney liver", NAMED, "separate the names with commas"),
        ("a b", {"a": 1, "b": 2, "a b": 3}, "one label or several"),
        ("liver", None, "the labels have no names"),
    ],
)
def test_a_name_is_never_guessed(tmp_path, cell, labels, message):
    (error,) = errors(with_cell(tmp_path, cell, labels))
    assert message in error and "m.csv" in error


def test_without_names_the_values_are_listed(tmp_path):
    assert with_cell(tmp_path, "10 2", None).cases[0].not_drawn == ("2", "10")


def test_a_case_in_which_nothing_is_drawn_is_left_out(tmp_path):
    dataset = with_cell(tmp_path, "a b", {"a": 1, "b": 2})
    assert not dataset.cases and [problem.severity for problem in dataset.problems] == ["warning"]


def organs(folder, layout, **settings):
    """p1 has both organs, and p2 only the liver."""
    if layout == "bids":
        touch(folder, *(f"sub-{name}/anat/sub-{name}_T1w.nii" for name in ("p1", "p2")))
        masks = [("p1", "liver"), ("p1", "spleen"), ("p2", "liver")]
        touch(folder, *(f"derivatives/m/sub-{p}/anat/sub-{p}_T1w_label-{organ}_mask.nii" for p, organ in masks))
        return requested_dataset(folder, Settings(**settings))
    touch(folder, "p1/ct.nii", "p1/m/liver.nii", "p1/m/spleen.nii", "p2/ct.nii", "p2/m/liver.nii")
    if layout == "patterns":
        patterns = {"image_patterns": ["{case}/ct.nii"], "label_pattern": "{case}/m/{label}.nii"}
        return requested_dataset(folder, Settings(**patterns, **settings))
    cells = {"empty cell": ",", "no such file": "p2/m/spleen.nii,", "listed": ",Spleen", "other listed": ",liver"}
    rows = ["p1/ct.nii,p1/m/liver.nii,p1/m/spleen.nii,", f"p2/ct.nii,p2/m/liver.nii,{cells[layout]}"]
    (folder / "m.csv").write_text("\n".join(["image,label_liver,label_spleen,not_drawn", *rows]))
    return requested_dataset(folder / "m.csv", Settings(**settings))


@pytest.mark.parametrize("layout", ["patterns", "bids", "empty cell", "no such file"])
def test_the_setting_says_what_a_missing_file_means(tmp_path, layout):
    (error,) = errors(organs(tmp_path, layout))
    assert "missing_masks=not_drawn" in error or layout == "no such file"
    for meaning, expected in {"not_drawn": ("spleen",), "empty": ()}.items():
        dataset = organs(tmp_path, layout, missing_masks=meaning)
        assert not errors(dataset) and [case.not_drawn for case in dataset.cases] == [(), expected]


def test_the_column_excuses_only_the_organs_that_it_lists(tmp_path):
    assert organs(tmp_path, "listed").cases[1].not_drawn == ("spleen",)
    (error,) = errors(organs(tmp_path, "other listed"))
    assert "has no mask of 'spleen'" in error


def test_a_label_that_joins_organs_needs_all_of_them(tmp_path):
    labels = {"liver": 1, "spleen": 2, "both": [1, 2]}
    assert organs(tmp_path, "listed", labels=labels).cases[1].not_drawn == ("spleen", "both")
    nested = {"liver": [1, 2], "spleen": 2}
    assert organs(tmp_path, "listed", labels=nested).cases[1].not_drawn == ("spleen",)
