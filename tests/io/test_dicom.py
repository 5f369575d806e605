import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from segattn.io import read_volume, write_volume
from segattn.volumes.geometry import Volume
from tests.io.builders import (
    BIG_ENDIAN,
    ENHANCED_CT_CLASS,
    EXPLICIT,
    IMPLICIT,
    LPS,
    ORIENTATIONS,
    compress_dicom,
    dicom_elements,
    oblique,
    phantom,
    python,
    refusal,
    save_dicom,
    save_series,
    slice_elements,
    stored_as,
    with_findings,
)

ARRAY, AFFINE = phantom((8, 6, 7)) - 100, oblique()
POSITION, ORIENTATION, SPACING, PIXELS = 0x00200032, 0x00200037, 0x00280030, 0x7FE00010
INTERCEPT, SLOPE = 0x00281052, 0x00281053


def assert_same_in_world(volume, array=ARRAY, affine=AFFINE):
    reordered = volume.reordered_like(Volume(array, affine))
    assert reordered is not None
    assert_array_equal(reordered[0], array)


def moved(k, *, by):
    return {k: {POSITION: ("DS", (LPS @ AFFINE @ (np.add((0, 0, k, 1), (*by, 0))))[:3])}}


@pytest.mark.parametrize("syntax", [EXPLICIT, IMPLICIT, BIG_ENDIAN])
def test_shuffled_names_without_extension_among_strays(tmp_path, syntax):
    save_series(tmp_path, ARRAY, AFFINE, name="IM{}", syntax=syntax)
    for name in ("notes.txt", "VERSION", ".DS_Store", "._IM1"):
        (tmp_path / name).write_text("stray")
    volume = read_volume(tmp_path)
    assert_array_equal(volume.array[0], ARRAY, strict=True)
    assert_allclose(volume.affine, AFFINE, atol=1e-5)


def test_files_without_a_preamble(tmp_path):
    for k in range(ARRAY.shape[2]):
        (tmp_path / f"IM{k}").write_bytes(dicom_elements(slice_elements(ARRAY, AFFINE, k), IMPLICIT))
    assert_same_in_world(read_volume(tmp_path))


def test_every_plane_and_direction(tmp_path):
    for n, orientation in enumerate(ORIENTATIONS):
        save_series(tmp_path / str(n), *stored_as(ARRAY[:4, :3, :2], AFFINE, orientation))
        assert_same_in_world(read_volume(tmp_path / str(n)), ARRAY[:4, :3, :2])


def test_each_slice_has_its_own_scale(tmp_path):
    slopes = [1, 2, 0.25, 1, 300, 1, 0.5]
    save_series(tmp_path, ARRAY, AFFINE, {k: {SLOPE: ("DS", s), INTERCEPT: ("DS", -7)} for k, s in enumerate(slopes)})
    assert_array_equal(read_volume(tmp_path).array[0], (ARRAY * slopes - 7).astype("f4"), strict=True)


@pytest.mark.parametrize("compressor", ["JPEG", "JPEG2000", "RLE"])
def test_compressed_slices(tmp_path, compressor):
    array = phantom((64, 48, 3))
    for path in save_series(tmp_path, array, AFFINE):
        compress_dicom(path, compressor)
    assert_same_in_world(read_volume(tmp_path), array)
    path.write_bytes(path.read_bytes()[:-40])
    assert path.name in refusal(read_volume, tmp_path)


def save_enhanced(path, order, slopes=None, array=ARRAY, **options):
    slices = [slice_elements(array, AFFINE, k) for k in order]
    first = slices[0]
    shared = {
        0x00209116: ("SQ", [{ORIENTATION: first.pop(ORIENTATION)}]),
        0x00289110: ("SQ", [{SPACING: first.pop(SPACING)}]),
    }
    frames = [
        {
            0x00209113: ("SQ", [{POSITION: one.pop(POSITION)}]),
            0x00289145: ("SQ", [{INTERCEPT: ("DS", -5), SLOPE: ("DS", slope)}]),
        }
        for one, slope in zip(slices, slopes or [2] * len(order), strict=True)
    ]
    enhanced = {
        0x00080016: ("UI", ENHANCED_CT_CLASS),
        0x00081140: ("SQ", [{POSITION: ("DS", (9, 9, 9))}]),
        0x00280008: ("IS", len(order)),
        0x52009229: ("SQ", [shared]),
        0x52009230: ("SQ", frames),
        PIXELS: ("OW", array[:, :, order].T),
    }
    return save_dicom(path, first | enhanced, **options)


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4, 5, 6], [6, 5, 4, 3, 2, 1, 0], [0, 2, 4, 6, 1, 3, 5]])
@pytest.mark.parametrize(("syntax", "delimited"), [(EXPLICIT, False), (EXPLICIT, True), (IMPLICIT, True)])
def test_enhanced_multi_frame(tmp_path, order, syntax, delimited):
    path = save_enhanced(tmp_path / "a.dcm", order, syntax=syntax, delimited=delimited)
    for source in (path, tmp_path):
        assert_same_in_world(read_volume(source), ARRAY * 2 - 5)


