import json
import re
import shlex
import shutil
import subprocess
import sys
import weakref

import numpy as np
import pytest
import yaml

from segattn.cli.check import print_report
from segattn.data.check import check_dataset
from segattn.data.layouts import find_dataset
from segattn.errors import InputError, InputWarning
from segattn.io import write_volume
from segattn.volumes.geometry import Volume
from segattn.volumes.labels import LabelMap
from tests.data.builders import AFFINE, errors, image, mask, save, shifted, write_folders


def check(root, **options):
    return check_dataset(find_dataset(root), **options)


def with_manifest(root, column, values):
    rows = [f"images/{name}.nii.gz,labels/{name}.nii.gz,{value}" for name, value in values.items()]
    (root / "cases.csv").write_text("\n".join([f"image,label,{column}", *rows]))
    return root / "cases.csv"


@pytest.fixture
def root(tmp_path):
    return write_folders(tmp_path, dict.fromkeys("abcd", mask(1, 2)))


def test_a_clean_dataset(tmp_path):
    write_folders(tmp_path, {"a": mask(1, 100, 1000), "b": mask(1, 100, 1000, 1000)})
    report = check(tmp_path, measure=lambda scan, values: (scan.path.name, int(values.max())))
    assert (report.ok, report.problems, report.channels) == (True, (), 1)
    assert report.labels.classes == {"1": (1,), "100": (100,), "1000": (1000,)}
    assert report.cases[1].label_voxels == {0: 432, 1: 12, 100: 12, 1000: 24}
    assert [summary.measured for summary in report.cases] == [("a.nii.gz", 1000), ("b.nii.gz", 1000)]
    summary = json.loads(json.dumps(report.to_json(), allow_nan=False))["summary"]
    assert [axis["median"] for axis in summary["shape"]] == [10, 8, 6]
    assert summary["spacing_mm"][2]["max"] == 3
    assert summary["labels"][2]["volume_ml"]["max"] == pytest.approx(24 * abs(np.linalg.det(AFFINE)) / 1000)
    report.require_ok()


