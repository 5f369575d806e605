"""The ordinary test files of each format, against other readers and against each other."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal

from segattn.io import is_scan, list_scans, output_suffix, read_mask, read_volume, scan_files, write_volume
from tests.io.builders import itk_corners, refusal, with_findings

pytestmark = pytest.mark.slow

REFUSED = {
    "axasc36": "mosaic",
    "0.dcm": "mosaic",
    "1.dcm": "mosaic",
    "RS.dcm": "RTSTRUCT",
    "label.seg": "modality: SEG",
    "liver.dcm": "modality: SEG",
    "partial_overlaps.dcm": "modality: SEG",
    "row_major.dconn.nii": "CIFTI",
    "BallBinary30x30x30_bz2.nrrd": "bzip2",
}


@pytest.fixture
def formats(real_data):
    return real_data / "formats"


def test_every_file_is_read_as_its_own_library_reads_it(formats, tmp_path):
    scans = {scan for folder in formats.rglob("*") if folder.is_dir() for scan in list_scans(folder)}
    used = {file for scan in scans for file in scan_files(scan)}
    unused = {file for file in formats.rglob("*") if file.is_file()} - used
    assert all(file.stem in ("LICENSE", "COPYING") or file.suffix == ".json" for file in unused)
    for path in sorted(scans):
        assert is_scan(path)
        if path.name in REFUSED:
            assert REFUSED[path.name] in refusal(read_volume, path)
            continue
        volume, _ = with_findings(read_volume, path)
        if volume.source.format in ("nifti", "analyze", "mgh"):
            image = nib.load(path)
            expected = image.get_fdata().reshape((*image.shape[:3], -1), order="F")
            assert_allclose(np.moveaxis(volume.array, 0, -1), expected, rtol=1e-6)
            assert_allclose(volume.affine, image.affine, atol=1e-5)
        elif path.name == "test_simple4d_raw.nrrd":
            assert volume.array.item() == np.frombuffer(path.read_bytes().split(b"\n\n", 1)[1][:8], "<f8")
            assert_allclose(volume.affine, np.diag([1.5, 1.5, 1, 1]))
        elif path.is_file():
            image = sitk.ReadImage(path)
            stored = volume.array.transpose(0, 3, 2, 1) if image.GetDimension() == 4 else volume.array.T
            assert_array_equal(stored.squeeze(), sitk.GetArrayFromImage(image).squeeze())
            if image.GetDimension() > 2:
                assert_allclose(volume.grid.corners_mm(), itk_corners(image), atol=1e-6)
        output = tmp_path / f"output{output_suffix(path)}"
        write_volume(output, volume)
        again, _ = with_findings(read_volume, output)
        assert_array_equal(again.array, volume.array)
        assert again.grid.matches(volume.grid)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("ibsi_STS_002/dicom/CT/image", "ibsi_STS_002/nifti/CT_image.nii.gz"),
        ("ibsi_STS_002/dicom/PET/image", "ibsi_STS_002/nifti/PET_image.nii.gz"),
        ("dcm_qa_sag/2_gre_field_mapping", "dcm_qa_sag/2_gre_field_mapping_PMUlog.nii"),
        ("dcmqi/24x38x3/image", "dcmqi/24x38x3/multiframe"),
        ("oro_nifti/mniLR.nii.gz", "oro_nifti/mniRL.nii.gz"),
        ("pynrrd/BallBinary30x30x30.nhdr", "pynrrd/BallBinary30x30x30.nii.gz"),
    ],
)
def test_one_scan_in_two_forms_is_equal_in_the_world(formats, one, other):
    one, other = (read_volume(formats / name).canonical() for name in (one, other))
    assert_allclose(one.grid.corners_mm(), other.grid.corners_mm(), atol=1e-3)
    assert_allclose(one.array, other.array, rtol=1e-6)


@pytest.mark.parametrize(
    ("series", "mask"), [("24x38x3/image", "24x38x3/nrrd/label.nrrd"), ("ct-3slice", "liver_seg.nrrd")]
)
def test_a_series_is_read_as_itk_reads_it_and_lies_under_its_mask(formats, series, mask):
    volume = read_volume(formats / "dcmqi" / series)
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(formats / "dcmqi" / series)))
    assert_array_equal(volume.array[0].T, sitk.GetArrayFromImage(image))
    assert_allclose(volume.grid.corners_mm(), itk_corners(image), atol=1e-3)
    assert read_mask(formats / "dcmqi" / mask).reordered_like(volume).any()


def test_contours_beside_real_slices_are_named(formats, tmp_path):
    for file in (formats / "ibsi_STS_002/dicom/PET").rglob("*.dcm"):
        (tmp_path / file.name).write_bytes(file.read_bytes())
    assert "RTSTRUCT object RS.dcm" in with_findings(read_volume, tmp_path)[1]


def test_slicer_segmentations(formats):
    plain = read_mask(formats / "slicerio/Segmentation.seg.nrrd")
    layered, found = with_findings(read_mask, formats / "slicerio/SegmentationOverlapping.seg.nrrd")
    assert "overlap" in found
    assert layered.grid.matches(read_volume(formats / "slicerio/CTChest4.nrrd").grid)
    assert np.unique(layered.array).tolist() == list(range(9))
    assert_array_equal(layered.array[layered.array != 8], plain.array[layered.array != 8])


def test_real_masks_pass_and_their_images_do_not(real_data):
    for dataset in ("hippocampus", "sarcoma_pet", "sarcoma_ct", "retina"):
        images, masks = ("train/images", "train/masks") if dataset == "retina" else ("imagesTr", "labelsTr")
        for path in list_scans(real_data / dataset / masks):
            assert read_mask(path).array.any()
        for path in list_scans(real_data / dataset / images):
            assert ("is an image" if dataset == "retina" else "resembles an image") in refusal(read_mask, path)


def test_many_organ_maps_keep_their_values(real_data):
    scans = [read_volume(path) for path in (real_data / "abdomen").rglob("*.nii*")]
    maps = [scan for scan in scans if len(np.unique(scan.array)) < 128]
    assert len(maps) == 2
    for scan in maps:
        assert_array_equal(read_mask(scan.path).array, scan.array)
