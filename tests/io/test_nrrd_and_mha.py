import gzip

import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal

from segattn.io import read_mask, read_volume, segment_names, write_volume
from tests.io.builders import itk_corners, itk_image, oblique, phantom, refusal, with_findings

STEPS = "(2,0,0) (0,3,0) (0,0,4)"
RAS = np.array([[2.0, 0, 0, 10], [0, 3, 0, 20], [0, 0, 4, 30], [0, 0, 0, 1]])


def save_nrrd(path, array, *lines, encoding="gzip"):
    sizes = " ".join(map(str, array.shape))
    start = ["NRRD0004", "type: uchar", f"dimension: {array.ndim}", f"sizes: {sizes}", f"encoding: {encoding}"]
    data = array.astype("u1").tobytes("F")
    path.write_bytes("\n".join([*start, *lines, "\n"]).encode() + (gzip.compress(data) if encoding == "gzip" else data))
    return path


def placed(space="RAS", steps=STEPS, origin="(10,20,30)"):
    return f"space: {space}", f"space directions: {steps}", f"space origin: {origin}"


@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr", ".mha", ".mhd"])
@pytest.mark.parametrize("compressed", [False, True])
def test_files_from_itk(tmp_path, suffix, compressed):
    image = itk_image(phantom((2, 7, 6, 5)), oblique(0.3))
    image.SetMetaData("patient", "Jane Doe")
    sitk.WriteImage(image, tmp_path / f"a{suffix}", compressed)
    scan = read_volume(tmp_path / f"a{suffix}")
    assert_array_equal(scan.array, phantom((2, 7, 6, 5)), strict=True)
    assert_allclose(scan.affine, oblique(0.3), atol=1e-9)
    mask = tmp_path / ("mask.nrrd" if "n" in suffix else "mask.mha")
    write_volume(mask, scan.with_array(scan.array[0] > 9))
    assert b"Jane" not in mask.read_bytes()
    assert_allclose(itk_corners(sitk.ReadImage(mask)), itk_corners(image), atol=1e-9)


@pytest.mark.parametrize("suffix", [".nrrd", ".mha"])
def test_2d_stays_2d(tmp_path, suffix):
    image = sitk.GetImageFromArray(phantom((6, 7)))
    image.SetSpacing((0.5, 2))
    image.SetOrigin((3, 4))
    image.SetDirection((0, -1, 1, 0))
    sitk.WriteImage(image, tmp_path / f"a{suffix}")
    scan = read_volume(tmp_path / f"a{suffix}")
    assert_array_equal(scan.array[0, :, :, 0], phantom((6, 7)).T)
    write_volume(tmp_path / f"b{suffix}", scan)
    again = sitk.ReadImage(tmp_path / f"b{suffix}")
    assert again.GetSize() == (7, 6)
    assert again.IsSameImageGeometryAs(image)


def test_a_fourth_metaimage_axis_is_channels(tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(phantom((2, 5, 6, 7)), isVector=False), tmp_path / "a.mha")
    assert_array_equal(read_volume(tmp_path / "a.mha").array, phantom((2, 5, 6, 7)).transpose(0, 3, 2, 1))


@pytest.mark.parametrize(("space", "signs"), [("RAS", (1, 1)), ("LAS", (-1, 1)), ("left-posterior-superior", (-1, -1))])
def test_nrrd_spaces(tmp_path, space, signs):
    volume = read_volume(save_nrrd(tmp_path / "a.nrrd", phantom(), *placed(space)))
    assert_allclose(volume.affine, np.diag([*signs, 1, 1]) @ RAS)


@pytest.mark.parametrize("lines", [placed("3D-right-handed"), ["spacings: 2 3 4"]])
def test_nrrd_without_a_patient_space_warns_and_its_mask_claims_none(tmp_path, lines):
    scan, found = with_findings(read_volume, save_nrrd(tmp_path / "a.nrrd", phantom(), *lines))
    write_volume(tmp_path / "b.nrrd", scan)
    assert "left and right are unknown" in found
    assert "left and right are unknown" in with_findings(read_volume, tmp_path / "b.nrrd")[1]
    assert sitk.ReadImage(tmp_path / "b.nrrd").IsSameImageGeometryAs(sitk.ReadImage(tmp_path / "a.nrrd"))


@pytest.mark.parametrize("unit", ["um", "µm"])
def test_nrrd_units_are_converted_and_restored(tmp_path, unit):
    scan = read_volume(save_nrrd(tmp_path / "a.nrrd", phantom(), *placed(), f'space units: "{unit}" "{unit}" "{unit}"'))
    assert_allclose(scan.affine[:3], RAS[:3] / 1000)
    write_volume(tmp_path / "b.nrrd", scan)
    assert_allclose(read_volume(tmp_path / "b.nrrd").affine, scan.affine)
    assert sitk.ReadImage(tmp_path / "b.nrrd").IsSameImageGeometryAs(sitk.ReadImage(tmp_path / "a.nrrd"))


@pytest.mark.parametrize("encoding", ["raw", "gzip"])
@pytest.mark.parametrize("kinds", [[], ["kinds: domain domain domain list"]])
def test_an_axis_without_a_direction_is_channels(tmp_path, kinds, encoding):
    array = phantom((4, 3, 5, 2))
    path = save_nrrd(tmp_path / "a.nrrd", array, *placed(steps=f"{STEPS} none"), *kinds, encoding=encoding)
    assert_array_equal(read_volume(path).array, np.moveaxis(array, -1, 0))
    assert_allclose(read_volume(path).affine, RAS)


