import numpy as np
import pydicom
import pytest
from matplotlib.path import Path as Polygon
from numpy.testing import assert_array_equal

from segattn.io import read_mask, read_structures, read_volume
from segattn.io.formats.dicom.contour_filling import fill_plane
from segattn.io.structures import structure_names
from segattn.volumes.geometry import Volume
from tests.io.builders import (
    BIG_ENDIAN,
    EXPLICIT,
    IMPLICIT,
    ORIENTATIONS,
    oblique,
    refusal,
    save_series,
    stored_as,
    with_findings,
)
from tests.io.drawn import box, identity, rectangle, save_rtstruct

SHAPE, AFFINE = (12, 10, 9), oblique()
SCAN = Volume(np.zeros(SHAPE, np.int16), AFFINE)


def filled(tmp_path, contours, scan=SCAN, **options):
    path = save_rtstruct(tmp_path / "RS", {"organ": contours}, AFFINE, **options)
    mask, found = with_findings(read_mask, path, scan)
    assert mask.grid.matches(scan.grid)
    return mask.array[0], found


def boxed(*spans):
    mask = np.zeros(SHAPE, bool)
    mask[spans] = True
    return mask


@pytest.mark.parametrize("syntax", [IMPLICIT, EXPLICIT, BIG_ENDIAN])
def test_a_hole_with_an_island_and_a_second_part_on_one_slice(tmp_path, syntax):
    contours = [rectangle(3, 4, 3, 4, 2), rectangle(0, 7, 1, 7, 2), rectangle(9, 12, 0, 2, 2), rectangle(1, 6, 2, 6, 2)]
    expected = boxed(slice(0, 7), slice(1, 7), 2) ^ boxed(slice(1, 6), slice(2, 6), 2)
    expected |= boxed(3, 3, 2) | boxed(slice(9, 12), slice(0, 2), 2)
    mask, found = filled(tmp_path, contours, syntax=syntax)
    assert_array_equal(mask, expected)
    assert not found


def test_a_hole_that_is_joined_to_its_outline_by_a_channel(tmp_path):
    outer, inner = rectangle(1, 8, 1, 8, 0), rectangle(3, 5, 3, 6, 0)
    keyhole = np.vstack([outer, outer[:1], inner[:1], inner[::-1]])
    assert_array_equal(
        filled(tmp_path, [keyhole])[0], boxed(slice(1, 8), slice(1, 8), 0) ^ boxed(slice(3, 5), slice(3, 6), 0)
    )


def test_contours_that_cross_or_repeat_are_joined_unless_they_say_xor(tmp_path):
    first, second = rectangle(0, 5, 0, 5, 1), rectangle(3, 7, 3, 7, 1)
    masks = boxed(slice(0, 5), slice(0, 5), 1), boxed(slice(3, 7), slice(3, 7), 1)
    assert_array_equal(filled(tmp_path, [first, second, first])[0], masks[0] | masks[1])
    assert_array_equal(
        filled(tmp_path, [("CLOSEDPLANAR_XOR", first), ("CLOSEDPLANAR_XOR", second)])[0], masks[0] ^ masks[1]
    )


def test_a_contour_from_centre_to_centre_keeps_its_outermost_voxels(tmp_path):
    contours = [
        rectangle(1.5, 7.5, 1.5, 7.5, 3),
        rectangle(3.5, 5.5, 3.5, 5.5, 3),
        np.array([[10, 9, 3.0]]),
    ]
    assert_array_equal(
        filled(tmp_path, contours)[0], boxed(slice(1, 8), slice(1, 8), 3) ^ boxed(4, 4, 3) | boxed(10, 9, 3)
    )


