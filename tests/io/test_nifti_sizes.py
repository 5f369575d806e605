"""Where a NIfTI header gives a scan's size and time step, and how a mask keeps them."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal

from segattn.io import read_mask, read_volume, write_channels, write_volume
from segattn.volumes.geometry import Source, Volume
from segattn.volumes.sizes import by_affine, with_spacing
from tests.io.builders import LPS, itk_corners, oblique, phantom, refusal, save_nifti, with_findings

UNIT, TRUE = oblique(spacing=(1, 1, 1)), oblique(spacing=(1.5, 1.25, 10))
PIXDIM = [1, 1.5, 1.25, 10, 1, 1, 1, 1]
KEPT = ("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z", "quatern_b", "qoffset_x")


def stored_header(path):
    return nib.Nifti1Header(path.read_bytes()[:348], check=False)


def with_fields(path, **fields):
    """Set fields that nibabel would mend or refuse."""
    header = stored_header(path)
    for name, value in fields.items():
        header[name] = value
    path.write_bytes(header.binaryblock + path.read_bytes()[348:])
    return path


@pytest.mark.parametrize("options", [{}, {"qform": TRUE}, {"kind": nib.Nifti2Image}, {"xyzt_units": 3}])
@pytest.mark.parametrize("load", [str, nib.load])
def test_a_unit_sform_takes_its_spacing_from_pixdim(tmp_path, options, load):
    path = save_nifti(tmp_path / "a.nii", sform=UNIT, pixdim=PIXDIM, **options)
    to_mm = np.diag([1e-3] * 3 + [1]) if "xyzt_units" in options else np.eye(4)
    scan, found = with_findings(read_volume, load(path))
    assert_allclose(scan.affine, to_mm @ TRUE, rtol=1e-5)
    assert_allclose(by_affine(scan).affine, to_mm @ UNIT, rtol=1e-5)
    assert scan.calibrated and not by_affine(scan).calibrated
    assert found.startswith("note") and "\n" not in found and "1.5" not in found

    for like in (scan, by_affine(scan), with_spacing(scan, [2], given=True)):
        write_volume(tmp_path / "mask.nii", like.with_array(scan.array % 3))
        for field in KEPT:
            assert_array_equal(nib.load(tmp_path / "mask.nii").header[field], nib.load(path).header[field])
        assert_array_equal(with_findings(read_mask, tmp_path / "mask.nii")[0].affine, scan.affine)
    write_volume(tmp_path / "mask.nrrd", scan)
    assert_allclose(read_volume(tmp_path / "mask.nrrd").affine, scan.affine)


@pytest.mark.parametrize("spacing", [(1, 1, 2), (1.01, 1.01, 1.01)])
def test_any_other_sform_outranks_pixdim(tmp_path, spacing):
    path = save_nifti(tmp_path / "a.nii", sform=oblique(spacing=spacing), pixdim=PIXDIM)
    scan, found = with_findings(read_volume, path)
    assert_allclose(scan.grid.spacing_mm, spacing, rtol=1e-6)
    assert scan.calibrated and "The sform is used" in found


def test_a_scan_of_one_millimetre_is_plain(tmp_path):
    scan = read_volume(save_nifti(tmp_path / "a.nii", sform=UNIT))
    assert scan.calibrated and by_affine(scan) is scan


@pytest.mark.parametrize("kind", [nib.Nifti1Header, nib.Nifti2Header])
@pytest.mark.parametrize("half", [0.707107, 0.7072, 0.71])
def test_a_quaternion_rounded_past_unit_length_is_normalised(tmp_path, kind, half):
    header = kind()
    header.set_data_shape((2, 2, 2))
    header.set_zooms((2, 3, 4))
    header["qform_code"], header["quatern_c"], header["quatern_d"] = 1, half, half
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4 + 32))
    expected = [[-2, 0, 0, 0], [0, 0, 4, 0], [0, 3, 0, 0], [0, 0, 0, 1]]
    scan = read_volume(tmp_path / "a.nii")
    assert_allclose(scan.affine, expected, atol=1e-5)
    write_volume(tmp_path / "mask.nii", scan)
    assert_allclose(nib.load(tmp_path / "mask.nii").affine, expected, atol=1e-5)


@pytest.mark.parametrize("value", [1.2, np.nan])
def test_a_quaternion_that_is_no_rotation_is_refused(tmp_path, value):
    path = with_fields(save_nifti(tmp_path / "a.nii", qform=TRUE), quatern_b=value)
    assert "no rotation" in refusal(read_volume, path)


@pytest.mark.parametrize("forms", [{}, {"qform": UNIT}, {"sform": UNIT}])
@pytest.mark.parametrize("lengths", [(0, 0, 0), (1, 1, 0), (np.nan, 1, 1)])
def test_a_pixdim_of_zero_states_no_size_and_nor_does_the_mask(tmp_path, forms, lengths):
    path = with_fields(save_nifti(tmp_path / "a.nii", **forms), pixdim=[1, *lengths, 1, 1, 1, 1])
    scan, _ = with_findings(read_volume, path)
    assert not scan.calibrated
    assert_allclose(scan.grid.spacing_mm, 1, rtol=1e-6)
    write_volume(tmp_path / "mask.nii", scan)
    assert not with_findings(read_volume, tmp_path / "mask.nii")[0].calibrated


def test_a_pixdim_of_zero_does_no_harm_where_it_is_not_needed(tmp_path):
    flat = with_fields(save_nifti(tmp_path / "a.nii", phantom((7, 6)), qform=TRUE), pixdim=[1, 2, 2, 0, 0, 0, 0, 0])
    assert read_volume(flat).calibrated
    placed = with_fields(save_nifti(tmp_path / "b.nii", sform=TRUE), pixdim=np.zeros(8))
    assert with_findings(read_volume, placed)[0].calibrated


@pytest.mark.parametrize("affine", [LPS, oblique(spacing=(1, 1, 2.5))])
def test_a_new_header_without_a_size_lies_in_its_place_for_other_readers(tmp_path, affine):
    scan = Volume(phantom(), affine, Source("dicom", calibrated=False))
    write_volume(tmp_path / "a.nii", scan)
    assert not read_volume(tmp_path / "a.nii").calibrated
    assert_allclose(nib.load(tmp_path / "a.nii").get_qform(), affine, atol=1e-5)
    assert_allclose(itk_corners(sitk.ReadImage(tmp_path / "a.nii")), scan.grid.corners_mm(), atol=1e-4)


@pytest.mark.parametrize("lengths", [(1.5, 1.25, 10), (0, 0, 0)])
def test_a_mask_of_frames_keeps_the_time_step_and_maps_do_not(tmp_path, lengths):
    path = save_nifti(tmp_path / "a.nii", phantom((7, 6, 5, 3)), sform=UNIT, xyzt_units=2 | 16, toffset=5)
    scan, _ = with_findings(read_volume, with_fields(path, pixdim=[1, *lengths, 40, 1, 1, 1]))
    scan = with_spacing(scan, [1.5, 1.25, 10], given=True)
    write_volume(tmp_path / "mask.nii", scan.with_array((scan.array % 3).astype("u1")))
    mask = nib.load(tmp_path / "mask.nii")
    assert_array_equal(mask.dataobj, phantom((7, 6, 5, 3)) % 3)
    assert_allclose(mask.header.get_zooms(), (1.5, 1.25, 10, 40), rtol=1e-6)
    assert (mask.header.get_xyzt_units(), mask.header["toffset"]) == (("mm", "msec"), 5)

    write_channels(tmp_path / "maps.nii", list(scan.array), scan)
    write_volume(tmp_path / "other.nii", scan.with_array(scan.array[:2]))
    assert stored_header(tmp_path / "maps.nii")["pixdim"][4] == stored_header(tmp_path / "other.nii")["pixdim"][4] == 1


def test_a_pictures_mask_is_an_ordinary_nifti_file_that_still_states_no_size(tmp_path):
    picture = Volume(phantom((7, 6, 1)), np.diag([-1, -1, 1, 1]), Source("picture", calibrated=False))
    write_volume(tmp_path / "a.nii", picture)
    stored = nib.Nifti1Header((tmp_path / "a.nii").read_bytes()[:348], check=False)
    assert stored["pixdim"][1:4].tolist() == [1, 1, 1] and not read_volume(tmp_path / "a.nii").calibrated
    nib.save(nib.Nifti1Image(picture.array[0], np.diag([0.2, 0.2, 1, 1]), stored), tmp_path / "resized.nii")
    assert read_volume(tmp_path / "resized.nii").calibrated
