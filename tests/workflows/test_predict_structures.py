"""Predicting into SEG, RTSTRUCT and Slicer files, and into one file for each label."""

from pathlib import Path

import numpy as np
import pydicom
import pytest
from numpy.testing import assert_array_equal

import segattn
from segattn import InputError, InputWarning
from segattn.config.files import load_settings, parse_overrides
from segattn.data.cases import Case
from segattn.inference.predictor import Predictor
from segattn.inference.read_back import read_back
from segattn.io import read_structures
from segattn.volumes.structures import Code
from tests.builders import blob_dataset, random_model, save, smooth_scan, voxels
from tests.io.exports import SHAPE, export_series
from tests.workflows.runs import train

SUFFIXES = {"seg": ".seg.dcm", "rtstruct": ".rtstruct.dcm", "slicer": ".seg.nrrd"}
STORED = Path(__file__).parents[1] / "promises/format1"


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    return export_series(tmp_path_factory.mktemp("scans") / "p1", "sagittal", -1, voxels=smooth_scan(SHAPE).array[0])


@pytest.fixture(scope="module")
def model():
    return random_model("none")


@pytest.fixture(scope="module")
def overlapping():
    return random_model("none", labels={"Liver": [1], "../tumour": [2], "liver": [3]}, overlapping=True)


@pytest.mark.parametrize("format", SUFFIXES)
def test_the_report_reads_the_labels_back_as_they_were_predicted(tmp_path, scan, format):
    model = random_model("none", labels={"whole": [7, 4], "core": [4]})
    written = model.predict(scan).save(tmp_path, format=format)
    _, values = read_back(Case("p1", (scan.path,), None), written, model.plan, None, None)
    assert_array_equal(values, model.predict(scan).labels.array[0])


@pytest.mark.parametrize("format", SUFFIXES)
@pytest.mark.parametrize("fields", [{}, {"labels": {"whole": [1, 4], "core": [4]}}, {"overlapping": True}])
def test_each_label_is_written_whole(tmp_path, scan, format, fields):
    model = random_model("none", **fields)
    prediction = model.predict(scan)
    [written] = segattn.predict(model, scan.path, tmp_path / "batch", format=format).written
    for path in (written, prediction.save(tmp_path / "saved", format=format)):
        assert path.name == f"p1{SUFFIXES[format]}"
        structures = read_structures(path, scan)
        assert [one.name for one in structures] == list(prediction.masks)
        for one in structures:
            assert prediction.masks[one.name].array.any()
            assert_array_equal(one.mask().array, prediction.masks[one.name].array)


