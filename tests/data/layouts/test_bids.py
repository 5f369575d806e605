import shlex
import shutil

import numpy as np
import pytest
import tifffile

from segattn.config import Settings
from segattn.data.layouts import find_dataset, find_references, find_scans
from segattn.data.reading import read_scan
from segattn.data.reference import read_reference
from segattn.errors import InputError, InputWarning
from tests.data.builders import errors, touch

VISITS = ["sub-01_ses-1", "sub-01_ses-2", "sub-02_ses-1"]


def write(root, endings, visits=VISITS, datatype="anat"):
    touch(root, *(f"{v.replace('_', '/')}/{datatype}/{v}_{ending}.nii.gz" for v in visits for ending in endings))


@pytest.fixture
def study(tmp_path):
    def study(scans, masks, pipeline="manual"):
        write(tmp_path, scans)
        write(tmp_path / "derivatives" / pipeline, masks)
        return tmp_path

    return study


def endings(case):
    """The names of a case's files, without the visit and the extension."""
    return [path.name[len(VISITS[0]) + 1 : -len(".nii.gz")] for path in (*case.images, *case.masks)]


def notes(dataset):
    return " ".join(map(str, dataset.problems))


@pytest.mark.parametrize("mask", ["dseg", "space-orig_dseg", "desc-manual_mask", "T1w_seg-manual", "seg-brain_dseg"])
def test_visits_are_cases_and_subjects_are_groups(study, mask):
    root = study(["T1w"], [mask, "desc-preproc_T1w", "label-GM_probseg"])
    write(root, ["task-rest_bold"], datatype="func")
    dataset = find_dataset(root)
    assert [(case.name, case.group) for case in dataset.cases] == [(f"{visit}_T1w", visit[:6]) for visit in VISITS]
    assert all(path.name.startswith(case.name[:12]) for case in dataset.cases for path in (*case.images, case.mask))
    assert endings(dataset.cases[0]) == ["T1w", mask]
    assert (dataset.channels, dataset.labels, dataset.problems) == (("T1w",), None, ())


@pytest.mark.parametrize(
    ("scans", "masks", "files", "labels", "note"),
    [
        (["FLAIR", "T1w"], ["dseg"], ["T1w", "FLAIR", "dseg"], None, "visit has: T1w, FLAIR"),
        (["FLAIR", "T1w"], ["space-FLAIR_dseg"], ["FLAIR", "T1w", "space-FLAIR_dseg"], None, "has: FLAIR, T1w"),
        (["T1w", "T2w"], ["T2w_label-SC_seg"], ["T2w", "T2w_label-SC_seg"], ["SC"], "without a mask"),
        (["run-1_T1w", "run-2_T1w"], ["run-2_dseg"], ["run-2_T1w", "run-2_dseg"], None, "without a mask"),
        (["T1w", "ce-gad_T1w"], ["dseg"], ["T1w", "dseg"], None, "without a mask"),
        (["T1w"], ["desc-brain_mask"], ["T1w", "desc-brain_mask"], ["brain"], ""),
        (["T1w"], ["dseg", "desc-brain_mask"], ["T1w", "dseg"], None, "desc-brain_mask are not used"),
        (["T1w"], ["dseg", "space-MNI305_dseg"], ["T1w", "dseg"], None, "space-MNI305_dseg are not used"),
        (["T1w"], ["label-a_mask", "label-b_mask"], ["T1w", "label-a_mask", "label-b_mask"], ["a", "b"], ""),
        (
            ["SEM"],
            ["SEM_seg-axon-manual", "SEM_seg-axonmyelin-manual", "SEM_seg-myelin-manual"],
            ["SEM", "SEM_seg-axon-manual", "SEM_seg-myelin-manual"],
            ["axon", "myelin"],
            "seg-axonmyelin-manual are not used",
        ),
    ],
)
def test_what_is_chosen_is_said(study, scans, masks, files, labels, note):
    dataset = find_dataset(study(scans, masks))
    assert list(map(endings, dataset.cases)) == [files] * 3
    assert (dataset.labels and dataset.labels.names) == labels
    assert [(each.severity, note in each.cause) for each in dataset.problems] == [("note", True)] * bool(note)


