import numpy as np
import pytest

import segattn
from segattn.config import Settings
from segattn.data.layouts import find_references, find_scans, requested_dataset
from tests.io.builders import oblique, phantom, save_dicom, save_series, with_findings
from tests.io.drawn import SERIES, box, identity, save_rtstruct, save_seg

AFFINE, SHAPE = oblique(), (8, 6, 4)
BETWEEN_SLICES = np.column_stack([AFFINE[:, :3], AFFINE @ [0, 0, 0.4, 1]])


def series(folder, uid, patient, affine=AFFINE, changes=None):
    folder.mkdir(parents=True, exist_ok=True)
    own = identity(patient) | {SERIES: ("UI", uid)} | (changes or {})
    save_series(folder, phantom(SHAPE) + int(uid[-1]), affine, dict.fromkeys(range(SHAPE[2]), own))


def contours(path, uid, patient):
    save_rtstruct(path, {"GTV": box(1, 4, 2, 5, 1, 3)}, AFFINE, series=uid, changes=identity(patient))


def frames(path, uid, patient):
    save_seg(path, {"GTV": phantom(SHAPE) < 50}, AFFINE, series=uid, changes=identity(patient))


def pairs(root):
    dataset = requested_dataset(root, Settings())
    found = {
        case.name: tuple(path.relative_to(root).as_posix() for path in (*case.images, case.mask))
        for case in dataset.cases
    }
    return found, "\n".join(f"{problem.severity}: {problem}" for problem in dataset.problems)


def test_references_pair_files_wherever_they_lie(tmp_path):
    series(tmp_path / "export/anna", "1.1", "A")
    contours(tmp_path / "export/anna/4.dcm", "1.1", "A")
    series(tmp_path / "export/ben/2024/CT", "1.2", "B")
    series(tmp_path / "export/ben/2024/scout", "1.3", "B", changes={0x00080008: ("CS", "ORIGINAL\\PRIMARY\\LOCALIZER")})
    frames(tmp_path / "segmentations/IM0", "1.2", "B")
    expected = {"anna": ("export/anna", "export/anna/4.dcm"), "ben": ("export/ben/2024/CT", "segmentations/IM0")}
    assert pairs(tmp_path) == (expected, "")
    assert [case.name for case in find_scans([tmp_path], channels=[])[0]] == list(expected)
    assert [case.name for case in find_references(tmp_path, Settings()).cases] == list(expected)
    assert segattn.check(tmp_path).summary["cases"] == 2


@pytest.mark.parametrize("draw", [contours, frames])
def test_broken_references_are_replaced_by_position_within_a_patient(tmp_path, draw):
    for patient in "ab":
        series(tmp_path / patient / "CT", "1.1", "anonymous")
        series(tmp_path / patient / "MR", "1.2", "anonymous", BETWEEN_SLICES)
        draw(tmp_path / patient / "RT/RS.dcm", "9.9", "other")
    found, problems = pairs(tmp_path)
    assert found == {"a_CT": ("a/CT", "a/RT/RS.dcm"), "b_CT": ("b/CT", "b/RT/RS.dcm")}
    assert "by its position" in problems and "error" not in problems


def test_the_patient_s_id_decides_where_no_folder_does(tmp_path):
    for uid, patient in (("1.1", "A"), ("1.2", "B")):
        series(tmp_path / "images" / patient, uid, patient)
    contours(tmp_path / "labels/RS1.dcm", "9.9", "B")
    contours(tmp_path / "labels/RS2.dcm", "9.9", "C")
    found, problems = pairs(tmp_path)
    assert found == {"B": ("images/B", "labels/RS1.dcm")}
    assert "RS2.dcm: This structure set refers to no series here, and lies on none" in problems
    assert f"warning: {tmp_path / 'images/A'}: No structure set" in problems


def test_uids_that_anonymising_made_equal_go_by_the_folder(tmp_path):
    for patient in "ab":
        series(tmp_path / patient / "CT", "1.1", "anonymous")
        contours(tmp_path / patient / "RS.dcm", "1.1", "anonymous")
    assert pairs(tmp_path) == ({"a": ("a/CT", "a/RS.dcm"), "b": ("b/CT", "b/RS.dcm")}, "")


def test_several_candidates_are_refused_and_listed(tmp_path):
    series(tmp_path / "a/plain", "1.1", "A")
    series(tmp_path / "a/contrast", "1.2", "A")
    contours(tmp_path / "a/RS.dcm", "9.9", "A")
    series(tmp_path / "b/CT", "1.3", "B")
    contours(tmp_path / "b/draft.dcm", "1.3", "B")
    frames(tmp_path / "b/final.dcm", "1.3", "B")
    found, problems = pairs(tmp_path)
    assert not found
    assert f"several series: {tmp_path / 'a/contrast'}, {tmp_path / 'a/plain'}." in problems
    assert f"belong to this series: {tmp_path / 'b/draft.dcm'}, {tmp_path / 'b/final.dcm'}." in problems