def test_frames_are_checked_like_slices(tmp_path):
    assert "frame 3 and a.dcm frame 4" in refusal(read_volume, save_enhanced(tmp_path / "a.dcm", [0, 1, 2, 4, 5]))
    assert "own intensity scale" in refusal(read_volume, save_enhanced(tmp_path / "a.dcm", [0, 1], [1, 2]))


def test_gantry_tilt_becomes_shear_and_survives_writing(tmp_path):
    save_series(tmp_path / "series", ARRAY, oblique(0.3))
    volume, found = with_findings(read_volume, tmp_path / "series")
    assert found.startswith("note") and "ITK-based viewers" in found
    write_volume(tmp_path / "mask.nii", volume)
    assert b"Jane" not in (tmp_path / "mask.nii").read_bytes()
    expected = Volume(ARRAY, oblique(0.3)).grid.corners_mm()
    assert_allclose(read_volume(tmp_path / "mask.nii").grid.corners_mm(), expected, atol=0.001)


def test_rounded_positions_are_neither_tilt_nor_fault(tmp_path):
    rounded = {k: {POSITION: ("DS", (LPS @ AFFINE @ (0, 0, k, 1))[:3].round(3))} for k in range(7)}
    save_series(tmp_path, ARRAY, AFFINE, rounded)
    assert_same_in_world(read_volume(tmp_path))


def test_a_slightly_misplaced_slice_is_named(tmp_path):
    files = save_series(tmp_path, ARRAY, AFFINE, moved(3, by=(0, 0, 0.03)))
    assert f"Slice {files[3].name} lies 0.09 mm" in with_findings(read_volume, tmp_path)[1]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (moved(3, by=(0, 0, 0.4)), "uneven"),
        (moved(3, by=(2, 0, 0)), "from its place"),
        (moved(3, by=(0, 0, 1)), "same position"),
        ({3: {ORIENTATION: ("DS", (0, 1, 0, 0, 0, -1))}}, "another orientation"),
        ({3: {SPACING: ("DS", (1, 1))}}, "pixel spacing"),
        ({3: {POSITION: ("DS", None)}}, "where it lies"),
        ({3: {PIXELS: ("OW", None)}}, "no pixels"),
        ({3: {0x00280010: ("US", None)}}, "damaged"),
        ({3: {0x00280102: ("US", [15] * 9)}}, "not DICOM"),
        ({3: {0x00080008: ("CS", "ORIGINAL\\PRIMARY\\M\\MOSAIC")}}, "mosaic"),
    ],
)
def test_a_slice_that_does_not_fit_is_named(tmp_path, changes, cause):
    files = save_series(tmp_path, ARRAY, AFFINE, changes)
    message = refusal(read_volume, tmp_path)
    assert cause in message
    assert files[3].name in message


def test_a_missing_slice_is_named_by_its_neighbours(tmp_path):
    files = save_series(tmp_path, ARRAY, AFFINE)
    files[4].unlink()
    assert f"{files[3].name} and {files[5].name} are 6 mm apart, and others 3 mm" in refusal(read_volume, tmp_path)


def test_a_duplicate_is_named(tmp_path):
    files = save_series(tmp_path, ARRAY, AFFINE)
    (tmp_path / "copy.dcm").write_bytes(files[2].read_bytes())
    assert f"{files[2].name} and copy.dcm" in refusal(read_volume, tmp_path)


@pytest.mark.parametrize("name", ["{}.dcm", "IM{}"])
def test_a_last_slice_cut_anywhere_is_refused(tmp_path, name):
    last = save_series(tmp_path, ARRAY[:, :, :3], AFFINE, name=name)[-1]
    data = last.read_bytes()
    for length in range(0, len(data), 2):
        last.write_bytes(data[:length])
        assert last.name in refusal(read_volume, tmp_path)