def test_contrasts_with_masks_of_their_own_are_cases(study):
    dataset = find_dataset(study(["T1w", "T2w"], ["T1w_seg", "T2w_seg"]))
    assert list(map(endings, dataset.cases)) == [["T1w", "T1w_seg"], ["T2w", "T2w_seg"]] * 3
    assert dataset.channels == () and "drawn on T1w, T2w" in notes(dataset)


def test_a_contrast_that_some_lack_is_no_channel(study):
    root = study(["T1w"], ["dseg"])
    write(root, ["T2w"], VISITS[:2])
    dataset = find_dataset(root)
    assert [(each.severity, "Some lack T2w" in each.cause) for each in dataset.problems] == [("warning", True)]
    assert (dataset.channels, len(dataset.cases)) == (("T1w",), 3)


def test_faults_of_single_cases(study):
    root = study(["T1w"], ["label-a_mask", "label-b_mask"])
    write(root, ["T1w"], ["sub-03", "sub-04"])
    write(root, ["run-1_T1w", "run-2_T1w"], ["sub-05"])
    write(root / "derivatives/manual", ["label-a_mask"], ["sub-04", "sub-05", "sub-06"])
    write(root / "derivatives/manual", ["label-b_mask"], ["sub-05", "sub-06"])
    dataset = find_dataset(root)
    expected = ["no mask of b", "any of sub-05_run-1_T1w", "has no scan"]
    assert all(part in error for part, error in zip(expected, errors(dataset), strict=True))
    assert len(dataset.cases) == 3 and "not used: sub-03_T1w.nii.gz." in notes(dataset)


@pytest.mark.parametrize(
    "masks",
    [
        ["desc-rater1_dseg", "desc-rater2_dseg"],
        ["T1w_label-a_desc-AB_mask", "T1w_label-a_desc-CD_mask"],
        ["desc-brain_mask", "desc-lesion_mask"],
    ],
)
def test_rivals_are_refused_with_patterns_that_work(study, masks):
    root = study(["T1w"], masks)
    with pytest.raises(InputError, match="could be the reference") as refusal:
        find_dataset(root)
    _, image, _, label = shlex.split(refusal.value.problem.remedy.split("as in ")[1].removesuffix("."))
    dataset = find_dataset(root, image=[image], label=label)
    assert [(endings(case), case.group) for case in dataset.cases] == [(["T1w", masks[0]], v[:6]) for v in VISITS]


def test_raters_may_share_the_work(study):
    root = study(["T1w"], [])
    write(root / "derivatives/manual", ["desc-rater1_dseg"], VISITS[:1])
    write(root / "derivatives/manual", ["desc-rater2_dseg"], VISITS[1:])
    assert len(find_dataset(root).cases) == 3


def test_several_pipelines(study):
    study(["T1w"], ["dseg"], "fast")
    root = study([], ["dseg"], "synthseg")
    with pytest.raises(InputError, match=r"hold masks: fast, synthseg\. Give one of them"):
        find_dataset(root)
    dataset = find_dataset(study([], ["dseg"], "manual"))
    assert "manual" in dataset.cases[0].mask.parts and "masks of manual are used" in notes(dataset)
    chosen = find_dataset(root / "derivatives/synthseg")
    assert ["synthseg" in case.mask.parts for case in chosen.cases] == [True] * 3 and chosen.problems == ()


def test_label_names_come_from_the_nearest_table(study):
    manual = study(["T1w"], ["dseg"]) / "derivatives/manual"
    (manual / "dseg.tsv").write_text("\ufeffname\tIndex\r\nNothing\t0\r\nGrey matter\t1\r\nCSF\t3\r\n\r\n")
    (manual / "desc-other_dseg.tsv").write_text("index\tname\n1\tskull\n")
    assert find_dataset(manual).labels.classes == {"Grey matter": (1,), "CSF": (3,)}
    own = manual / "sub-01/ses-1/anat/sub-01_ses-1_dseg.tsv"
    for text, message in [("index\tname\n1\tCSF\n", "named both"), ("index,name\n1,CSF\n", "not a table of labels")]:
        own.write_text(text)
        with pytest.raises(InputError, match=f"dseg.tsv: .*{message}"):
            find_dataset(manual)


