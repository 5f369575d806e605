import pytest

from segattn.data.layouts import find_dataset
from segattn.errors import InputError
from tests.data.builders import errors, files_of, touch


def test_one_folder_a_patient(tmp_path):
    root = tmp_path / "study [2]"
    touch(root, "p1/p1_t1.nii.gz", "p1/P1_T1CE.NII.GZ", "p1/._p1_t1.nii.gz", "p1/p1_t1.json", "p1/seg.nii.gz")
    dataset = find_dataset(root, image=["t1={case}/*_t1*", "t1ce=./{case}\\*_t1ce*"], label="{case}/seg.nii.gz")
    assert files_of(dataset.cases, root) == {"p1": ["p1/p1_t1.nii.gz", "p1/P1_T1CE.NII.GZ", "p1/seg.nii.gz"]}
    assert (dataset.channels, dataset.problems) == (("t1", "t1ce"), ())


@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("{case}.nii.gz", "{case}_seg.nii.gz"),
        ("{case}", "{case}_seg.*"),
        ("**/{case}.nii.gz", "**/{case}_s[a-e]?.nii.gz"),
        ("ROOT/{case}.nii.gz", "ROOT/{case}_seg.nii.gz"),
    ],
)
def test_images_and_masks_in_one_folder(tmp_path, image, label):
    touch(tmp_path, "p_1.nii.gz", "p_1_seg.nii.gz")
    image, label = (pattern.replace("ROOT", str(tmp_path)) for pattern in (image, label))
    dataset = find_dataset(tmp_path, image=[image], label=label)
    assert files_of(dataset.cases, tmp_path) == {"p_1": ["p_1.nii.gz", "p_1_seg.nii.gz"]}
    assert (dataset.channels, dataset.problems) == ((), ())


def test_bids(tmp_path):
    for subject, session in [("sub-1", "ses-1"), ("sub-1", "ses-2"), ("sub-2", "ses-1")]:
        stem = f"{subject}/{session}/anat/{subject}_{session}"
        touch(tmp_path, f"{stem}_T1w.nii.gz", f"{stem}_T1w.json", f"derivatives/manual/{stem}_dseg.nii.gz")
    dataset = find_dataset(
        tmp_path,
        image=["T1w={group}/{case}/anat/{group}_{case}_T1w.nii.gz"],
        label="derivatives/**/{group}/{case}/anat/*_dseg.nii.gz",
    )
    assert {case.name: case.group for case in dataset.cases} == {
        "sub-1_ses-1": "sub-1",
        "sub-1_ses-2": "sub-1",
        "sub-2_ses-1": "sub-2",
    }
    assert all(case.mask.name.startswith(case.name) for case in dataset.cases)
    assert not dataset.problems


def test_the_group_may_come_from_one_pattern(tmp_path):
    touch(tmp_path, "ann/a.nii", "bob/b.nii", "a_seg.nii", "b_seg.nii")
    dataset = find_dataset(tmp_path, image=["{group}/{case}.nii"], label="{case}_seg.nii")
    assert {case.name: case.group for case in dataset.cases} == {"a": "ann", "b": "bob"}


def test_one_file_an_organ_and_a_case_that_lacks_one(tmp_path):
    touch(tmp_path, "p_1.nii", "p_2.nii", "m/p_1_spleen.nii", "m/p_1_left_kidney.nii", "m/p_2_spleen.nii")
    dataset = find_dataset(tmp_path, image=["{case}.nii"], label="m/{case}_{label}.nii")
    assert dataset.labels.classes == {"left_kidney": (1,), "spleen": (2,)}
    assert files_of(dataset.cases, tmp_path) == {"p_1": ["p_1.nii", "m/p_1_left_kidney.nii", "m/p_1_spleen.nii"]}
    (error,) = errors(dataset)
    assert "'p_2'" in error and "left_kidney" in error and "not an empty mask" in error


def test_missing_and_surplus_files_are_listed_at_once(tmp_path):
    touch(tmp_path, "a/ct1.nii", "a/ct2.nii", "a/seg.nii", "b/ct.nii", "c/seg.nii")
    surplus, no_mask, no_image = errors(find_dataset(tmp_path, image=["{case}/ct*"], label="{case}/seg.nii"))
    assert "ct1.nii" in surplus and "ct2.nii" in surplus
    assert "'b' has no file" in no_mask and "'c' has no file" in no_image


@pytest.mark.parametrize(
    ("image", "label", "message"),
    [
        (["{case}/ct.nii"], None, "Give both"),
        ([], "{case}/seg.nii", "Give both"),
        (["*/ct.nii"], "{case}/seg.nii", "names the case"),
        (["{cas}/ct.nii"], "{case}/seg.nii", "Did you mean '{case}'"),
        (["{case}/{label}.nii"], "{case}/seg.nii", "Unknown placeholder"),
        (["{case}/mr.nii"], "{case}/seg.nii", "No scan matches.*mr.nii"),
        (["{case}/c[z-a].nii"], "{case}/seg.nii", "No scan matches"),
        (["ct={case}/ct.nii", "{case}/ct.nii"], "{case}/seg.nii", "name of its own"),
    ],
)
def test_refusals(tmp_path, image, label, message):
    touch(tmp_path, "a/ct.nii", "a/seg.nii")
    with pytest.raises(InputError, match=message):
        find_dataset(tmp_path, image=image, label=label)
