import numpy as np
import pytest
import SimpleITK as sitk

from segattn.errors import InputError
from segattn.io import case_name, is_scan, list_scans, output_suffix, read_volume, scan_files
from segattn.volumes.geometry import Volume
from tests.io.builders import itk_image, oblique, phantom, save_series


def touch(folder, names):
    for name in names.split():
        (folder / name).write_text("x")


@pytest.mark.parametrize(
    "suffix", [".nii.gz", ".NII.GZ", ".Nii.Gz", ".nii", ".seg.nrrd", ".hdr", ".img.gz", ".mgz", ".mhd", ".JPG", ""]
)
def test_case_name(suffix):
    assert case_name(f"some/Müller 1.5{suffix}") == "Müller 1.5"


def test_a_folder_keeps_its_whole_name(tmp_path, monkeypatch):
    (tmp_path / "series.dcm").mkdir()
    monkeypatch.chdir(tmp_path / "series.dcm")
    assert case_name(tmp_path / "series.dcm") == case_name(".") == "series.dcm"


def test_listing_skips_dot_files_and_data_halves(tmp_path):
    touch(tmp_path, "._a.nii.gz .DS_Store B.NII.GZ a.nii.gz c.hdr c.img d.mhd d.zraw e.nhdr e.raw notes.txt")
    (tmp_path / "empty").mkdir()
    save_series(tmp_path / "series", phantom(), oblique(), name="IM{}")
    names = ["B.NII.GZ", "a.nii.gz", "c.hdr", "d.mhd", "e.nhdr", "series"]
    assert list_scans(tmp_path) == [tmp_path / name for name in names]
    assert not is_scan(tmp_path)
    with pytest.raises(InputError, match="Cannot list"):
        list_scans(tmp_path / "absent")


def test_a_series_with_strays_is_one_scan(tmp_path):
    files = save_series(tmp_path, phantom(), oblique(), name="IM{}")
    touch(tmp_path, "preview.png notes.txt ._IM0")
    assert list_scans(tmp_path) == [tmp_path]
    assert scan_files(tmp_path) == sorted(files)


def test_a_loose_slice_does_not_hide_series_folders(tmp_path):
    first = save_series(tmp_path / "a", phantom(), oblique())[0]
    (tmp_path / "loose.dcm").write_bytes(first.read_bytes())
    assert list_scans(tmp_path) == [tmp_path / "a", tmp_path / "loose.dcm"]


@pytest.mark.parametrize("name", ["a.hdr", "a.nhdr", "a.mhd", "a.mha", "a.nii.gz"])
def test_scan_files_are_all_that_was_written(tmp_path, name):
    sitk.WriteImage(itk_image(phantom(), oblique()), tmp_path / name)
    assert sorted(scan_files(tmp_path / name)) == sorted(tmp_path.iterdir())


def test_output_suffix(tmp_path):
    expected = {
        "a.hdr": ".nii.gz",
        "a.mgz": ".nii.gz",
        "IM1": ".nii.gz",
        "a.NHDR": ".nrrd",
        "a.mhd": ".mha",
        "a.jpg": ".png",
    }
    assert {name: output_suffix(tmp_path / name) for name in expected} == expected
    assert output_suffix(Volume(phantom(), np.eye(4))) == output_suffix(tmp_path) == ".nii.gz"
    sitk.WriteImage(itk_image(phantom(), oblique()), tmp_path / "a.mhd")
    assert output_suffix(read_volume(tmp_path / "a.mhd")) == ".mha"
    assert output_suffix(tmp_path / "a.mhd", "nrrd") == ".nrrd"
    with pytest.raises(InputError, match="nifti, nrrd, slicer, mha, png"):
        output_suffix(tmp_path, "jpeg")
