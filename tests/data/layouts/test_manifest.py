import csv
import shutil
from pathlib import Path

import pytest

from segattn.config import Settings
from segattn.data.layouts import find_dataset, find_scans, requested_dataset
from segattn.errors import InputError
from tests.data.builders import errors, files_of, touch

CLEAN = """case,t1,flair,label,group,split
a,a/t1.nii,a/flair.nii,a/seg.nii,007,train
b,b/t1.nii,b/flair.nii,b/seg.nii,008,validation
"""


@pytest.fixture
def find(tmp_path):
    touch(tmp_path, *(f"{case}/{name}.nii" for case in "ab" for name in ("t1", "flair", "seg", "liver")))

    def find(text):
        (tmp_path / "cases.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return find_dataset(tmp_path / "cases.csv")

    return find


def test_columns(tmp_path, find):
    dataset = find(CLEAN)
    assert files_of(dataset.cases, tmp_path) == {n: [f"{n}/t1.nii", f"{n}/flair.nii", f"{n}/seg.nii"] for n in "ab"}
    assert [(case.group, case.split) for case in dataset.cases] == [("007", "train"), ("008", "validation")]
    assert (dataset.channels, dataset.problems) == (("t1", "flair"), ())


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("\n", "\n\n,,,,,\n"),
        CLEAN.replace("\n", ",,\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Brain study, second export, by site\n\n" + CLEAN.replace(",", ";"),
        "Patient,,,,,\n" + CLEAN,
        CLEAN + CLEAN.splitlines()[0],
        CLEAN.replace("case,t1,flair,label,group,split", "CASE,t1,flair,Label,GROUP,Split"),
        CLEAN.replace("case,t1,flair,label,group,split", "Case ID,t1_path,image_flair,Mask File,PatientID,Subset"),
        CLEAN.replace("label", "ground_truth").replace("validation", "Val"),
        CLEAN.replace("label", "tumour_mask"),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()),
        "\n".join(f"{i or ''},{line}" for i, line in enumerate(CLEAN.splitlines())),
    ],
)
def test_as_people_save_it(find, text):
    assert find(text) == find(CLEAN)


def test_a_patient_is_one_group_however_spelt(find):
    dataset = find(CLEAN.replace("007", "Müller").replace("008", "MU\u0308LLER\0"))
    assert [case.group for case in dataset.cases] == ["Müller", "Müller"]


def test_a_reference_scan_is_a_channel(find):
    assert find(CLEAN.replace("case,t1", "case,t1_reference")).channels == ("t1_reference", "flair")


def test_other_columns_are_named_and_left_alone(find):
    dataset = find(
        "image,age,date,label,mask,notes\na/t1.nii,51,1/2/2020,1,a/seg.nii,see b/t1.nii\nb/t1.nii,7,,0,b/seg.nii,ok"
    )
    assert [(len(case.images), case.mask.name) for case in dataset.cases] == [(1, "seg.nii")] * 2
    assert dataset.channels == ()
    assert [problem.cause for problem in dataset.problems] == ["These columns are not used: age, date, label, notes."]


def test_names_come_from_the_files_or_else_their_folders(tmp_path, find):
    assert [case.name for case in find("image,label\na/t1.nii,a/seg.nii\nb/t1.nii,b/seg.nii").cases] == [
        "a",
        "b",
    ]
    touch(tmp_path, "p1_t1.nii", "p1_t2.nii")
    assert find("t1,t2,label\np1_t1.nii,p1_t2.nii,a/seg.nii").cases[0].name == "p1"


@pytest.mark.parametrize("name", ["../x", "..", "/etc/x", "..\\x", "é" * 300])
def test_a_name_stays_inside_the_output_folder(tmp_path, find, name):
    (case,) = find(f"case,image,label\n{name},a/t1.nii,a/seg.nii").cases
    output = tmp_path / "out" / f"{case.name}.nii.gz"
    output.parent.mkdir()
    output.touch()
    assert list(output.parent.iterdir()) == [output]
    assert not case.name.startswith(".") and "\\" not in case.name


def test_a_column_for_each_organ(tmp_path, find):
    dataset = find("ct,label_spleen,liver mask\na/t1.nii,a/seg.nii,a/liver.nii\nb/t1.nii,b/seg.nii,")
    assert dataset.labels.classes == {"liver": (1,), "spleen": (2,)}
    assert dataset.cases[0].organ_masks == {
        "liver": tmp_path / "a/liver.nii",
        "spleen": tmp_path / "a/seg.nii",
    }
    (error,) = errors(dataset)
    assert "Line 3" in error and "liver mask" in error and "not an empty mask" in error


def test_faulty_rows_are_listed_at_once(find):
    dataset = find(
        CLEAN + "c,c/t1.nii,a/flair.nii,a/seg.nii\nd,a/t1.nii,NA,a/seg.nii\n"
        "e,a/t1.nii,a/flair.nii,a/seg.nii,,trian\nA,a/t1.nii,a/flair.nii,a/seg.nii\nf,a/t1.nii,a/flair.nii,,,test"
    )
    expected = ["Line 5 (d) has no file under flair", "'trian'", "c/t1.nii: ", "share the name 'a'"]
    assert all(part in error for part, error in zip(expected, errors(dataset), strict=True))


