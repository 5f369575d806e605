"""Inputs as users bring them, through the commands. Other libraries write the scans and read the masks."""

import json
import shutil

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from segattn import Volume
from tests.builders import blob_case, blob_dataset, random_model, save, smooth_scan, voxels
from tests.io.builders import LPS, itk_image, oblique, save_nifti, save_series, stored_as

ARRAY, AFFINE = smooth_scan((14, 12, 9)).array[0].astype(np.int16), oblique()
TURNED = stored_as(ARRAY, AFFINE, np.array([[2, -1], [0, 1], [1, -1]]))
APART = nib.affines.from_matvec(np.eye(3), (10, 0, 0)) @ AFFINE


def nifti(array=ARRAY, name="a.nii.gz", **header):
    return lambda folder: save_nifti(folder / name, array, **header or {"sform": AFFINE})


def by_nibabel(name, kind=nib.Nifti1Image, **options):
    return lambda folder: kind(ARRAY, AFFINE, **options).to_filename(folder / name)


def by_itk(name):
    return lambda folder: sitk.WriteImage(itk_image(*TURNED), folder / name)


def scaled(folder):
    image = nib.Nifti1Image((ARRAY - 100) * 2, AFFINE)
    image.header.set_slope_inter(0.5, 100)
    image.to_filename(folder / "a.nii")


def series(folder):
    save_series(folder / "a", *TURNED, name="IM{}")
    for stray in ("LOCKFILE", ".DS_Store", "notes.txt"):
        (folder / "a" / stray).touch()


SAME = {
    "qform only": nifti(qform=AFFINE),
    "forms apart": nifti(sform=AFFINE, qform=APART),
    "metres": nifti(sform=np.diag([1e-3] * 3 + [1]) @ AFFINE, xyzt_units=1),
    "microns": nifti(qform=np.diag([1e3] * 3 + [1]) @ AFFINE, xyzt_units=3),
    "4D of one": nifti(ARRAY[..., None]),
    "5D of one": nifti(ARRAY[..., None, None]),
    "NIfTI-2": nifti(sform=AFFINE, kind=nib.Nifti2Image),
    "upper case": nifti(name="a.NII.GZ"),
    "big-endian": by_nibabel("a.nii", header=nib.Nifti1Header(endianness=">"), dtype="i2"),
    "scaled": scaled,
    "pair": by_nibabel("a.img", nib.Nifti1Pair),
    "MGZ": by_nibabel("a.mgz", nib.MGHImage),
    "NRRD": by_itk("a.nhdr"),
    "MetaImage": by_itk("a.mha"),
    "DICOM": series,
}


@pytest.fixture(scope="module")
def model():
    return random_model()


@pytest.fixture
def scans(tmp_path):
    (tmp_path / "scans").mkdir()
    return tmp_path / "scans"


@pytest.fixture
def predict(cli, model, tmp_path, scans):
    model.save(tmp_path / "model")
    return lambda *options: cli("predict", tmp_path / "model", scans, "--out", tmp_path / "out", *options)


def placed_labels(path):
    """The labels and their RAS+ affine in millimetres, in the order nearest to RAS."""
    if path.suffix == ".gz":
        image = nib.load(path)
        mm = {"meter": 1e3, "micron": 1e-3}.get(image.header.get_xyzt_units()[0], 1)
        array, affine = np.asanyarray(image.dataobj), np.diag([mm] * 3 + [1]) @ image.affine
    else:
        image = sitk.ReadImage(path)
        steps = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
        array, affine = sitk.GetArrayFromImage(image).T, LPS @ nib.affines.from_matvec(steps, image.GetOrigin())
    return stored_as(array, affine, nib.io_orientation(affine))


@pytest.mark.parametrize(
    ("form", "format"), [*((form, None) for form in SAME), ("DICOM", "nrrd"), ("microns", "mha"), ("NRRD", "nifti")]
)
def test_every_form_of_a_scan_gets_the_same_mask_in_the_world(predict, model, scans, tmp_path, form, format):
    SAME[form](scans)
    outcome = predict(*["--format", format] * bool(format))
    assert (outcome.code, "warning" in outcome.err) == (0, form == "forms apart")
    expected = model.predict(Volume(ARRAY, AFFINE)).labels.array[0]
    assert len(np.unique(expected)) > 1
    labels, affine = placed_labels(*(tmp_path / "out").glob("a.*"))
    assert_array_equal(labels, expected)
    assert_allclose(affine, AFFINE, atol=1e-3)


@pytest.mark.parametrize("write", [nifti(sform=oblique(0.3)), lambda to: save_series(to / "a", ARRAY, oblique(0.3))])
def test_shear_stays_in_the_masks_affine(predict, scans, tmp_path, write):
    write(scans)
    assert predict().code == 0
    assert_allclose(placed_labels(tmp_path / "out/a.nii.gz")[1], oblique(0.3), atol=1e-3)


@pytest.mark.parametrize("write", [nifti(sform_code=0), by_nibabel("a.img", nib.AnalyzeImage)])
def test_a_scan_without_orientation_is_predicted_with_a_warning(predict, scans, tmp_path, write):
    write(scans)
    outcome = predict()
    assert (outcome.code, "left and right are unknown" in outcome.err) == (0, True)
    header = nib.load(tmp_path / "out/a.nii.gz").header
    assert (header["qform_code"], header["sform_code"]) == (0, 0)


