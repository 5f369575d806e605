import json

import pytest

from segattn.config import Settings
from segattn.data.check import check_dataset
from segattn.data.layouts import find_references, requested_dataset
from segattn.data.patients import patient_in
from segattn.data.splits import Candidate, split_cases
from segattn.errors import InputWarning
from tests.data.builders import mask, touch, write_folders

pytestmark = pytest.mark.filterwarnings("ignore:.*Validation is weak")

HEARTS = [f"patient{number}_{phase}" for number in range(4) for phase in ("ED", "ES")]


@pytest.mark.parametrize(
    "part",
    [
        "_ED",
        "-es",
        "_SA_ED",
        "_4CH_ES",
        "_frame01",
        "_frame01_slice_3",
        "_ses-1_T1w",
        "_ses-pre",
        " Visit2",
        "_tp3",
        "_baseline",
        "_follow-up",
        "_preRT",
        "_end_systole",
    ],
)
def test_names_that_show_a_patient(part):
    assert patient_in(f"p_007{part}") == "p_007"


@pytest.mark.parametrize(
    "name",
    ["hippocampus_001", "Image_01L", "STS_001", "pt_001", "010_2HC", "frame01", "p1_edema", "ct_ES_017", "_ED", "bed"],
)
def test_names_that_show_none(name):
    assert patient_in(name) == name


@pytest.mark.parametrize("name", ["T1_baseline_017", "3T_ED_004", "site2_visit1_p017"])
def test_a_digit_before_the_visit_is_not_taken_for_the_patient(name):
    assert patient_in(name) == name


def test_a_bids_name_shows_its_subject():
    assert patient_in("sub-01_acq-fast_T2w") == "sub-01"


def found(root, names=HEARTS, **settings):
    touch(root, *(f"{folder}/{name}.nii" for name in names for folder in ("images", "labels")))
    return requested_dataset(root, Settings(**settings))


def folds_of(dataset, **settings):
    return split_cases([Candidate(case, case.name, frozenset("a")) for case in dataset.cases], Settings(**settings))


@pytest.mark.parametrize("seed", range(5))
def test_a_patient_stays_on_one_side(tmp_path, seed):
    dataset = found(tmp_path)
    (fold,) = folds_of(dataset, split_seed=seed)
    assert [name[-2:] for name in fold.validation] == ["ED", "ES"]
    assert fold.validation[0][:-3] == fold.validation[1][:-3]
    (note,) = dataset.problems
    assert note.severity == "note" and "--set group_by_name=false" in note.remedy


@pytest.mark.parametrize(("names", "settings"), [(HEARTS, {"group_by_name": False}), (HEARTS[::2], {})])
def test_no_groups_when_switched_off_or_when_no_patient_repeats(tmp_path, names, settings):
    dataset = found(tmp_path, names, **settings)
    assert ({case.group for case in dataset.cases}, dataset.problems) == ({None}, ())


def manifest(root, heading, cells):
    write_folders(root, {name: mask(1) for name in HEARTS})
    rows = (f"images/{name}.nii.gz,labels/{name}.nii.gz,{cell}" for name, cell in zip(HEARTS, cells, strict=True))
    (root / "m.csv").write_text("\n".join([f"image,label,{heading}", *rows]))
    return root / "m.csv"


def test_the_users_groups_win(tmp_path):
    dataset = requested_dataset(manifest(tmp_path, "group", ["x", *[""] * 7]), Settings())
    assert ([case.group for case in dataset.cases], dataset.problems) == (["x", *[None] * 7], ())


@pytest.mark.parametrize("marks", [("train", "val"), ("", "val"), ("", "test"), ("val", "test")])
def test_a_patient_across_the_users_marks_is_a_warning(tmp_path, marks):
    file = manifest(tmp_path, "split", [*marks, *[""] * 6])
    dataset = requested_dataset(file, Settings())
    report = check_dataset(dataset)
    assert report.ok and any("more than one side: patient0." in problem.cause for problem in report.problems)
    assert [case.group for case in dataset.cases][:4] == [None, None, "patient1", "patient1"]
    assert [case.group for case in find_references(file, Settings()).cases][:2] == ["patient0", "patient0"]


def test_a_patient_across_a_file_of_folds_is_a_warning(tmp_path):
    file = tmp_path / "splits.json"
    file.write_text(json.dumps([{"train": HEARTS[:5], "val": HEARTS[5:]}]))
    dataset = found(tmp_path, splits=file)
    assert "more than one side: patient2." in dataset.problems[0].cause
    assert folds_of(dataset, splits=file)[0].validation == HEARTS[5:]


@pytest.mark.parametrize(
    ("names", "settings", "words"),
    [([f"video_frame{n}" for n in range(8)], {}, "one patient"), (HEARTS, {"folds": 5}, "of 4 patients")],
)
def test_too_few_patients_are_a_warning(tmp_path, names, settings, words):
    dataset = found(tmp_path, names, **settings)
    (warning,) = dataset.problems
    assert warning.severity == "warning" and words in warning.cause
    assert all(fold.validation and fold.training for fold in folds_of(dataset, **settings))


@pytest.mark.parametrize("cause", ["copy", "seen"])
def test_guessed_patients_never_refuse_the_folds(tmp_path, cause):
    digests = {"patient1_ED": "patient0_ED"} if cause == "copy" else {}
    cases = found(tmp_path, folds=4).cases
    candidates = [Candidate(case, digests.get(case.name, case.name), frozenset("a")) for case in cases]
    with pytest.warns(InputWarning) as told:
        folds = split_cases(candidates, Settings(folds=4), {"patient0_ED"} if cause == "seen" else ())
    assert "of 3 patient(s), so 4 folds" in str(told[0].message)
    assert len(folds) == 4 and all(fold.validation for fold in folds)
