import json

import pytest

from segattn.data.layouts import find_dataset
from segattn.errors import InputError
from segattn.runtime.limits import MAX_MANIFEST_BYTES, MAX_NESTING
from tests.data.builders import errors, files_of, touch

DECATHLON = {
    "modality": {"1": "ADC", "0": "T2"},
    "labels": {"0": "background", "1": "PZ", "2": "TZ"},
    "training": [{"image": f"./imagesTr/{n}.nii.gz", "label": f"./labelsTr/{n}.nii.gz"} for n in "ab"],
    "test": ["./imagesTs/c.nii.gz"],
}


@pytest.fixture
def find(tmp_path):
    touch(tmp_path, *(f"{folder}/{name}.nii.gz" for folder in ("imagesTr", "labelsTr") for name in "ab"))

    def find(description):
        text = description if isinstance(description, str) else json.dumps(description)
        (tmp_path / "dataset.json").write_bytes(text.encode())
        return find_dataset(tmp_path)

    return find


def test_decathlon(tmp_path, find):
    touch(tmp_path, "imagesTs/c.nii.gz", "imagesTs/d.nii.gz", "labelsTs/d.nii.gz")
    dataset = find(DECATHLON)
    assert {case.name: case.split for case in dataset.cases} == {"a": None, "b": None, "d": "test"}
    assert (dataset.channels, dataset.labels.classes) == (("T2", "ADC"), {"PZ": (1,), "TZ": (2,)})
    assert not dataset.problems
    assert find_dataset(tmp_path / "dataset.json").cases == dataset.cases


def test_as_windows_saves_it(find):
    text = json.dumps(DECATHLON, indent=1).replace("\n", "\r\n").replace("/", "\\\\")
    for key in ("modality", "labels", "training", "image", "label"):
        text = text.replace(f'"{key}"', f'"{key.title()}"')
    assert find("\ufeff" + text) == find(DECATHLON)


def test_the_list_and_the_folders_disagree(tmp_path, find):
    (tmp_path / "labelsTr/a.nii.gz").unlink()
    touch(tmp_path, "imagesTr/new.nii.gz")
    dataset = find(DECATHLON)
    assert [case.name for case in dataset.cases] == ["b"]
    assert [(problem.severity, problem.file) for problem in dataset.problems] == [
        ("error", str(tmp_path / "labelsTr/a.nii.gz")),
        ("warning", str(tmp_path / "imagesTr/new.nii.gz")),
    ]


@pytest.mark.parametrize(
    "description",
    [
        {"channel_names": {"0": "T2", "1": "ADC"}},
        {
            "modality": {"0": "T2", "1": "ADC"},
            "training": [{"image": "imagesTr/a.nii", "label": "labelsTr/a.nii"}],
        },
        {
            "channel_names": ["T2", "ADC"],
            "dataset": {"a": {"images": ["imagesTr/a_0000.nii", "imagesTr/a_0001.nii"], "label": "labelsTr/a.nii"}},
        },
    ],
)
def test_nnunet(tmp_path, description):
    files = ["imagesTr/a_0000.nii", "imagesTr/a_0001.nii", "labelsTr/a.nii"]
    touch(tmp_path, *files)
    (tmp_path / "dataset.json").write_text(json.dumps(description))
    dataset = find_dataset(tmp_path)
    assert (files_of(dataset.cases, tmp_path), dataset.channels) == ({"a": files}, ("T2", "ADC"))
    assert not errors(dataset)


@pytest.mark.parametrize(
    ("declared", "classes"),
    [
        ({"background": 0, "liver": 1}, {"liver": (1,)}),
        ({"Background": "0", "liver": "1"}, {"liver": (1,)}),
        ({"0": "Clear Label", "1": "liver"}, {"liver": (1,)}),
        ({"bg": 0, "liver": 1.0}, {"liver": (1,)}),
        ({"background": 0, "7": 1}, {"7": (1,)}),
        ({"1": "kidney", "2": "kidney"}, {"kidney": (1,), "kidney (2)": (2,)}),
    ],
)
def test_labels_in_either_direction(find, declared, classes):
    labels = find({"labels": declared}).labels
    assert (labels.classes, labels.background) == (classes, (0,))


def test_regions_are_written_as_declared(find):
    declared = {"background": 0, "organ": [1, 2, 3, 4], "mass": [2, 3, 4], "tumour": 2, "ignore": 5}
    labels = find({"labels": declared, "regions_class_order": [1, 4, 2]}).labels
    assert labels.targets.regions
    assert (labels.written_values.tolist(), labels.ignore) == ([0, 1, 4, 2], (5,))
    resaved = find(json.dumps({"labels": declared, "regions_class_order": [1, 4, 2]}, sort_keys=True)).labels
    assert (resaved.names, resaved.written_values.tolist()) == (["mass", "organ", "tumour"], [0, 4, 1, 2])


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ('{"labels": {"a": 1,}}', "not valid JSON.*line 1"),
        ("", "not valid JSON"),
        ("[]", "no JSON object"),
        ('{"labels": {"a": 1, "a": 2}}', "'a' is given two values"),
        ({"labels": {"liver": 1.5}}, "'liver' is 1.5"),
        ({"labels": {"liver": True}}, "'liver' is true"),
        ({"labels": 3}, "no mapping"),
        ({"labels": {"a": [1, 2], "b": [2, 3]}}, "share the value 2"),
        ({"labels": {"a": [1, 2], "b": 2}, "regions_class_order": [1]}, "does not fit"),
        ({"labels": {str(value): value for value in range(1002)}}, "limit of 1000"),
        ({"modality": {"1": "CT"}}, "numbers from 0"),
        ({"training": [{"image": "imagesTr/a.nii.gz"}]}, "an image and a label"),
        ('{"a": ' + "[" * MAX_NESTING + "]" * MAX_NESTING + "}", "limit of 20 levels"),
        ("[" * 200_000, "limit of 20 levels"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals_name_the_file(find, description, message):
    with pytest.raises(InputError, match=f"dataset.json: .*{message}"):
        find(description)


def test_nesting_up_to_the_limit_is_read(find):
    assert len(find('{"a": ' + "[" * (MAX_NESTING - 1) + "]" * (MAX_NESTING - 1) + "}").cases) == 2


@pytest.mark.parametrize("name", ["dataset.json", "cases.csv"])
def test_the_size_limit(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(MAX_MANIFEST_BYTES + 1)
    with pytest.raises(InputError, match="limit of 64 MiB"):
        find_dataset(tmp_path / name)


@pytest.mark.parametrize("word", ["NaN", "Infinity", "-Infinity"])
def test_numbers_that_are_not_finite(tmp_path, word):
    touch(tmp_path, "imagesTr/a.nii", "labelsTr/a.nii")
    file = tmp_path / "dataset.json"
    entry = '{"image": "imagesTr/a.nii", "label": "labelsTr/a.nii", "age": X}'
    file.write_text(f'{{"release": X, "labels": {{"liver": 1}}, "training": [{entry}]}}'.replace("X", word))
    dataset = find_dataset(tmp_path)
    assert (len(dataset.cases), dataset.labels.names, dataset.problems) == (1, ["liver"], ())
    for key, value in [("labels", '{"liver": X}'), ("labels", '{"1": X}'), ("modality", '{"0": X}')]:
        file.write_text(f'{{"{key}": {value}}}'.replace("X", word))
        with pytest.raises(InputError, match=f"`{key}` holds NaN or Infinity"):
            find_dataset(tmp_path)
