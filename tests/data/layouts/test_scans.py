"""Finding the scans to predict, and the masks to score."""

from pathlib import Path

import pytest

from segattn.data.cases import Case, Dataset
from segattn.data.layouts import find_scans, order_channels, pair_masks
from segattn.errors import InputError, InputWarning, without_warnings
from tests.data.builders import files_of, touch


@pytest.mark.parametrize("one_by_one", [False, True])
@pytest.mark.parametrize(
    ("files", "counts"),
    [
        (["a_0001", "a_0000", "b_0000", "b_0001"], {"a": 2, "b": 2}),
        (["a_0000", "b_0000"], {"a": 1, "b": 1}),
        (["scan_0001", "scan_0002"], {"scan_0001": 1, "scan_0002": 1}),
        (["a_0000", "a_0002"], {"a_0000": 1, "a_0002": 1}),
        (["a_0000", "a_0001", "b_0000"], {"a_0000": 1, "a_0001": 1, "b_0000": 1}),
        (["a_0000", "b"], {"a_0000": 1, "b": 1}),
    ],
)
def test_the_channel_suffix(tmp_path, files, counts, one_by_one):
    paths = [tmp_path / f"{name}.nii.gz" for name in files]
    touch(tmp_path, *paths, "._x.nii.gz")
    with without_warnings() as notes:
        cases, problems = find_scans(paths if one_by_one else [tmp_path], channels=[])
    assert ["alone it would be 'a'" in note.cause for note in notes] == [True] * ("a_0000" in counts)
    assert ({case.name: len(case.images) for case in cases}, problems) == (counts, [])
    assert all(list(case.images) == sorted(case.images) for case in cases)


def test_channel_files_make_a_case_whatever_lies_beside_them(tmp_path):
    touch(tmp_path, "a_0000.nii", "a_0001.nii", "b.nii")
    cases, _ = find_scans([tmp_path], channels=["t1", "t2"])
    assert files_of(cases, tmp_path) == {"a": ["a_0000.nii", "a_0001.nii"], "b": ["b.nii"]}


@pytest.mark.parametrize(
    ("source", "image", "names"), [("m.csv", [], ["p1", "p2"]), (".", ["{group}/{case}.nii"], ["p1_ct", "p2_ct"])]
)
def test_a_name_that_depends_on_the_batch_is_noted(tmp_path, source, image, names):
    touch(tmp_path, "p1/ct.nii", "p2/ct.nii")
    (tmp_path / "m.csv").write_text("image\np1/ct.nii\np2/ct.nii")
    with pytest.warns(InputWarning, match="2 case.*alone it would be 'ct'.*`case` column"):
        cases, problems = find_scans([tmp_path / source], channels=[], image=image)
    assert ([case.name for case in cases], problems) == (names, [])


def test_bad_cases_do_not_stop_the_others(tmp_path):
    touch(tmp_path, "a_0000.nii", "a_0001.nii", "b_0001.nii")
    cases, problems = find_scans([tmp_path, tmp_path / "gone.nii"], channels=["t1", "t2"])
    assert [case.name for case in cases] == ["a"]
    assert [Path(problem.file).name for problem in problems] == ["gone.nii", "b_0001.nii"]


def test_series_folders(tmp_path):
    touch(tmp_path, "p1/1.dcm", "p1/2.dcm", "p2/1.dcm", "p3.nii")
    (tmp_path / "cases.csv").write_text("patient,ct\nann,p1\nbob,p2")
    for source, names in [(".", ["p1", "p2", "p3"]), ("p1", ["p1"]), ("cases.csv", ["p1", "p2"])]:
        assert [case.name for case in find_scans([tmp_path / source], channels=["CT"])[0]] == names


def test_a_series_that_lies_deeper_is_not_passed_over_in_silence(tmp_path):
    touch(tmp_path, "p1/1.dcm", "p1/2.dcm", "p2/CT/1.dcm")
    with pytest.warns(InputWarning, match="not searched: p2"):
        assert [case.name for case in find_scans([tmp_path], channels=[])[0]] == ["p1"]


@pytest.mark.parametrize("image", [[], ["{case}.nrrd"]])
def test_a_slicer_segmentation_beside_its_scan_is_not_predicted(tmp_path, image):
    touch(tmp_path, "a.nrrd", "a.seg.nrrd")
    assert files_of(find_scans([tmp_path], channels=[], image=image)[0], tmp_path) == {"a": ["a.nrrd"]}


