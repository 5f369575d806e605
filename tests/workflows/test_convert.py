from dataclasses import replace

import nibabel as nib
import numpy as np
import pydicom
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import segattn
from segattn import InputError, InputWarning
from segattn.config.label_styles import LabelCode
from segattn.io import read_mask, read_structures, write_structures
from segattn.volumes.structures import Code
from tests.builders import ORIENTATIONS, random_model, save, stored_as, voxels, with_spec
from tests.io.exports import SHAPE, awkward_mask, export_series, structures_on
from tests.test_imports import loaded_after

pytestmark = pytest.mark.filterwarnings("error::segattn.InputWarning")
LEFT = awkward_mask()
RIGHT = np.zeros(SHAPE, bool)
RIGHT[15:20, 6:9, 1:4] = True
VALUES = (3 * LEFT + 7 * RIGHT).astype(np.uint8)


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    return export_series(tmp_path_factory.mktemp("scan") / "series", "coronal")


@pytest.fixture
def label_map(tmp_path, scan):
    return save(tmp_path / "labels.nii.gz", VALUES, scan.affine)


@pytest.fixture
def rtstruct(tmp_path, scan):
    left, *others = structures_on(scan, Parotid_L=LEFT, Parotid_R=RIGHT, BODY=np.ones(SHAPE, bool))
    write_structures(tmp_path / "in.rtstruct.dcm", [replace(left, colour=(1, 2, 3)), *others], scan)
    return tmp_path / "in.rtstruct.dcm"


def model_of(labels):
    code = LabelCode(scheme="SCT", value="45289007", meaning="Parotid gland")
    return with_spec(random_model(labels=labels), colours={"parotid_l": "#ff8800"}, codes={"parotid_l": code})


def test_a_mask_goes_through_every_format_and_returns(cli, tmp_path, scan, label_map):
    mask = label_map
    for name in ("a.seg.dcm", "a.rtstruct.dcm", "a.seg.nrrd", "a.mha", "a.nii.gz"):
        outcome = cli("convert", mask, "--out", tmp_path / name, "--scan", scan.path)
        assert (outcome.code, outcome.err) == (0, "")
        mask = tmp_path / name
    assert_array_equal(voxels(mask), LEFT + 2 * RIGHT)
    assert_allclose(nib.load(mask).affine, scan.affine, atol=1e-5)


@pytest.mark.parametrize("name", ["a.nrrd", "a.seg.nrrd"])
def test_a_label_map_keeps_its_values_unless_structures_are_chosen(tmp_path, label_map, name):
    assert segattn.convert(label_map, tmp_path / name) == {3: "3", 7: "7"}
    assert_array_equal(read_mask(tmp_path / name).array[0], VALUES)
    assert segattn.convert(label_map, tmp_path / name, structure="7", overwrite=True) == {1: "7"}
    assert_array_equal(read_mask(tmp_path / name).array[0], RIGHT)


def test_structures_are_numbered_in_the_order_asked_for(cli, tmp_path, scan, rtstruct):
    chosen = ["--structure", "parotid_r", "--structure", "PAROTID_L"]
    outcome = cli("convert", rtstruct, "--out", tmp_path / "a.nii.gz", "--scan", scan.path, *chosen)
    assert outcome.out.split()[3:7] == ["1", "Parotid_R", "2", "Parotid_L"]
    assert_array_equal(voxels(tmp_path / "a.nii.gz"), RIGHT + 2 * LEFT)


@pytest.mark.parametrize("name", ["Parotid", "Parotid_*", "Parotid L"])
def test_a_name_is_never_guessed(tmp_path, scan, rtstruct, name):
    with pytest.raises(InputError, match="Choose from: Parotid_L, Parotid_R, BODY"):
        segattn.convert(rtstruct, tmp_path / "a.nii.gz", scan=scan, structure=[name])
    assert not (tmp_path / "a.nii.gz").exists()


def test_a_name_that_two_structures_have_needs_its_letter_case(tmp_path, scan):
    write_structures(tmp_path / "a.seg.nrrd", structures_on(scan, GTV=LEFT, gtv=RIGHT), scan)
    with pytest.raises(InputError, match="2 structures are called 'Gtv'"):
        segattn.convert(tmp_path / "a.seg.nrrd", tmp_path / "a.nii", structure=["Gtv"])
    segattn.convert(tmp_path / "a.seg.nrrd", tmp_path / "a.nii", structure=["gtv"])
    assert_array_equal(voxels(tmp_path / "a.nii"), RIGHT)


def test_overlaps_stay_where_the_format_can_hold_them_and_otherwise_go_to_the_smaller(tmp_path, scan, rtstruct):
    segattn.convert(rtstruct, tmp_path / "a.seg.dcm", scan=scan)
    left, _, body = read_structures(tmp_path / "a.seg.dcm", scan)
    assert (left.name, left.colour, body.mask().array.all()) == ("Parotid_L", (1, 2, 3), True)
    with pytest.warns(InputWarning, match="overlap .* the smaller"):
        segattn.convert(rtstruct, tmp_path / "a.nii.gz", scan=scan)
    assert_array_equal(voxels(tmp_path / "a.nii.gz"), 3 - 2 * LEFT - RIGHT)