def test_splits_and_patients_with_two_scans(tmp_path):
    for n, (folder, patient) in enumerate(
        [("train/a", "ID1"), ("train/b", "ID2"), ("train/c", "ID1"), ("test/d", "ID3")]
    ):
        series(tmp_path / folder, f"1.{n}", patient)
        contours(tmp_path / folder / "RS.dcm", f"1.{n}", patient)
    cases = requested_dataset(tmp_path, Settings()).cases
    expected = [("a", "a", None), ("b", None, None), ("c", "a", None), ("d", None, "test")]
    assert [(case.name, case.group, case.split) for case in cases] == expected


def test_a_structure_set_serves_in_folders_patterns_and_manifests(tmp_path):
    for name, draw in (("a", contours), ("b", frames)):
        series(tmp_path / "images" / name, "1.1", "")
        draw(tmp_path / f"labels/{name}.dcm", "1.1", "")
    (tmp_path / "cases.csv").write_text("case,image,label\na,images/a,labels/a.dcm\nb,images/b,labels/b.dcm\n")
    patterns = {"image": ["images/{case}"], "label": "labels/{case}.dcm"}
    for report in (segattn.check(tmp_path), segattn.check(tmp_path, **patterns), segattn.check(tmp_path / "cases.csv")):
        assert [case.label_voxels[1] for case in report.cases] == [18, 50]


@pytest.mark.slow
def test_a_real_export(real_data):
    report = segattn.check(real_data / "formats/ibsi_STS_002", overrides={"structures": {"tumour": "GTV_Mass*"}})
    assert report.ok and [case.case.name for case in report.cases] == ["CT", "PET"]


def test_contours_without_their_series_go_to_no_other(tmp_path):
    series(tmp_path / "one/a/CT", "1.1", "A")
    contours(tmp_path / "one/b/RS.dcm", "9.9", "B")
    assert not pairs(tmp_path / "one")[0]
    for patient, uid in (("a", "1.1"), ("b", "1.2")):
        series(tmp_path / "two" / patient, uid, patient, changes=identity(patient, f"{uid}.7"))
    contours(tmp_path / "two/a/RS.dcm", "1.1", "a")
    save_rtstruct(tmp_path / "two/b/RS.dcm", {"GTV": box(1, 4, 2, 5, 1, 3)}, AFFINE, changes=identity("b", "5.5"))
    assert list(pairs(tmp_path / "two")[0]) == ["a"]


def test_a_series_among_others_in_its_folder(tmp_path):
    scout = {0x00080008: ("CS", "ORIGINAL\\PRIMARY\\LOCALIZER")}
    for uid, changes in (("1.1", scout), ("1.2", None), ("1.3", None)):
        series(tmp_path / "made", uid, "A", changes=changes)
        (tmp_path / "export/a").mkdir(parents=True, exist_ok=True)
        for file in (tmp_path / "made").iterdir():
            file.rename(tmp_path / "export/a" / f"{uid}.{file.name}")
        if uid == "1.2":
            assert with_findings(segattn.read_volume, tmp_path / "export/a")[0].array.min() == 2
    contours(tmp_path / "export/a/RS.dcm", "1.3", "A")
    assert segattn.check(tmp_path / "export").cases[0].intensities[0][0] == 3
    contours(tmp_path / "export/a/RS2.dcm", "1.2", "A")
    assert "Put each series in a folder of its own" in pairs(tmp_path / "export")[1]


def test_plans_and_stray_pictures_hide_no_series_from_prediction(tmp_path):
    series(tmp_path / "a", "1.1", "A")
    for patient in "bc":
        series(tmp_path / patient / "CT", "1.2", patient)
        contours(tmp_path / patient / "RS.dcm", "1.2", patient)
        save_dicom(tmp_path / patient / "RP.dcm", {0x00080016: ("UI", "1.2.840.10008.5.1.4.1.1.481.5")})
    (tmp_path / "overview.png").touch()
    (cases, errors), found = with_findings(lambda: find_scans([tmp_path], channels=[]))
    assert ([case.name for case in cases], errors) == (["a", "b", "c"], []) and "overview.png" in found
    assert [case.name for case in find_references(tmp_path, Settings()).cases] == ["b", "c"]