@pytest.mark.parametrize("format", ["seg", "rtstruct"])
def test_resume_keeps_mends_and_never_replaces_a_correction(tmp_path, scan, model, format):
    def predict(**options):
        return segattn.predict(model, scan.path, tmp_path, format=format, **options)

    [path] = predict().written
    first = path.read_bytes()
    with pytest.raises(InputError, match="exists already"):
        predict()
    assert (predict(resume=True).skipped, path.read_bytes()) == ([path], first)

    path.write_bytes(first[: len(first) // 2])
    with pytest.warns(InputWarning, match="cut short"):
        assert predict(resume=True).written == [path]

    corrected = pydicom.dcmread(path)
    corrected.SeriesDescription = "Checked"
    corrected.save_as(path)
    with pytest.warns(InputWarning, match="has been edited"):
        assert predict(resume=True).refused
    assert pydicom.dcmread(path).SeriesDescription == "Checked"

    assert predict(overwrite=True).written == [path]
    assert pydicom.dcmread(path).SOPInstanceUID != corrected.SOPInstanceUID
    segattn.predict(model, scan.path, tmp_path, overwrite=True)
    assert sorted(file.name for file in tmp_path.glob("[!.]*")) == ["p1.nii.gz", "review.csv", "volumes.csv"]


def test_a_scan_that_is_no_dicom_is_refused_before_any_work(tmp_path, scan, model, monkeypatch):
    nifti, out = save(tmp_path / "p2.nii.gz", scan.array[0], scan.affine), tmp_path / "out"
    [earlier] = segattn.predict(random_model("se"), nifti, out).written
    with pytest.raises(InputError, match="DICOM series"):
        model.predict(nifti).save(out, format="seg", overwrite=True)

    prepare, prepared = Predictor.prepare, []
    monkeypatch.setattr(Predictor, "prepare", lambda *given: prepared.append(given[2]) or prepare(*given))
    with pytest.warns(InputWarning):
        result = segattn.predict(model, [nifti, scan.path], out, format="rtstruct", overwrite=True)
    assert [(problem.file, "DICOM series" in problem.cause) for problem in result.refused] == [(str(nifti), True)]
    assert (prepared, result.written, earlier.exists()) == (["p1"], [out / "p1.rtstruct.dcm"], True)


def test_frames_do_not_fit_into_a_slicer_segmentation(tmp_path, scan, model):
    prediction = model.predict(segattn.Volume(scan.array.repeat(2, axis=0), scan.affine), frames=True)
    with pytest.raises(InputError, match="cannot hold 2 frames"):
        prediction.save(tmp_path, format="slicer")


@pytest.mark.filterwarnings("ignore::segattn.InputWarning")
def test_colours_and_codes_go_from_the_settings_to_the_file(tmp_path, scan):
    dataset = blob_dataset(tmp_path / "data", 3, values=(1, 2))
    given = [
        "labels={liver: 1, cyst: 2}",
        'colours.cyst="#FF8800"',
        "codes.liver={scheme: SCT, value: 10200004, meaning: Liver}",
    ]
    run = train(dataset, tmp_path / "run", steps=1, overrides=parse_overrides(given))
    [path] = segattn.predict(run, scan.path, tmp_path / "out", format="rtstruct").written
    liver, cyst = read_structures(path, scan)
    assert (liver.code, cyst.code, cyst.colour) == (Code("SCT", "10200004", "Liver"), None, (255, 136, 0))
    for setting, value in (("colours", "#000000"), ("codes", {"scheme": "a", "value": "b", "meaning": "c"})):
        with pytest.raises(InputError, match=f"Unknown `{setting}` label 'spleen'. Choose from: 1, 2"):
            segattn.plan(dataset, steps=1, overrides={f"{setting}.spleen": value})


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("colours.a=#ff8800", "needs its quotes"),
        ("colours.a=orange", "a colour such as"),
        ("codes.a={scheme: SCT, value: 1}", "`codes.a.meaning` is missing"),
        ("codes.a={scheme: SCT, value: 1 2, meaning: b}", "only ASCII letters"),
    ],
)
def test_a_faulty_colour_or_code_is_refused(setting, message):
    with pytest.raises(InputError, match=message):
        load_settings(overrides=parse_overrides([setting]))


@pytest.mark.filterwarnings("ignore::segattn.InputWarning")
def test_a_model_of_the_first_release_gets_default_colours(tmp_path, scan):
    [path] = segattn.predict(STORED / "model", scan.path, tmp_path, format="seg").written
    colours = [one.colour for one in read_structures(path, scan)]
    assert len(set(colours) - {None}) == len(segattn.load_model(STORED / "model").plan.label_map.names)


def test_overlapping_labels_get_a_file_each(tmp_path, scan, model, overlapping):
    segattn.predict(overlapping, scan.path, tmp_path)
    files = [tmp_path / f"masks/p1/{name}.nii.gz" for name in ("Liver", "__tumour", "liver_2")]
    masks = [mask.array[0] for mask in overlapping.predict(scan).masks.values()]
    assert np.sum(masks, axis=0).max() > 1
    assert_array_equal([voxels(file) for file in files], masks)

    files[1].unlink()
    assert segattn.predict(overlapping, scan.path, tmp_path, resume=True).written
    assert segattn.predict(overlapping, scan.path, tmp_path, resume=True).skipped
    save(files[1], masks[0].astype(np.uint8), scan.affine)
    with pytest.warns(InputWarning, match="__tumour.nii.gz: This mask has been edited"):
        segattn.predict(overlapping, scan.path, tmp_path, resume=True)

    segattn.predict(model, scan.path, tmp_path, overwrite=True)
    assert not list(tmp_path.glob("masks/p1/*"))


def test_a_users_own_masks_are_neither_in_the_way_nor_replaced(tmp_path, scan, model, overlapping):
    own = save(tmp_path / "masks/p1/Liver.nii.gz", np.ones((2, 2, 2), np.uint8))
    assert segattn.predict(model, scan.path, tmp_path).written
    with pytest.warns(InputWarning, match="segattn did not write it"):
        assert segattn.predict(overlapping, scan.path, tmp_path, overwrite=True).refused
    assert voxels(own).shape == (2, 2, 2)