def test_a_model_names_the_values_of_a_label_map_and_joins_its_regions(tmp_path, scan, label_map):
    model_of({"both": [3, 7], "parotid_l": [3], "absent": [9]}).save(tmp_path / "model")
    names = segattn.convert(label_map, tmp_path / "a.rtstruct.dcm", scan=scan.path, model=tmp_path / "model")
    assert names == {1: "both", 2: "parotid_l", 3: "absent"}
    both, left, absent = read_structures(tmp_path / "a.rtstruct.dcm", scan)
    assert_array_equal([one.mask().array[0] for one in (both, left, absent)], [LEFT | RIGHT, LEFT, LEFT & RIGHT])
    assert (left.colour, left.code) == ((255, 136, 0), Code("SCT", "45289007", "Parotid gland"))
    with pytest.raises(InputError, match="no label for: 7"):
        segattn.convert(label_map, tmp_path / "b.seg.nrrd", model=model_of({"parotid_l": [3]}))


def test_a_model_styles_the_structures_that_are_called_like_its_labels(tmp_path, scan, rtstruct):
    with pytest.warns(InputWarning, match="no label called 'Parotid_R', 'BODY'"):
        segattn.convert(rtstruct, tmp_path / "a.seg.dcm", scan=scan, model=model_of({"other": [1], "parotid_l": [2]}))
    left, right, _ = read_structures(tmp_path / "a.seg.dcm", scan)
    assert (left.name, left.colour, left.code.value, right.name) == (
        "parotid_l",
        (255, 136, 0),
        "45289007",
        "Parotid_R",
    )
    assert_array_equal(left.mask().array[0], LEFT)


@pytest.mark.parametrize("orientation", ORIENTATIONS[::7])
def test_a_mask_in_another_order_or_cropped_stays_in_its_place(tmp_path, scan, orientation):
    stored_as(VALUES, scan.affine, orientation).to_filename(tmp_path / "turned.nii")
    segattn.convert(tmp_path / "turned.nii", tmp_path / "a.seg.dcm", scan=scan)
    assert_array_equal(read_mask(tmp_path / "a.seg.dcm", scan).array[0], LEFT + 2 * RIGHT)

    cropped = nib.Nifti1Image(RIGHT.astype(np.uint8), scan.affine).slicer[14:20, 2:9, 1:]
    cropped.as_reoriented(orientation).to_filename(tmp_path / "cropped.nii")
    with pytest.warns(InputWarning, match="only a part of the scan"):
        segattn.convert(tmp_path / "cropped.nii", tmp_path / "a.nii", scan=scan)
    assert_array_equal(voxels(tmp_path / "a.nii"), RIGHT)


@pytest.mark.parametrize(
    "change",
    [np.diag([-1, 1, 1, 1]), np.diag([0.5, 1, 1, 1]), np.eye(4) + np.eye(4, k=3), np.eye(4) + np.eye(4, k=3) / 2],
)
def test_a_mask_on_another_grid_is_refused(tmp_path, scan, change):
    mask = save(tmp_path / "a.nii", VALUES, scan.affine @ change)
    with pytest.raises(InputError, match="different grids"):
        segattn.convert(mask, tmp_path / "out/a.seg.dcm", scan=scan)
    assert not list(tmp_path.glob("out/*"))


def test_an_empty_label_map_gives_a_valid_file(tmp_path, scan):
    mask = save(tmp_path / "a.nii", 0 * VALUES, scan.affine)
    assert segattn.convert(mask, tmp_path / "a.rtstruct.dcm", scan=scan) == {1: "empty"}
    assert "ContourSequence" not in pydicom.dcmread(tmp_path / "a.rtstruct.dcm").ROIContourSequence[0]


def test_what_cannot_work_is_refused_and_nothing_is_lost(cli, tmp_path, scan, label_map, rtstruct):
    def refusal(mask, out, *options):
        outcome = cli("convert", mask, "--out", tmp_path / out, *options)
        assert outcome.code == 2
        return outcome.err

    assert "no --scan is given" in refusal(label_map, "a.seg.dcm")
    assert "this scan is not one" in refusal(label_map, "a.rtstruct.dcm", "--scan", label_map)
    assert "--scan" in refusal(rtstruct, "a.nii.gz")
    assert ".seg.dcm, .rtstruct.dcm" in refusal(label_map, "a.dcm", "--scan", scan.path)
    assert "no such file" in refusal(tmp_path / "missing.nii", "a.nii")
    assert "the mask itself" in refusal(label_map, label_map.name, "--overwrite")
    assert "segattn did not write it" in refusal(rtstruct, label_map.name, "--scan", scan.path, "--overwrite")
    assert sorted(tmp_path.iterdir()) == [rtstruct, label_map]
    segattn.convert(label_map, tmp_path / "a.nii")
    assert "--overwrite" in refusal(label_map, "a.nii")


def test_only_a_model_needs_torch(tmp_path, scan, label_map):
    arguments = ["convert", str(label_map), "--out", str(tmp_path / "a.seg.dcm"), "--scan", str(scan.path)]
    loaded = loaded_after(f"from segattn.cli import main\nassert main({arguments}) == 0")
    assert "highdicom" in loaded
    assert "torch" not in loaded