def test_all_damage_is_listed_at_once_worst_first(root):
    def damage(name, change):
        (root / name).write_bytes(change((root / name).read_bytes()))

    damage("images/a.nii.gz", lambda data: data[: len(data) // 2])
    damage("labels/a.nii.gz", lambda data: b"")
    damage("images/b.nii.gz", lambda data: data[:-6] + bytes([data[-6] ^ 1]) + data[-5:])
    damage("labels/c.nii.gz", lambda data: b"not a scan")
    save(root / "images/d.nii.gz", np.full_like(image(), 7))
    save(root / "images/e.nii.gz", image())
    report = check(root)
    assert [(p.severity, p.file.removeprefix(f"{root}/")[:8]) for p in report.problems] == [
        *(("error", name) for name in ("images/e", "images/a", "labels/a", "images/b", "labels/c")),
        ("warning", "images/d"),
    ]
    with pytest.warns(InputWarning, match="is 7"), pytest.raises(InputError, match="5 errors") as refusal:
        report.require_ok()
    assert all(problem.file in str(refusal.value) for problem in report.problems[:5])


def test_every_mask_on_another_grid_is_listed(root):
    for name in "bd":
        save(root / f"labels/{name}.nii.gz", mask(1, 2), shifted(50))
    assert [bool(re.search(r"labels/[bd].*50 mm apart", error)) for error in errors(check(root))] == [
        True,
        True,
    ]
    assert check(root, grid_mismatch="trust").ok


@pytest.mark.parametrize("declared", [{"tumour": 1}, {"patient's tumour": 1, "no": 2}])
def test_an_undeclared_value_comes_with_settings_that_work(tmp_path, declared):
    write_folders(tmp_path, {"a": mask(*declared.values()), "b": mask(255)}, labels=declared)
    (error,) = errors(check(tmp_path))
    assert "b.nii.gz" in error and "255 in 12 voxels" in error
    assert ("labels={tumour: [1, 255]}" in error) == (len(declared) == 1)
    mapped, dropped = (
        LabelMap.parse(yaml.safe_load(shlex.split(option)[0].removeprefix("labels=")))
        for option in re.findall(r"--set ('.*?')", error)
    )
    assert 255 not in mapped.background and 255 in dropped.background
    assert list(declared) == dropped.names
    assert check(tmp_path, labels=mapped).ok and check(tmp_path, labels=dropped).ok


def test_1_and_255_without_a_declaration(tmp_path):
    (problem,) = check(write_folders(tmp_path, {"a": mask(1), "b": mask(255)})).problems
    assert problem.severity == "warning" and "[1, 255]" in problem.remedy


def test_an_empty_mask_is_a_negative_but_not_all_may_be(tmp_path):
    assert "nothing to learn" in errors(check(write_folders(tmp_path, {"a": mask(), "b": mask()})))[0]
    report = check(write_folders(tmp_path, {"b": mask(1)}))
    assert [(p.severity, p.file[-8:]) for p in report.problems] == [("note", "a.nii.gz")]
    assert len(report.cases) == 2


def test_classes_that_are_absent(root):
    write_folders(root, {"d": mask(1, 3)}, labels={"liver": 1, "spleen": 2, "cyst": 3, "stent": 4})
    lacking, unseen = check(root).problems
    assert lacking.file.endswith("labels/d.nii.gz") and "'spleen'" in lacking.cause and "3 of 4" in lacking.cause
    assert "'stent'" in unseen.cause and "no mask" in unseen.cause


def test_too_many_values_in_all(tmp_path):
    values = np.arange(480, dtype=np.int32).reshape(10, 8, 6)
    (error,) = errors(check(write_folders(tmp_path, {name: values + 480 * i for i, name in enumerate("abc")})))
    assert "limit of 1000" in error


def test_channel_counts(root):
    save(root / "images/b.nii.gz", np.stack([image(1), image(2)], axis=-1))
    (error,) = errors(check(root))
    assert "images/b.nii.gz: The scan has 2 channels" in error
    write_folders(root, {}, modality={"0": "T2", "1": "ADC"})
    assert ["T2, ADC" in error for error in errors(check(root))] == [True] * 3


def test_one_name_may_cover_a_file_of_several_channels(tmp_path):
    write_folders(tmp_path, {"a": mask(1)}, channel_names={"0": "rgb"})
    save(tmp_path / "images/a.nii.gz", np.stack([image(1), image(2), image(3)], axis=-1))
    assert (check(tmp_path).ok, check(tmp_path).channels) == (True, 3)
    write_folders(tmp_path, {"b": mask(1), "grey": mask(1)})
    save(tmp_path / "images/b.nii.gz", np.stack([image(4), image(5), image(6)], axis=-1))
    (error,) = errors(check(tmp_path))
    assert "grey.nii.gz" in error


def test_a_duplicate_in_another_orientation_and_type(root):
    save(root / "images/a.nii.gz", image())
    save(root / "images/c.nii.gz", image().astype(np.float32), reorient=[[2, -1], [0, 1], [1, -1]])
    (problem,) = check(root).problems
    assert problem.severity == "warning" and "'c' is a duplicate of 'a': the same scan, with the same" in problem.cause
    (error,) = errors(check(with_manifest(root, "split", {"a": "train", "c": "val"})))
    assert "other side of the split" in error


def test_digests_follow_voxels_and_geometry(tmp_path):
    def digests(scan, values, affine=AFFINE):
        save(tmp_path / "images/a.nii", scan, affine)
        save(tmp_path / "labels/a.nii", values, affine)
        (summary,) = check(tmp_path).cases
        return np.array([summary.digest, summary.mask_digest])

    edited = image()
    edited[-1, -1, -1] += 1
    original = digests(image(), mask(1))
    assert (digests(edited, mask(1)) == original).tolist() == [False, True]
    assert (digests(image(), mask(1), shifted(1)) == original).tolist() == [False, True]
    assert (digests(image(), mask(257)) == original).tolist() == [True, False]


@pytest.mark.parametrize(("other", "ok"), [("train", True), ("", True), ("val", False), ("test", False)])
def test_a_group_on_both_sides(root, other, ok):
    report = check(with_manifest(root, "group,split", {"a": "ann,train", "b": f"ann,{other}", "c": "bob,val"}))
    assert ["'ann'" in error for error in errors(report)] == ([] if ok else [True])


def test_test_cases_are_not_read(root):
    (root / "images/d.nii.gz").write_text("damaged")
    report = check(with_manifest(root, "split", {"a": "", "d": "test"}))
    assert (report.ok, len(report.cases), report.summary["test_cases"]) == (True, 1, 1)
    assert "no case to train on" in errors(check(with_manifest(root, "split", {"d": "test"})))[0]


def test_an_image_as_its_own_label_and_an_interpolated_mask(root):
    shutil.copy(root / "images/a.nii.gz", root / "labels/a.nii.gz")
    save(root / "labels/b.nii.gz", (mask(1) + np.roll(mask(1), 1, axis=0)).astype(np.float32) / 2)
    own, interpolated = errors(check(root))
    assert "labels/a.nii.gz" in own and "image" in own.split(": ", 1)[1]
    assert "labels/b.nii.gz" in interpolated and "interpolated" in interpolated.split(": ", 1)[1]


def test_a_spacing_in_the_wrong_unit(root):
    for folder, array in (("images", image()), ("labels", mask(1, 2))):
        save(root / folder / "b.nii.gz", array, np.diag([1e-3, 1e-3, 1e-3, 1]) @ AFFINE)
    (problem,) = check(root).problems
    assert problem.file.endswith("b.nii.gz") and "0.0012 mm" in problem.cause


def test_repeated_warnings_are_folded(root):
    for count, name in enumerate("abcd", start=1):
        array = image(count).astype(np.float32)
        array[:count] = np.nan
        save(root / f"images/{name}.nii.gz", array)
    report = check(root)
    json.dumps(report.to_json(), allow_nan=False)
    with pytest.warns(InputWarning, match="NaN.*4 like this") as caught:
        report.require_ok()
    assert (len(report.problems), len(caught)) == (4, 1)


def test_no_voxels_are_kept(root):
    report = check(root, measure=lambda scan, values: (weakref.ref(scan.array), weakref.ref(values)))
    assert [array() for summary in report.cases for array in summary.measured] == [None] * 8


def test_the_dataset_is_left_untouched(root):
    before = {path: path.stat().st_mtime_ns for path in root.rglob("*")}
    assert check(root).ok
    assert {path: path.stat().st_mtime_ns for path in root.rglob("*")} == before


def test_printing_keeps_users_text_as_it_is(tmp_path, capsys):
    name = "[bold]" + "long name " * 15 + ":smile:"
    write_folders(tmp_path, {"a": mask(1), name: mask(2)}, labels={"[/red]\x1b[2J": 1})
    print_report(check(tmp_path))
    text = capsys.readouterr().out
    assert f"error: {tmp_path}/labels/{name}.nii.gz: " in text
    assert "Label [/red]?[2J" in text and "\x1b" not in text
    assert "10 × 8 × 6" in text and text.endswith("1 error. Not ready to train.\n")


def test_printing_when_nothing_could_be_read(tmp_path, capsys):
    save(tmp_path / "images/a.nii", image())
    save(tmp_path / "labels/b.nii", mask(1))
    print_report(check(tmp_path))
    assert "2 errors. Not ready" in capsys.readouterr().out


def test_the_check_imports_nothing_heavy():
    code = "import sys, segattn.cli.check, segattn.data.layouts; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "scipy.ndimage", "SimpleITK", "monai"} & set(modules.split())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cases", "channels", "classes"),
    [("hippocampus", 168, 1, 2), ("sarcoma_pet", 39, 1, 1), ("retina", 20, 3, 1), ("retina/train", 20, 3, 1)],
)
def test_real_datasets_as_they_lie(real_data, name, cases, channels, classes):
    report = check(real_data / name)
    assert report.problems == ()
    assert (len(report.cases), report.channels, len(report.labels.classes)) == (cases, channels, classes)


