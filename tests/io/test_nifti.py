import gzip
import tracemalloc
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal

from segattn.io import read_mask, read_volume, write_channels, write_volume
from segattn.volumes.geometry import Volume
from tests.io.builders import (
    ORIENTATIONS,
    itk_corners,
    oblique,
    phantom,
    refusal,
    save_nifti,
    stored_as,
    with_findings,
)

AFFINE = oblique()
SHIFTED = nib.affines.from_matvec(np.eye(3), (10, 0, 0)) @ AFFINE
GEOMETRIES = {
    "both forms": ({"sform": AFFINE, "qform": AFFINE, "codes": (1, 4), "xyzt_units": 10}, AFFINE, ""),
    "qform only": ({"qform": AFFINE}, AFFINE, ""),
    "sform only": ({"sform": AFFINE}, AFFINE, ""),
    "slight shear": ({"sform": oblique(0.001)}, oblique(0.001), ""),
    "strong shear": ({"sform": oblique(0.3)}, oblique(0.3), ""),
    "forms apart": ({"sform": AFFINE, "qform": SHIFTED, "codes": (1, 2)}, AFFINE, "10 mm apart"),
    "metres": ({"qform": np.diag([1e-3] * 3 + [1]) @ AFFINE, "xyzt_units": 1}, AFFINE, ""),
    "microns": ({"sform": np.diag([1e3] * 3 + [1]) @ AFFINE, "xyzt_units": 3}, AFFINE, ""),
    "pixdim apart": ({"sform": AFFINE, "pixdim": np.ones(8)}, AFFINE, "pixdim gives a spacing of 1 × 1 × 1"),
    "NIfTI-2": ({"sform": AFFINE, "kind": nib.Nifti2Image}, AFFINE, ""),
    "no codes": (
        {"pixdim": [1, 2, 3, 4, 1, 1, 1, 1]},
        nib.affines.from_matvec(np.diag([-2.0, 3, 4]), (6, -7.5, -8)),
        "left and right are unknown",
    ),
}


@pytest.mark.parametrize("name", GEOMETRIES)
def test_geometry_is_read_and_a_mask_reproduces_it(tmp_path, name):
    options, affine, finding = GEOMETRIES[name]
    scan, found = with_findings(read_volume, save_nifti(tmp_path / "scan.nii.gz", **options))
    assert_allclose(scan.affine, affine, atol=1e-4)
    assert_array_equal(scan.array[0], phantom())
    assert finding in found if finding else not found
    assert scan.source.oriented == (name != "no codes")

    write_volume(tmp_path / "mask.nii.gz", scan.with_array(phantom(dtype=np.uint8)))
    before, after = nib.load(tmp_path / "scan.nii.gz"), nib.load(tmp_path / "mask.nii.gz")
    assert type(after) is type(before)
    assert_array_equal(after.header.get_sform(), before.header.get_sform())
    assert_array_equal(after.header.get_qform(), before.header.get_qform())
    for field in ("qform_code", "sform_code", "pixdim", "xyzt_units"):
        assert_array_equal(after.header[field], before.header[field])
    assert after.get_data_dtype() == np.uint8
    assert_array_equal(after.dataobj, phantom())
    if "shear" not in name and name != "NIfTI-2":
        placed = [itk_corners(sitk.ReadImage(tmp_path / f"{file}.nii.gz")) for file in ("scan", "mask")]
        assert_array_equal(*placed)


def test_all_48_storage_orders_are_one_scan_and_each_mask_keeps_its_own(tmp_path):
    for orientation in ORIENTATIONS:
        array, affine = stored_as(phantom(), AFFINE, orientation)
        scan = read_volume(save_nifti(tmp_path / "scan.nii", array, sform=affine, qform=affine))
        assert_array_equal(scan.canonical().array[0], phantom())
        write_volume(tmp_path / "mask.nii", scan.with_array(scan.array % 3))
        assert_array_equal(nib.load(tmp_path / "mask.nii").dataobj, array % 3)
        assert_allclose(nib.load(tmp_path / "mask.nii").affine, affine, atol=1e-5)


def test_forms_of_opposite_handedness_are_refused(tmp_path):
    path = save_nifti(tmp_path / "a.nii", sform=AFFINE, qform=np.diag([-1, 1, 1, 1]) @ AFFINE)
    assert "left and right" in refusal(read_volume, path)