def test_bzip2_and_missing_data_files_are_refused(tmp_path):
    assert "bzip2" in refusal(read_volume, save_nrrd(tmp_path / "a.nrrd", phantom(), encoding="bzip2"))
    sitk.WriteImage(itk_image(phantom(), RAS), tmp_path / "a.mhd")
    (tmp_path / "a.raw").unlink()
    assert "a.raw is missing" in refusal(read_volume, tmp_path / "a.mhd")


def test_a_metaimage_with_too_few_compressed_voxels_is_refused(tmp_path):
    path = tmp_path / "a.mha"
    sitk.WriteImage(itk_image(phantom(), RAS), path, useCompression=True)
    path.write_bytes(path.read_bytes().replace(b"DimSize = 7 6 5", b"DimSize = 7 6 6"))
    assert "truncated" in refusal(read_volume, path)


def segments(*layers_and_values):
    return [
        f"Segment{n}_{key}:={value}"
        for n, (layer, label) in enumerate(layers_and_values)
        for key, value in {"ID": n, "Layer": layer, "LabelValue": label}.items()
    ]


@pytest.mark.parametrize(
    ("described", "second", "third"),
    [(segments((0, 1), (0, 5), (1, 1)), 5, 6), (["Segment0_ID:=a", "Segment1_ID:=b"], 0, 2)],
)
def test_slicer_layers_give_each_segment_a_value(tmp_path, described, second, third):
    layers = np.zeros((2, 7, 6, 5), np.uint8)
    layers[0, :2], layers[0, 5:], layers[1, 1:3] = 1, second, 1
    lines = (*placed(steps=f"none {STEPS}"), "kinds: list domain domain domain", *described)
    mask, found = with_findings(read_mask, save_nrrd(tmp_path / "a.seg.nrrd", layers, *lines))
    assert mask.array.shape == (1, 7, 6, 5)
    assert mask.array[0, :, 0, 0].tolist() == [1, third, third, 0, 0, second, second]
    assert "overlap in 30 voxels" in found
    assert f"value 1 of layer 1 is read as {third}" in found


def test_a_cropped_segmentation_returns_to_its_scans_grid(tmp_path):
    reference = ";".join(map(str, [*RAS.ravel(), 0, 6, 0, 5, 0, 4, ""]))
    described = (*segments((0, 1)), f"Segmentation_ConversionParameters:=A|1|a&Reference image geometry|{reference}|b&")
    crop = phantom((2, 3, 2)) % 2
    mask = read_mask(save_nrrd(tmp_path / "a.seg.nrrd", crop, *placed(origin="(18,23,38)"), *described))
    expected = np.zeros((7, 6, 5))
    expected[4:6, 1:4, 2:4] = crop
    assert_array_equal(mask.array[0], expected)
    assert_allclose(mask.affine, RAS)
    off_lattice = save_nrrd(tmp_path / "b.seg.nrrd", crop, *placed(origin="(17,23,38)"), *described)
    assert read_mask(off_lattice).affine[0, 3] == 17


def test_an_empty_segmentation_covers_its_scans_grid(tmp_path):
    reference = ";".join(map(str, [*RAS.ravel(), 0, 6, 0, 5, 0, 4, ""]))
    described = f"Segmentation_ConversionParameters:=Reference image geometry|{reference}|b&"
    mask = read_mask(save_nrrd(tmp_path / "a.seg.nrrd", phantom((1, 1, 1)), *placed(origin="(0,0,0)"), described))
    assert_array_equal(mask.array, np.zeros((1, 7, 6, 5)))
    assert_allclose(mask.affine, RAS)


@pytest.mark.parametrize(
    ("space", "x", "y"), [("right-anterior-superior-time", 1, 1), ("LAST", -1, 1), ("LPST", -1, -1)]
)
def test_a_nrrd_space_with_time_keeps_left_and_right(tmp_path, space, x, y):
    lines = placed(space, f"({2 * x},0,0,0) (0,{3 * y},0,0) (0,0,4,0) (0,0,0,1)", f"({10 * x},{20 * y},30,0)")
    scan = read_volume(save_nrrd(tmp_path / "a.nrrd", phantom((4, 3, 5, 2)), *lines))
    assert_array_equal(scan.array, np.moveaxis(phantom((4, 3, 5, 2)), -1, 0))
    assert_allclose(scan.affine, RAS)


def test_nrrd_keys_are_no_fields_and_keep_their_letters(tmp_path):
    keys = ("type:=CT", "space:=LPS", *segments((0, 1)), "Segment0_Name:=Läsion")
    path = save_nrrd(tmp_path / "a.seg.nrrd", phantom() % 2, *placed(), *keys)
    assert_allclose(read_mask(path).affine, RAS)
    assert segment_names(path) == {1: "Läsion"}


def test_a_written_nrrd_holds_no_time(tmp_path):
    write_volume(tmp_path / "b.nrrd", read_volume(save_nrrd(tmp_path / "a.nrrd", phantom(), *placed())))
    assert b"#" not in (tmp_path / "b.nrrd").read_bytes().partition(b"\n\n")[0]
