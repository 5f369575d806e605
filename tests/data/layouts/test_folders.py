import pytest

from segattn.data.layouts import find_dataset
from segattn.errors import InputError
from tests.data.builders import errors, files_of, touch


@pytest.mark.parametrize(("images", "masks"), [("images", "labels"), ("Images", "MASKS"), ("imagesTr", "labelsTr")])
def test_two_folders_pair_by_name_and_skip_what_is_no_scan(tmp_path, images, masks):
    for folder in (images, masks):
        touch(tmp_path / folder, "b.nii.gz", "a.nii.gz", "._a.nii.gz", ".DS_Store", "notes.txt")
    dataset = find_dataset(tmp_path)
    assert files_of(dataset.cases, tmp_path) == {n: [f"{images}/{n}.nii.gz", f"{masks}/{n}.nii.gz"] for n in "ab"}
    assert [(case.name, case.split) for case in dataset.cases] == [("a", None), ("b", None)]
    assert (dataset.problems, dataset.channels, dataset.labels) == ((), (), None)


@pytest.mark.parametrize(
    ("image", "mask", "name"),
    [
        ("CASE.NII.GZ", "case.nii.gz", "CASE"),
        ("Müller 1.2.nii.gz", "Mu\u0308ller 1.2.nii", "Müller 1.2"),
        ("p1.nii.gz", "p1_seg.nii.gz", "p1"),
        ("p1.nii.gz", "p1-mask.nii.gz", "p1"),
        ("p1.jpg", "p1_1stHO.png", "p1"),
        ("p1.nrrd", "p1.seg.nrrd", "p1"),
        ("p1.nii", "mask_p1.nii", "p1"),
        ("volume-1.nii", "segmentation-1.nii", "volume-1"),
        ("img0001.nii", "label0001.nii", "img0001"),
        ("p1_ct.nii", "p1_seg.nii", "p1_ct"),
        ("p1_ct_img.nii", "p1_ct_seg.nii", "p1_ct_img"),
        ("21_training.tif", "21_manual1.gif", "21_training"),
    ],
)
def test_masks_pair_as_people_name_them(tmp_path, image, mask, name):
    touch(tmp_path, f"images/{image}", f"labels/{mask}", "images/other.nii", "labels/other.nii")
    dataset = find_dataset(tmp_path)
    assert not dataset.problems
    assert files_of(dataset.cases, tmp_path)[name] == [f"images/{image}", f"labels/{mask}"]


@pytest.mark.parametrize(("image", "mask"), [("p1", "p10"), ("p_1", "p_1_2"), ("p1_ct", "p1_mr_seg")])
def test_similar_names_do_not_pair(tmp_path, image, mask):
    touch(tmp_path, f"images/{image}.nii", f"labels/{mask}.nii")
    dataset = find_dataset(tmp_path)
    assert (len(dataset.cases), len(errors(dataset))) == (0, 2)


def test_a_mask_goes_to_the_longest_name(tmp_path):
    touch(tmp_path, "images/p1.nii", "images/p1_late.nii", "labels/p1_seg.nii", "labels/p1_late_seg.nii")
    assert [case.mask.name for case in find_dataset(tmp_path).cases] == ["p1_seg.nii", "p1_late_seg.nii"]


def test_several_candidates_are_listed(tmp_path):
    touch(tmp_path, "images/p1.jpg", "masks/p1_1stHO.png", "masks/p1_2ndHO.png")
    (error,) = errors(find_dataset(tmp_path))
    assert "p1_1stHO.png" in error and "p1_2ndHO.png" in error


def test_everything_unpaired_is_listed_at_once(tmp_path):
    touch(tmp_path / "images", "a.nii", "b.nii", "c.nii")
    touch(tmp_path / "labels", "c.nii", "d.nii")
    dataset = find_dataset(tmp_path)
    assert [case.name for case in dataset.cases] == ["c"]
    assert [problem.file[-12:] for problem in dataset.problems] == [
        "images/a.nii",
        "images/b.nii",
        "labels/d.nii",
    ]


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("mask", ["scan_{:04}", "scan_{:04}_seg", "mask_{:04}"])
def test_numbered_cases_with_their_own_masks_are_not_channels(tmp_path, first, mask):
    names = [f"scan_{number:04}" for number in range(first, 3)]
    touch(tmp_path / "images", *(f"{name}.nii" for name in names))
    touch(tmp_path / "labels", *(f"{mask.format(number)}.nii" for number in range(first, 3)))
    dataset = find_dataset(tmp_path)
    assert ([case.name for case in dataset.cases], dataset.problems) == (names, ())


def test_a_case_that_lacks_a_channel_is_the_only_problem(tmp_path):
    touch(tmp_path / "imagesTr", "a_0000.nii", "a_0001.nii", "b_0000.nii")
    touch(tmp_path / "labelsTr", "a.nii", "b.nii")
    dataset = find_dataset(tmp_path)
    assert files_of(dataset.cases, tmp_path) == {"a": ["imagesTr/a_0000.nii", "imagesTr/a_0001.nii", "labelsTr/a.nii"]}
    (error,) = errors(dataset)
    assert "'b' has the channel files _0000, where _0000 to _0001" in error


@pytest.mark.parametrize("template", ["{split}/{kind}/1.png", "{kind}/{split}/1.png"])
@pytest.mark.parametrize(
    ("folders", "splits"),
    [
        (["train", "test"], {"1": None, "test_1": "test"}),
        (["train", "val"], {"1": "train", "validation_1": "validation"}),
    ],
)
def test_split_folders(tmp_path, template, folders, splits):
    touch(tmp_path, *(template.format(split=s, kind=k) for s in folders for k in ("images", "masks")))
    dataset = find_dataset(tmp_path)
    assert ({case.name: case.split for case in dataset.cases}, dataset.problems) == (splits, ())


def test_one_case_in_two_formats_is_an_error(tmp_path):
    touch(tmp_path, "images/a.nii", "images/a.nii.gz", "labels/a.nii")
    (error,) = errors(find_dataset(tmp_path))
    assert "share the name 'a'" in error


@pytest.mark.parametrize(
    ("files", "path", "message"),
    [
        ([], "nowhere", "no such file or folder"),
        (["p1/ct.nii"], ".", "holds p1.*--image"),
        (["images/a.nii", "labels/a.nii", "masks/a.nii"], ".", "labels and masks"),
        (["cases.xlsx"], "cases.xlsx", "as CSV"),
        ([], "x" * 300, "Cannot read this path|no such file"),
    ],
)
def test_what_is_no_dataset_is_refused(tmp_path, files, path, message):
    touch(tmp_path, *files)
    with pytest.raises(InputError, match=message):
        find_dataset(tmp_path / path)