def flipped_bit(folder):
    data = bytearray(nifti()(folder).read_bytes())
    data[len(data) // 2] ^= 4
    (folder / "a.nii.gz").write_bytes(data)


def huge(folder):
    header = nib.Nifti1Header()
    header.set_data_shape((30000,) * 3)
    (folder / "a.nii").write_bytes(header.binaryblock + bytes(100))


def two_series(folder):
    save_series(folder / "a", ARRAY, AFFINE, {0: {0x0020000E: ("UI", "1.2.9")}})


REFUSED = {
    "opposite handedness": nifti(sform=AFFINE, qform=np.diag([-1, 1, 1, 1]) @ AFFINE),
    "damaged": flipped_bit,
    "NIfTI header": lambda folder: (folder / "a.nii").write_text("not a scan"),
    "SEGATTN_MAX_VOXELS": huge,
    "a slice is missing": lambda folder: save_series(folder / "a", ARRAY, AFFINE)[3].unlink(),
    "duplicate": lambda folder: shutil.copy(save_series(folder / "a", ARRAY, AFFINE)[3], folder / "a/copy.dcm"),
    "mosaic": lambda folder: save_series(folder / "a", ARRAY, AFFINE, {0: {0x00080008: ("CS", "MOSAIC")}}),
    "2 series": two_series,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_every_command_refuses_a_bad_scan_by_name_and_predict_goes_on(cli, predict, scans, tmp_path, cause):
    REFUSED[cause](scans)
    save(scans / "b.nii.gz", ARRAY, AFFINE)
    for name in "ab":
        save(tmp_path / "labels" / f"{name}.nii.gz", np.uint8(ARRAY > 500), AFFINE)
    for outcome in (cli("check", tmp_path), cli("train", tmp_path, "--out", tmp_path / "run"), predict()):
        assert outcome.code == 2
        assert f"error: {scans / 'a'}" in outcome.out + outcome.err
        assert cause in outcome.out + outcome.err
    assert not (tmp_path / "run").exists()
    assert sorted(path.name for path in (tmp_path / "out").glob("[!.]*")) == ["b.nii.gz", "review.csv", "volumes.csv"]


def test_patient_text_reaches_no_file_of_a_run_or_a_prediction(cli, tmp_path):
    data = blob_dataset(tmp_path / "data", 2)
    for path in data.rglob("*.nii.gz"):
        image = nib.Nifti1Image(voxels(path), np.eye(4))
        image.header["descrip"] = image.header["db_name"] = "Jane Doe"
        image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"Jane Doe"))
        image.to_filename(path)
    run, out = tmp_path / "to/run", tmp_path / "to/out"
    assert cli("train", data, "--out", run, "--steps", 1).code == 0
    assert cli("predict", run, data / "images", "--out", out, "--attention", "--probabilities").code == 0
    for path in filter(lambda path: path.is_file(), (tmp_path / "to").rglob("*")):
        with nib.openers.Opener(path) as file:
            assert b"Jane" not in file.read(), path


def test_a_tree_with_named_channels_and_a_mask_an_organ_is_trained_and_predicted(cli, tmp_path):
    tree, run = tmp_path / "tree", tmp_path / "run"
    for seed in range(2):
        image, mask = blob_case(seed, values=(1, 2))
        files = {"t1": image, "flair": np.flip(image), "masks/cyst": mask == 1, "masks/core": mask == 2}
        for name, array in files.items():
            save(tree / f"p{seed}/{name}.nii.gz", array.astype(np.float32), AFFINE)
    t1, flair = (("--image", f"{name}={{case}}/{name}.nii.gz") for name in ("t1", "flair"))
    assert cli("train", tree, *t1, *flair, "--label", "{case}/masks/{label}", "--out", run, "--steps", 1).code == 0
    (tree / "m.csv").write_text("Case;FLAIR;T1\r\np0;p0\\flair.nii.gz;p0\\t1.nii.gz\r\n", encoding="utf-8-sig")
    swapped = ("--image", "t1={case}/flair.nii.gz", "--image", "flair={case}/t1.nii.gz")
    scores = []
    for n, source in enumerate([(tree, *t1, *flair), (tree, *flair, *t1), (tree / "m.csv",), (tree, *swapped)]):
        assert cli("predict", run, *source, "--out", tmp_path / str(n), "--probabilities").code == 0
        scores.append(voxels(tmp_path / f"{n}/probabilities/p0.nii.gz"))
    assert [np.array_equal(scores[0], other) for other in scores[1:]] == [True, True, False]
    assert "p0,1,core," in (tmp_path / "0/volumes.csv").read_text()


def test_a_palette_mask_scores_as_its_grey_twin(cli, tmp_path):
    labels = np.triu(np.uint8([[1, 1, 2, 2]] * 3))
    Image.fromarray(labels).save(tmp_path / "grey.png")
    palette = Image.fromarray(labels)
    palette.putpalette([0, 0, 0, 255, 0, 0, 0, 255, 0])
    palette.save(tmp_path / "palette.png")
    scores = json.loads(cli("evaluate", tmp_path / "grey.png", tmp_path / "palette.png", "--json").out)
    assert {label: score["dice"] for label, score in scores["labels"].items()} == {"1": 1, "2": 1}