@pytest.mark.parametrize(("masks", "message"), [([], "no masks under derivatives"), (["space-MNI305_dseg"], "MNI305")])
def test_without_usable_masks(study, masks, message):
    with pytest.raises(InputError, match=message):
        find_dataset(study(["T1w"], masks))


def test_other_layouts_come_first(study):
    root = study(["T1w"], ["dseg"])
    touch(root, "images/a.nii", "labels/a.nii", "scan.nii")
    assert [case.name for case in find_dataset(root).cases] == ["a"]
    with pytest.warns(InputWarning, match="not searched"):
        assert [case.name for case in find_scans([root], channels=[])[0]] == ["scan"]


def test_references_need_no_scans(study):
    root = study(["T1w"], ["dseg"])
    shutil.rmtree(root / "sub-02")
    dataset = find_references(root, Settings())
    assert [(case.name, len(case.images)) for case in dataset.cases][1:] == [("sub-01_ses-2_T1w", 1), (VISITS[2], 0)]
    assert dataset.problems == ()


@pytest.mark.parametrize(("channels", "files"), [(["t2"], ["T2w"]), (["T2w", "T1w"], ["T2w", "T1w"])])
def test_the_models_channels_choose_what_is_predicted(study, channels, files):
    cases, problems = find_scans([study(["T1w", "T2w", "FLAIR"], ["dseg"])], channels=channels)
    assert (list(map(endings, cases)), problems) == ([files] * 3, [])
    assert [case.name for case in cases] == [visit + "_T2w" * (len(files) == 1) for visit in VISITS]


def test_predicting_with_other_channels(study):
    root = study(["T1w"], [])
    assert len(find_scans([root], channels=[])[0]) == 3
    with pytest.warns(InputWarning, match="are T1w, and the model takes CT"):
        assert len(find_scans([root], channels=["CT"])[0]) == 3
    write(root, ["T2w"], VISITS[:2])
    with pytest.raises(InputError, match=r"T1w, T2w.*--image '\{group\}/\*/anat/\{case\}_T1w.nii.gz'"):
        find_scans([root], channels=["MRI"])
    with pytest.warns(InputWarning, match="not predicted: sub-02"):
        assert len(find_scans([root], channels=["T2w"])[0]) == 2
    cases, (problem,) = find_scans([root], channels=["T1w", "T2w"])
    assert len(cases) == 2 and "1 T1w, 0 T2w" in problem.cause


def test_an_ome_tiff_has_its_mask_and_its_sidecar(tmp_path):
    name, planes = "sub-01/micr/sub-01_sample-1_SPIM", np.arange(60, dtype=np.uint8).reshape(2, 5, 6) % 2
    for file in (tmp_path / f"{name}.ome.tif", tmp_path / f"derivatives/labels/{name}_seg-cell-manual.ome.tif"):
        file.parent.mkdir(parents=True)
        tifffile.imwrite(file, planes, metadata={"axes": "ZYX"})
    (tmp_path / f"{name}.json").write_text('{"PixelSize": [1, 2, 3], "PixelSizeUnits": "mm"}')
    dataset = find_dataset(tmp_path)
    (case,) = dataset.cases
    assert (case.group, dataset.channels, dataset.problems) == ("sub-01", ("SPIM",), ())
    assert [found.name for found in find_scans([tmp_path], channels=["SPIM"])[0]] == [case.name]
    scan = read_scan(case)
    assert scan.grid.spacing_mm.tolist() == [1, 2, 3]
    np.testing.assert_array_equal(read_reference(case, scan, dataset.labels, "refuse"), planes.T)
