import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal

from segattn.errors import without_warnings
from segattn.io import read_volume, write_volume
from tests.io.builders import itk_corners, itk_image, oblique, phantom, save_nifti

FRAMES = phantom((7, 6, 5, 3))


def save_frames(path):
    """Three frames, 40 apart. NIfTI and MGH say that these are milliseconds."""
    if path.suffix == ".nii":
        save_nifti(path, FRAMES, sform=oblique(), pixdim=[1, 0.8, 1.25, 3, 40, 1, 1, 1], xyzt_units=2 | 16)
    elif path.suffix == ".mgz":
        image = nib.MGHImage(FRAMES, oblique())
        image.header["tr"] = 40
        image.to_filename(path)
    else:
        sitk.WriteImage(sitk.JoinSeries([itk_image(FRAMES[..., t], oblique()) for t in range(3)], 0, 40), path)
    return path


@pytest.mark.parametrize("written", [".nii", ".nrrd", ".mha"])
@pytest.mark.parametrize("read", [".nii", ".mgz", ".nrrd", ".mha"])
def test_a_mask_of_frames_has_four_axes_and_the_time_step(tmp_path, read, written):
    with without_warnings():
        scan = read_volume(save_frames(tmp_path / f"a{read}"))
    write_volume(path := tmp_path / f"mask{written}", scan.with_array(scan.array % 4))
    mask = sitk.ReadImage(path)
    assert_array_equal(sitk.GetArrayFromImage(mask).T, FRAMES % 4)
    assert_allclose(itk_corners(mask), itk_corners(itk_image(FRAMES[..., 0], oblique())), atol=1e-3)
    if written == ".nii":
        header = nib.load(path).header
        assert header["pixdim"][4] == 40
        assert header.get_xyzt_units()[1] == ("msec" if read in (".nii", ".mgz") else "unknown")
    else:
        assert mask.GetSpacing()[3] == 40


def test_the_unit_of_time_survives_nrrd(tmp_path):
    write_volume(tmp_path / "b.nrrd", read_volume(save_frames(tmp_path / "a.nii")))
    write_volume(tmp_path / "c.nii", read_volume(tmp_path / "b.nrrd"))
    assert nib.load(tmp_path / "c.nii").header.get_xyzt_units() == ("mm", "msec")


def test_a_fourth_axis_without_a_unit_of_time_stays_channels(tmp_path):
    write_volume(tmp_path / "b.mha", read_volume(save_nifti(tmp_path / "a.nii", FRAMES, sform=np.eye(4))))
    assert sitk.ReadImage(tmp_path / "b.mha").GetNumberOfComponentsPerPixel() == 3