@pytest.mark.parametrize("seed", range(20))
def test_any_polygon_is_filled_as_matplotlib_fills_it(seed):
    rng = np.random.default_rng(seed)
    angles = np.sort(rng.uniform(0, 2 * np.pi, 25))
    polygon = rng.uniform(5, 25, 2) + rng.uniform(2, 22, (25, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    expected = Polygon(polygon).contains_points(np.argwhere(np.ones((31, 27)))).reshape(31, 27)
    assert_array_equal(fill_plane([polygon], (31, 27)), expected)


def test_the_scan_may_be_stored_in_any_order(tmp_path):
    expected = boxed(slice(1, 4), slice(2, 7), slice(5, 8))
    for orientation in ORIENTATIONS:
        array, affine = stored_as(expected, AFFINE, orientation)
        assert_array_equal(filled(tmp_path, box(1, 4, 2, 7, 5, 8), Volume(array, affine))[0], array)


def test_a_series_with_gantry_tilt(tmp_path):
    scan = Volume(SCAN.array, oblique(shear=0.3))
    path = save_rtstruct(tmp_path / "RS.dcm", {"organ": box(1, 4, 2, 7, 5, 8)}, scan.affine)
    assert_array_equal(read_mask(path, scan).array[0], boxed(slice(1, 4), slice(2, 7), slice(5, 8)))


@pytest.mark.parametrize(
    ("depths", "slices", "finding"),
    [
        ([2.04, 2.97, 6], [2, 3, 6], ""),
        ([2.3, 3.3, 4.3], [2, 3, 4], "between slices"),
        ([2.5, 3.5, 4.5], [3, 4, 5], "between slices"),
        ([1.4, 3.9, 6.4], [1, 2, 3, 4, 5, 6, 7], "between slices"),
        ([3, 3.33, 3.67, 4, 4.33], [3, 4], "between slices"),
        ([1.4, 6.4], [1, 6], "between slices"),
        ([0.3, 3.3, 7.3], [0, 3, 7], "between slices"),
        ([1, 3, 5], [1, 3, 5], "stay empty"),
        ([7, 8, 9, 10], [7, 8], "cut off"),
    ],
)
def test_each_slice_takes_the_contour_that_stands_for_it(tmp_path, depths, slices, finding):
    mask, found = filled(tmp_path, [rectangle(1, 4, 2, 7, depth) for depth in depths])
    assert_array_equal(mask, boxed(slice(1, 4), slice(2, 7), slices))
    assert finding in found and bool(found) == bool(finding)


def test_points_and_lines_are_skipped_and_an_empty_structure_keeps_its_place(tmp_path):
    line = ("OPEN_PLANAR", rectangle(0, 9, 0, 9, 1))
    regions = {"iso": [("POINT", np.ones((1, 3)))], "empty": [], "Hjärta\\L": [*box(1, 3, 1, 3, 1, 2), line]}
    path = save_rtstruct(tmp_path / "RS.1.2.840", regions, AFFINE)
    structures, found = with_findings(read_structures, path, SCAN)
    assert [(each.name, each.colour, each.mask().array.sum()) for each in structures] == [
        ("empty", (255, 10, 0), 0),
        ("Hjärta\\L", (255, 13, 0), 4),
    ]
    assert found.startswith("note") and "'iso'" in found
    assert structure_names(path) == ["Hjärta\\L"]


def test_as_a_label_map_the_smaller_structure_wins(tmp_path):
    regions = {"lesion": box(2, 4, 2, 4, 1, 2), "organ": box(0, 6, 0, 6, 1, 2), "spot": box(3, 4, 3, 4, 1, 2)}
    mask, found = with_findings(read_mask, save_rtstruct(tmp_path / "RS.dcm", regions, AFFINE), SCAN)
    assert np.bincount(mask.array.ravel())[1:].tolist() == [3, 32, 1]
    assert "overlap" in found


def test_contours_of_another_series_are_refused(tmp_path):
    far = save_rtstruct(tmp_path / "far.dcm", {"organ": box(1, 4, 2, 7, 50, 53)}, AFFINE)
    assert "No contour lies within" in refusal(read_mask, far, SCAN)
    tilted = save_rtstruct(tmp_path / "tilted.dcm", {"organ": box(0, 11, 0, 9, 3, 5)}, oblique(degrees=(40, 10, 25)))
    assert "tilted against" in refusal(read_mask, tilted, SCAN)
    assert "needs a scan" in refusal(read_mask, far)


def test_another_patient_at_the_same_coordinates_is_noticed(tmp_path):
    save_series(tmp_path / "CT", SCAN.array[0], AFFINE, dict.fromkeys(range(9), identity("A", "1.1")))
    scan, contours = read_volume(tmp_path / "CT"), box(1, 4, 2, 7, 5, 8)
    assert "another patient" in filled(tmp_path, contours, scan, series="1.7", changes=identity("B", "1.2"))[1]
    assert not filled(tmp_path, contours, scan, series="1.7", changes=identity("B", "1.1"))[1]
    assert not filled(tmp_path, contours, scan, changes=identity("A", "1.2"))[1]


def test_a_file_that_is_cut_off_anywhere_is_refused(tmp_path):
    path = save_rtstruct(tmp_path / "a.rtstruct.dcm", {"a": box(1, 4, 2, 7, 5, 7), "b": box(5, 6, 2, 7, 5, 6)}, AFFINE)
    data = path.read_bytes()
    for length in range(1, len(data), 7):
        path.write_bytes(data[:length])
        assert str(path) in refusal(read_mask, path, SCAN)


@pytest.mark.slow
@pytest.mark.parametrize("modality", ["CT", "PET"])
def test_real_contours_give_the_masks_that_were_published_with_them(real_data, modality):
    folder = real_data / "formats/ibsi_STS_002"
    expected = read_mask(folder / f"nifti/{modality}_mask.nii.gz")
    for scan in (f"dicom/{modality}/image", f"nifti/{modality}_image.nii.gz"):
        mask = read_mask(folder / f"dicom/{modality}/mask/RS.dcm", read_volume(folder / scan))
        assert_array_equal(mask.reordered_like(expected), expected.array)


def test_a_structure_in_another_of_the_file_s_frames_of_reference_is_refused(tmp_path):
    save_series(tmp_path / "CT", SCAN.array[0], AFFINE, dict.fromkeys(range(9), identity("A", "1.1")))
    path = save_rtstruct(tmp_path / "RS.dcm", dict.fromkeys("ab", box(1, 4, 2, 7, 5, 8)), AFFINE)
    dataset = pydicom.dcmread(path)
    for roi, frame in zip(dataset.StructureSetROISequence, ("1.1", "1.2"), strict=True):
        roi.ReferencedFrameOfReferenceUID = frame
    dataset.save_as(path)
    own, other = read_structures(path, read_volume(tmp_path / "CT"))
    assert own.mask().array.sum() == 45 and "another frame of reference" in refusal(other.mask)
    assert "several frames of reference" in with_findings(read_mask, path, SCAN)[1]