def test_a_quaternion_near_a_half_turn_is_no_conflict(tmp_path):
    for degrees in np.linspace(179.8, 180, 21):
        affine = oblique(degrees=(0, 0, degrees))
        read_volume(save_nifti(tmp_path / "a.nii", phantom((300, 2, 2)), sform=affine, qform=affine))


def test_a_singular_sform_is_refused(tmp_path):
    assert "invertible" in refusal(read_volume, save_nifti(tmp_path / "a.nii", sform=np.diag([1, 0, 1, 1])))


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((7, 6, 5, 1), (1, 7, 6, 5)),
        ((7, 6, 5, 3), (3, 7, 6, 5)),
        ((7, 6, 5, 1, 3), (3, 7, 6, 5)),
        ((7, 1, 5), (1, 7, 1, 5)),
    ],
)
def test_only_axes_past_the_third_become_channels(tmp_path, shape, expected):
    volume = read_volume(save_nifti(tmp_path / "a.nii", phantom(shape), sform=AFFINE))
    assert volume.array.shape == expected
    assert_array_equal(volume.array[-1], phantom(shape).reshape(*shape[:3], -1)[..., -1])


def test_a_2d_file_has_one_slice_and_its_mask_stays_2d(tmp_path):
    scan = read_volume(save_nifti(tmp_path / "a.nii", phantom((7, 6)), sform=np.diag([2.0, 3, 0, 1])))
    assert scan.array.shape == (1, 7, 6, 1)
    write_volume(tmp_path / "mask.nii", scan.with_array(scan.array > 9))
    assert_array_equal(nib.load(tmp_path / "mask.nii").dataobj, phantom((7, 6)) > 9, strict=False)


def test_big_endian_becomes_native(tmp_path):
    nib.Nifti1Image(phantom(), AFFINE, nib.Nifti1Header(endianness=">"), dtype="i2").to_filename(tmp_path / "a.nii")
    assert nib.load(tmp_path / "a.nii").get_data_dtype() == ">i2"
    scan = read_volume(tmp_path / "a.nii")
    assert_array_equal(scan.array[0], phantom(), strict=True)
    write_volume(tmp_path / "b.nii", scan)
    assert_allclose(nib.load(tmp_path / "b.nii").affine, AFFINE, atol=1e-5)


def test_scaled_voxels_are_float32(tmp_path):
    path = save_nifti(tmp_path / "a.nii", sform=AFFINE, scl_slope=8000.5, scl_inter=-1024)
    assert_array_equal(read_volume(path).array[0], (phantom() * 8000.5 - 1024).astype("f4"), strict=True)


def test_rgb_voxels_are_channels_and_complex_ones_are_refused(tmp_path):
    colours = phantom((4, 3, 2, 3), np.uint8)
    packed = colours.view([(name, "u1") for name in "RGB"])[..., 0]
    volume = read_volume(save_nifti(tmp_path / "a.nii", packed, sform=AFFINE))
    assert_array_equal(volume.array, np.moveaxis(colours, -1, 0))
    assert "complex" in refusal(read_volume, save_nifti(tmp_path / "b.nii", phantom(dtype="c8"), sform=AFFINE))


def test_non_finite_voxels_stay_and_a_neighbouring_file_is_not_read(tmp_path):
    array = phantom(dtype="f4")
    array[0, 0, :3] = np.nan, np.inf, -np.inf
    save_nifti(tmp_path / "a.nii", sform=AFFINE)
    assert_array_equal(read_volume(save_nifti(tmp_path / "a.nii.gz", array, sform=AFFINE)).array[0], array)


@pytest.mark.parametrize("kind", [nib.Nifti1Pair, nib.Nifti2Pair])
@pytest.mark.parametrize("gz", ["", ".gz"])
def test_a_pair_reads_by_either_half(tmp_path, kind, gz):
    save_nifti(tmp_path / f"a.img{gz}", sform=AFFINE, kind=kind)
    for half in ("hdr", "img"):
        assert_array_equal(read_volume(tmp_path / f"a.{half}{gz}").array[0], phantom())
    (tmp_path / f"a.img{gz}").unlink()
    assert "a.img is missing" in refusal(read_volume, tmp_path / f"a.hdr{gz}")