def test_a_channel_of_missing_series_folders_is_not_dropped(find):
    (error,) = errors(find("pet,ct,label\na/t1.nii,a/series,a/seg.nii"))
    assert "a/series" in error


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("a/t1.nii,a/seg.nii", "no header"),
        ("image,label\n", "no rows"),
        ("image,outline\na/t1.nii,a/seg.nii", "paths of masks.*'outline'"),
        ("image,label\nt1,a/seg.nii", "paths of scans"),
        ("image,label,mask\na/t1.nii,a/seg.nii,a/liver.nii", "label, mask could hold"),
        ("t1,T1,label\na/t1.nii,b/t1.nii,a/seg.nii", "name of its own"),
        ("image,,label\na/t1.nii,b/t1.nii,a/seg.nii", "Column 2"),
        ("image,label\na/t1.nii,a/seg.nii,x", "Line 2 has more cells"),
        ('image,label\n"' + "x" * 200_000, "not a CSV table"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_refusals_name_the_file(find, text, message):
    with pytest.raises(InputError, match=f"cases.csv: .*{message}"):
        find(text)


@pytest.mark.parametrize(
    ("name", "channels", "masks"),
    [("single_channel", (), 1), ("pet_ct", ("ct", "pet"), 1), ("organs", ("ct",), 3), ("pictures", (), 1)],
)
def test_the_example_manifests(tmp_path, name, channels, masks):
    manifest = Path(shutil.copy(Path(__file__).parents[3] / "data" / f"{name}.csv", tmp_path))
    rows = list(csv.reader(manifest.read_text().splitlines()))[1:]
    touch(tmp_path, *(cell for row in rows for cell in row if "/" in cell))
    dataset = find_dataset(manifest)
    assert (dataset.problems, dataset.channels) == ((), channels)
    assert [len(case.masks) for case in dataset.cases] == [masks] * len(rows)


def sized(heading, first, second):
    return f"case;image;label;{heading}\na;a/t1.nii;a/seg.nii;{first}\nb;b/t1.nii;b/seg.nii;{second}\n"


@pytest.mark.parametrize("heading", ["spacing_mm", "Spacing (mm)", "pixel size(mm)", "VoxelSize [mm]", "SPACING IN MM"])
@pytest.mark.parametrize(
    ("cell", "lengths"),
    [
        ("0.069", (0.069,)),
        ("0,069", (0.069,)),
        ("6.9E-02", (0.069,)),
        ("0.5 0.25", (0.5, 0.25)),
        ("0.5\u00a0100", (0.5, 100)),
        ("1\u00a0200,25", (1200.25,)),
        ("1,5 x 1,5 x 10 mm", (1.5, 1.5, 10)),
    ],
)
def test_a_column_of_sizes(tmp_path, find, heading, cell, lengths):
    # Even a series folder that is named like the number does not make it a path.
    touch(tmp_path, f"{cell}/1.dcm")
    dataset = find(sized(heading, cell, ""))
    assert ([case.spacing_mm for case in dataset.cases], dataset.problems) == ([lengths, None], ())
    scans, _ = find_scans([tmp_path / "cases.csv"], channels=[])
    assert [(len(case.images), case.spacing_mm) for case in scans] == [(1, lengths), (1, None)]


@pytest.mark.parametrize("heading", ["Pixel size (\u00b5m)", "Pixel size (\u03bcm)", "spacing_um"])
def test_the_heading_gives_the_unit(find, heading):
    assert [case.spacing_mm for case in find(sized(heading, "250", "2 mm")).cases] == [(0.25,), (2,)]


@pytest.mark.parametrize("cell", ["0", "-1", "inf", "fine", "1x2x3x4", "1.5,1.5,10", "5 um"])
def test_a_bad_size_is_refused_with_its_line(tmp_path, find, cell):
    (error,) = errors(find(sized("spacing_mm", "1", cell)))
    assert f"Line 3 has {cell!r}" in error
    older = requested_dataset(tmp_path / "cases.csv", Settings(spacing_from="affine"))
    assert ([case.spacing_mm for case in older.cases], errors(older)) == ([None, None], [])


@pytest.mark.parametrize(("heading", "hint"), [("spacing", True), ("spacing_z_mm", True), ("size_mm", False)])
def test_a_doubtful_column_gives_no_size(find, heading, hint):
    dataset = find(sized(heading, "2", "3"))
    assert [case.spacing_mm for case in dataset.cases] == [None, None]
    assert ("`spacing_mm`" in dataset.problems[0].remedy) == hint


def test_two_columns_of_sizes_are_refused(find):
    with pytest.raises(InputError, match="both give"):
        find(sized("spacing_mm;pixel size (mm)", "1;2", "1;2"))


def test_files_that_are_all_missing_make_one_message(find):
    (error,) = errors(find("image,label\n" + "".join(f"x/{i}.nii,y/{i}.nii\n" for i in range(50))))
    assert "None of the 100 files" in error and "x/0.nii" in error