@pytest.mark.slow
def test_real_pet_and_ct_from_a_manifest(real_data, tmp_path):
    rows = [
        f"{ct},{pet},{real_data / 'sarcoma_ct/labelsTr' / ct.name}"
        for ct in sorted(real_data.glob("sarcoma_ct/imagesTr/*"))
        for pet in real_data.glob(f"sarcoma_pet/images*/{ct.name}")
    ]
    (tmp_path / "cases.csv").write_text("\n".join(["ct,pet,label", *rows]))
    report = check(tmp_path / "cases.csv")
    assert (report.channels, [problem.severity for problem in report.problems]) == (2, ["note"] * 10)


@pytest.mark.slow
def test_real_dicom_with_a_structure_set_beside_it(real_data, tmp_path):
    patient = real_data / "formats/ibsi_STS_002"
    series = tmp_path / "images/p1"
    series.mkdir(parents=True)
    for file in patient.glob("dicom/PET/*/*"):
        shutil.copyfile(file, series / f"{file.parent.name}_{file.name}")
    (tmp_path / "labels").mkdir()
    shutil.copyfile(patient / "nifti/PET_mask.nii.gz", tmp_path / "labels/p1.nii.gz")
    (problem,) = check(tmp_path).problems
    assert problem.severity != "error" and "mask_" in str(problem) and "not used" in str(problem)