def test_two_series_are_listed(tmp_path):
    save_series(tmp_path, ARRAY, AFFINE)
    other = {0x0020000E: ("UI", "1.2.9"), 0x00200011: ("IS", 8)}
    save_series(tmp_path, ARRAY[:, :, :2], AFFINE, {0: other, 1: other}, name="b{}.dcm")
    assert "CT series 3, 7 file(s) such as 0.dcm; CT series 8, 2 file(s)" in refusal(read_volume, tmp_path)


@pytest.mark.parametrize(
    ("modality", "sop_class", "lacks"),
    [("RTSTRUCT", "481.3", PIXELS), ("SR", "88.11", PIXELS), ("SEG", "66.4", POSITION), ("OT", "7", POSITION)],
)
def test_another_object_beside_the_slices_is_named(tmp_path, modality, sop_class, lacks):
    save_series(tmp_path, ARRAY, AFFINE)
    other = {
        0x00080016: ("UI", f"1.2.840.10008.5.1.4.1.1.{sop_class}"),
        0x00080060: ("CS", modality),
        0x0020000E: ("UI", "1.2.9"),
        lacks: ("UN", None),
    }
    path = save_dicom(tmp_path / "other.dcm", slice_elements(ARRAY, AFFINE, 0) | other)
    volume, found = with_findings(read_volume, tmp_path)
    assert_same_in_world(volume)
    assert found.startswith("note") and f"{modality} object other.dcm" in found and "not used" in found
    if modality != "OT":
        assert modality in refusal(read_volume, path)


def test_a_radiograph_has_spacing_and_no_orientation(tmp_path):
    unplaced = {POSITION: ("DS", None), ORIENTATION: ("DS", None)}
    volume, found = with_findings(
        read_volume, save_dicom(tmp_path / "a.dcm", slice_elements(ARRAY, AFFINE, 2) | unplaced)
    )
    assert "left and right are unknown" in found
    assert_array_equal(volume.array[0], ARRAY[:, :, 2:3])
    assert_allclose(volume.affine, np.diag([-0.8, -1.25, 1, 1]))


def test_an_empty_lock_file_is_no_slice(tmp_path):
    save_series(tmp_path, ARRAY, AFFINE, name="A{}F3")
    (tmp_path / "LOCKFILE").touch()
    assert_same_in_world(read_volume(tmp_path))
    (tmp_path / "9BC2").touch()
    assert "9BC2" in refusal(read_volume, tmp_path)


def test_a_missing_pixel_spacing_is_reported(tmp_path):
    save_series(tmp_path, ARRAY, AFFINE, {k: {SPACING: ("DS", None)} for k in range(7)})
    volume, found = with_findings(read_volume, tmp_path)
    assert "no pixel spacing" in found
    assert not volume.calibrated


def test_slices_named_img(tmp_path):
    save_series(tmp_path, ARRAY, AFFINE, name="{}.IMG")
    assert_same_in_world(read_volume(tmp_path))


def test_a_deflated_file_is_refused(tmp_path):
    path = save_dicom(tmp_path / "a.dcm", slice_elements(ARRAY, AFFINE, 0), "1.2.840.10008.1.2.1.99")
    assert "deflated" in refusal(read_volume, path)


def test_junk_after_the_pixels_is_ignored(tmp_path):
    for path in save_series(tmp_path, ARRAY, AFFINE):
        path.write_bytes(path.read_bytes() + bytes(3))
    assert_same_in_world(read_volume(tmp_path))


def test_values_that_bend_the_standard_are_read_in_silence(tmp_path):
    bent = {0x00080005: ("CS", "ISO IR 100"), 0x0020000E: ("UI", "1.02.anonymous")}
    save_series(tmp_path, ARRAY, AFFINE, dict.fromkeys(range(7), bent))
    script = "import sys, segattn\nsys.stderr = sys.stdout\nprint(segattn.read_volume(sys.argv[1]).grid.shape)"
    assert python(script, tmp_path).strip() == "(8, 6, 7)"


def test_a_number_whose_first_digits_are_wiped_is_refused(tmp_path):
    save_series(tmp_path, ARRAY, AFFINE, {3: {INTERCEPT: ("DS", "\0" * 3 + "24")}})
    assert "damaged" in refusal(read_volume, tmp_path)