def test_channels_are_matched_by_name(tmp_path):
    touch(tmp_path, "a/t1.nii", "a/flair.nii")
    (tmp_path / "m.csv").write_text("case,FLAIR,label,t1,split\na,a/flair.nii,gone.nii,a/t1.nii,later")
    patterns = ["flair={case}/flair.nii", "T1={case}/t1.nii"]
    for source, image in [(tmp_path / "m.csv", []), (tmp_path, patterns)]:
        cases, problems = find_scans([source], channels=["t1", "flair"], image=image)
        assert (files_of(cases, tmp_path), problems) == ({"a": ["a/t1.nii", "a/flair.nii"]}, [])


@pytest.mark.parametrize(("prefix", "channels"), [("", ["CT"]), ("image=", ["CT"]), ("ct=", []), ("", ["a", "b"])])
def test_a_single_source_needs_no_name(tmp_path, prefix, channels):
    touch(tmp_path, "a/x.nii")
    assert len(find_scans([tmp_path], channels=channels, image=[prefix + "{case}/x.nii"])[0]) == 1


@pytest.mark.parametrize("prefixes", [["t1="], ["t1=", "t2="], ["", ""], ["t1=", "flair=", "t2="]])
def test_wrong_missing_and_surplus_names_are_refused(tmp_path, prefixes):
    touch(tmp_path, "a/x.nii")
    with pytest.raises(InputError, match="t1, flair"):
        find_scans([tmp_path], channels=["t1", "flair"], image=[f"{prefix}{{case}}/x.nii" for prefix in prefixes])


def test_channels_within_one_file_cannot_be_reordered():
    dataset = Dataset(Path("d"), (Case("a", (Path("a.nii"),)),), channels=("T2", "ADC"))
    assert order_channels(dataset, ["t2", "adc"]) is dataset
    with pytest.raises(InputError, match="in the order T2, ADC"):
        order_channels(dataset, ["ADC", "T2"])


@pytest.mark.parametrize("files", [("x/a.nii", "y/a.nii"), ("x/a.nii", "y/A.nrrd"), ("x/a_0000.nii", "y/a_0000.nii")])
def test_two_scans_with_one_name_are_refused(tmp_path, files):
    touch(tmp_path, *files)
    with pytest.raises(InputError, match=f"{files[0]}.*{files[1]}"):
        find_scans([tmp_path / "x", tmp_path / "y"], channels=[])


def test_a_folder_without_scans_is_refused(tmp_path):
    touch(tmp_path, "imagesTs/a.nii")
    with pytest.raises(InputError, match="which holds imagesTs"):
        find_scans([tmp_path], channels=[])


def test_predictions_pair_with_references(tmp_path):
    out, truth = tmp_path / "out", tmp_path / "truth"
    touch(out, "a.nii.gz", "b.png", "x.nii", "y.nii", "volumes.csv", "probabilities/c.nii.gz", ".segattn.jsonl")
    touch(truth, "a.nii.gz", "a_followup.nii.gz", "b_1stHO.png", "c.nii.gz")
    with pytest.warns(InputWarning, match="not scored: x, y") as caught:
        pairs = pair_masks(out, truth)
    assert len(caught) == 1
    assert pairs == [
        ("a", out / "a.nii.gz", truth / "a.nii.gz"),
        ("a_followup", None, truth / "a_followup.nii.gz"),
        ("b", out / "b.png", truth / "b_1stHO.png"),
        ("c", None, truth / "c.nii.gz"),
    ]
    assert pair_masks(out / "x.nii", truth / "c.nii.gz") == [("x", out / "x.nii", truth / "c.nii.gz")]


def test_two_observers_pair(tmp_path):
    touch(tmp_path, "second/Image_1L_2ndHO.png", "first/Image_1L_1stHO.png")
    ((_, prediction, _),) = pair_masks(tmp_path / "second", tmp_path / "first")
    assert prediction.name == "Image_1L_2ndHO.png"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["truth/a_seg.nii", "truth/a_mask.nii"], "a_mask.nii, .*a_seg.nii"),
        (["truth/a.nii", "out/a.nii.gz"], "share the name"),
        (["truth/notes.txt"], "no masks"),
        ([], "no such file"),
    ],
)
def test_pairing_refusals(tmp_path, files, message):
    touch(tmp_path, "out/a.nii", *files)
    with pytest.raises(InputError, match=message):
        pair_masks(tmp_path / "out", tmp_path / "truth")