def write_segmentations(root, **cases):
    """Masks as 3D Slicer saves them, with each case's segments numbered in the order of their names here."""
    for seed, (case, names) in enumerate(cases.items()):
        save(root / "images" / f"{case}.nii", image(seed))
        path = root / "labels" / f"{case}.seg.nrrd"
        path.parent.mkdir(exist_ok=True)
        write_volume(path, Volume(mask(*range(1, len(names) + 1)), AFFINE))
        fields = "".join(
            f"\nSegment{n}_{key}:={value}"
            for n, name in enumerate(names)
            for key, value in {"ID": n, "Layer": 0, "LabelValue": n + 1, "Name": name}.items()
        )
        path.write_bytes(path.read_bytes().replace(b"\n\n", f"{fields}\n\n".encode(), 1))
    return root


def test_segments_that_were_drawn_in_another_order(tmp_path):
    root = write_segmentations(tmp_path, a=["liver", "tumour"], b=["Liver", "tumour"], c=["tumour", "liver"])
    tumour, liver = errors(check(root))
    assert "c.seg.nrrd" in tumour and "'tumour' has the value 1 here, and 2 in other masks" in tumour
    assert "'liver' has the value 2" in liver
    assert not check(root, labels=LabelMap.parse({"lesion": [1, 2]})).problems
    declared = errors(check(root, labels=LabelMap.parse({"tumour": 1, "liver": 2})))
    assert {re.search(r"\w\.seg", error)[0] for error in declared} == {"a.seg", "b.seg"}


def test_one_value_under_two_names_is_a_warning_unless_slicer_chose_the_name(tmp_path):
    cases = {"a": ["liver", "cyst"], "b": ["liver", "cyst"], "c": ["liver", "tumour"], "d": ["Segment_2", "Segment_1"]}
    (problem,) = check(write_segmentations(tmp_path, **cases)).problems
    assert problem.severity == "warning"
    assert "'tumour' has the value 2 here, which other masks call 'cyst'" in problem.cause


def test_labels_cannot_swap_organs_by_renumbering_them(tmp_path):
    for name, array in {"ct": image(), "liver": mask(1), "spleen": mask(0, 1)}.items():
        save(tmp_path / "a" / f"{name}.nii", array)
    dataset = find_dataset(tmp_path, image=["{case}/ct.nii"], label="{case}/{label}.nii")
    liver, _ = errors(check_dataset(dataset, labels=LabelMap.parse({"spleen": 1, "Liver": 2})))
    assert "'liver' the values [2], but its masks are read as 1" in liver
    assert check_dataset(dataset, labels=LabelMap.parse({"liver": [2, 1]})).ok


def test_greys_without_a_declaration(tmp_path):
    root = write_folders(tmp_path, {"a": mask(64, 0, 191, 0, 255, 128)})
    (problem,) = check(root).problems
    assert "255 and 3 greys" in problem.cause
    assert not check(root, labels=LabelMap.of_values([64, 128, 191, 255])).problems
