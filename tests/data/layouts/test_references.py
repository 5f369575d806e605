"""Finding the references of any dataset, for scoring."""

import json

import pytest

from segattn.config import Settings
from segattn.data.layouts import find_references, pair_masks
from segattn.errors import InputError
from tests.data.builders import errors, files_of, touch


def test_masks_are_no_dataset(tmp_path):
    touch(tmp_path, "a.nii", "volumes.csv", "masks/b.nii")
    assert find_references(tmp_path, Settings()) is None
    assert find_references(tmp_path / "a.nii", Settings()) is None


@pytest.mark.parametrize("listed", [False, True])
def test_a_decathlon_folder_with_its_test_part(tmp_path, listed):
    touch(tmp_path, "imagesTr/a.nii", "labelsTr/a.nii", "labelsTs/b.nii", "labelsTs/c.nii", "overview.png")
    touch(tmp_path, "imagesTs/b_0000.nii", "imagesTs/unlabelled_0000.nii")
    training = [{"image": "imagesTr/a.nii", "label": "labelsTr/a.nii"}] if listed else []
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": {"liver": 1}, "training": training}))
    dataset = find_references(tmp_path, Settings(spacing_mm=2))
    assert files_of(dataset.cases, tmp_path) == {
        "a": ["imagesTr/a.nii", "labelsTr/a.nii"],
        "b": ["imagesTs/b_0000.nii", "labelsTs/b.nii"],
        "c": ["labelsTs/c.nii"],
    }
    assert [(case.split, case.spacing_mm) for case in dataset.cases] == [(None, [2]), ("test", [2]), ("test", [2])]
    assert (dataset.labels.names, dataset.problems) == (["liver"], ())


@pytest.mark.parametrize("mask", ["labelsTs/a.nii", "test/masks/a.nii", "labels/test/a.nii"])
def test_a_test_part_without_scans(tmp_path, mask):
    touch(tmp_path, mask)
    (case,) = find_references(tmp_path, Settings()).cases
    assert (case.name, case.images, case.file, case.split) == ("a", (), str(tmp_path / mask), "test")


@pytest.mark.parametrize(("heading", "cell"), [("case", "a"), ("image", "gone/a.nii")])
def test_a_manifest_needs_no_scans(tmp_path, heading, cell):
    touch(tmp_path, "x.nii")
    rows = f"{heading},label,group,split,spacing_mm\n{cell},x.nii,p,test,0.2\nb.nii,lost.nii,q,test,"
    (tmp_path / "m.csv").write_text(rows)
    dataset = find_references(tmp_path / "m.csv", Settings())
    assert [(case.name, case.images, case.group, case.spacing_mm) for case in dataset.cases] == [("a", (), "p", (0.2,))]
    (error,) = errors(dataset)
    assert "lost.nii" in error


@pytest.mark.parametrize("image", [[], ["{case}/ct.nii"]])
def test_patterns(tmp_path, image):
    touch(tmp_path, "a/ct.nii", "a/organs/liver.nii", "b/organs/liver.nii", "c/ct.nii")
    dataset = find_references(tmp_path, Settings(image_patterns=image, label_pattern="{case}/organs/{label}.nii"))
    assert [(case.name, len(case.images), *case.organ_masks) for case in dataset.cases] == [
        ("a", len(image), "liver"),
        ("b", 0, "liver"),
    ]
    assert dataset.problems == ()


@pytest.mark.parametrize("name", ["m.csv", "m.TSV", "dataset.json"])
def test_a_manifest_is_never_a_mask(tmp_path, name):
    touch(tmp_path, name, "a.nii")
    for sides in [(name, "a.nii"), ("a.nii", name), (".", name), (name, ".")]:
        with pytest.raises(InputError, match=f"{name}: .*not a mask"):
            pair_masks(*(tmp_path / side for side in sides))