@pytest.mark.parametrize("kind", [nib.AnalyzeImage, nib.Spm2AnalyzeImage])
def test_analyze_warns_and_its_mask_lies_on_it(tmp_path, kind):
    kind(phantom(), AFFINE).to_filename(tmp_path / "a.img")
    scan, found = with_findings(read_volume, tmp_path / "a.hdr")
    assert "left and right are unknown" in found
    assert not scan.source.oriented
    assert_array_equal(scan.array[0], phantom())
    write_volume(tmp_path / "mask.nii", scan)
    assert_allclose(nib.load(tmp_path / "mask.nii").affine, nib.load(tmp_path / "a.hdr").affine, atol=1e-4)


@pytest.mark.parametrize("suffix", ["mgz", "mgh"])
def test_mgh(tmp_path, suffix):
    nib.MGHImage(phantom(), AFFINE).to_filename(tmp_path / f"a.{suffix}")
    volume = read_volume(tmp_path / f"a.{suffix}")
    assert_array_equal(volume.array[0], phantom(), strict=True)
    assert_allclose(volume.affine, AFFINE, atol=1e-4)


def test_a_mask_has_its_own_type_and_none_of_the_scans_text(tmp_path):
    image = nib.Nifti1Image(phantom(dtype="f4") / 7, AFFINE, dtype="u1")
    for field in ("descrip", "db_name", "aux_file", "intent_name"):
        image.header[field] = "Jane Doe"
    image.header["cal_max"] = 900
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"Jane Doe"))
    image.to_filename(tmp_path / "a.nii")
    labels = np.array([0, 1, 2, 1000], np.uint16)[phantom() % 4]
    for name in ("Jane.nii.gz", "other.nii.gz"):
        write_volume(tmp_path / name, read_volume(tmp_path / "a.nii").with_array(labels))
    stored = (tmp_path / "Jane.nii.gz").read_bytes()
    assert stored == (tmp_path / "other.nii.gz").read_bytes()
    assert stored[4:8] == bytes(4), "the gzip header holds a time"
    assert b"Jane" not in gzip.decompress(stored)
    assert nib.load(tmp_path / "Jane.nii.gz").header["cal_max"] == 0
    assert_array_equal(np.asarray(nib.load(tmp_path / "Jane.nii.gz").dataobj), labels, strict=True)
    assert_array_equal(read_mask(tmp_path / "Jane.nii.gz").array[0], labels)


def test_a_changed_affine_outranks_the_stored_header(tmp_path):
    scan = read_volume(save_nifti(tmp_path / "a.nii", sform=AFFINE, qform=AFFINE))
    write_volume(tmp_path / "replaced.nii", replace(scan, affine=oblique(0.3)))
    scan.affine[0, 3] += 10
    write_volume(tmp_path / "edited.nii", scan)
    assert_allclose(read_volume(tmp_path / "replaced.nii").affine, oblique(0.3), atol=1e-5)
    assert_allclose(read_volume(tmp_path / "edited.nii").affine, SHIFTED, atol=1e-5)


@pytest.mark.parametrize("count", [1, 3])
def test_channels_open_over_their_scan_in_itk(tmp_path, count):
    path = save_nifti(tmp_path / "a.nii", phantom((7, 6, 19)), qform=AFFINE, pixdim=[1, 0.8, 1.25, 3, 0, 0, 0, 0])
    maps = np.memmap(tmp_path / "maps", np.float16, "w+", shape=(count, 19, 7, 6))
    maps[:] = phantom(maps.shape)
    views = maps.transpose(0, 2, 3, 1)[:, ::-1]
    write_channels(tmp_path / "maps.nii.gz", list(views), read_volume(path))
    image = sitk.ReadImage(tmp_path / "maps.nii.gz")
    assert image.GetSize() == (7, 6, 19, 3)[: 3 + (count > 1)]
    assert image.GetPixelID() == sitk.sitkFloat32
    assert_array_equal(sitk.GetArrayFromImage(image).T, np.moveaxis(views, 0, -1).squeeze())
    assert_allclose(itk_corners(image), itk_corners(sitk.ReadImage(path)), atol=1e-5)


def test_reading_and_writing_hold_no_second_copy(tmp_path):
    array = np.zeros((128, 128, 512), np.float32)
    tracemalloc.start()
    try:
        write_channels(tmp_path / "a.nii.gz", [array[::-1]], Volume(array, AFFINE))
        assert tracemalloc.get_traced_memory()[1] < array.nbytes / 4
        read_volume(tmp_path / "a.nii.gz")
        assert tracemalloc.get_traced_memory()[1] < array.nbytes * 1.25
    finally:
        tracemalloc.stop()
