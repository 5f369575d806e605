import numpy as np
import pydicom
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from segattn.io import read_mask, read_structures, read_volume
from segattn.io.structures import structure_names
from segattn.volumes.geometry import Volume
from tests.io.builders import EXPLICIT, IMPLICIT, ORIENTATIONS, oblique, refusal, stored_as, with_findings
from tests.io.drawn import save_seg

# No frame is a whole number of bytes, and slices 0, 3 and 6 are empty.
LABELS = np.random.default_rng(0).integers(0, 3, (7, 5, 7)) * (np.arange(7) % 3 > 0)
SEGMENTS = {"liver": LABELS == 1, "spleen": LABELS == 2}
AFFINE = oblique()
SCAN = Volume(LABELS, AFFINE)


def shifted(by, affine=AFFINE):
    return np.column_stack([affine[:, :3], affine @ [*by, 1]])


@pytest.mark.parametrize("syntax", [EXPLICIT, IMPLICIT])
@pytest.mark.parametrize(("kind", "inside"), [("BINARY", 1), ("FRACTIONAL", 100), ("LABELMAP", 1)])
def test_each_type_with_frames_left_out(tmp_path, kind, inside, syntax):
    segments = {name: mask * inside for name, mask in SEGMENTS.items()}
    path = save_seg(tmp_path / "1-1", segments, AFFINE, kind=kind, syntax=syntax)
    assert structure_names(path) == ["liver", "spleen"]
    assert_array_equal(read_mask(path, SCAN).array[0], LABELS)
    alone = read_mask(path)
    assert_array_equal(alone.array[0], LABELS[..., 1:6])
    assert_allclose(alone.affine, shifted((0, 0, 1)), atol=1e-5)


def test_a_compressed_label_map(tmp_path):
    path = save_seg(tmp_path / "a.dcm", SEGMENTS, AFFINE, kind="LABELMAP", changes={0x00080018: ("UI", "1.2")})
    dataset = pydicom.dcmread(path)
    dataset.compress(pydicom.uid.RLELossless, encoding_plugin="pydicom")
    dataset.save_as(path)
    assert_array_equal(read_mask(path, SCAN).array[0], LABELS)


def test_fractions_count_from_the_threshold_on(tmp_path):
    path = save_seg(tmp_path / "a.dcm", {"tumour": np.choose(LABELS, [0, 99, 100])}, AFFINE, kind="FRACTIONAL")
    assert_array_equal(read_mask(path, SCAN).array[0], LABELS == 2)
    assert_array_equal(read_structures(path, SCAN, 0.4)[0].mask().array[0], LABELS > 0)


def test_the_frames_may_be_stored_in_any_order(tmp_path):
    for orientation in ORIENTATIONS:
        labels, affine = stored_as(LABELS, AFFINE, orientation)
        path = save_seg(tmp_path / "a.dcm", {"a": labels == 1, "b": labels == 2}, affine)
        assert_array_equal(read_mask(path, SCAN).array[0], LABELS)


def test_a_series_with_gantry_tilt(tmp_path):
    scan = Volume(LABELS, oblique(shear=0.3))
    path = save_seg(tmp_path / "a.dcm", SEGMENTS, scan.affine)
    assert_array_equal(read_mask(path, scan).array[0], LABELS)
    assert_allclose(read_mask(path).affine, shifted((0, 0, 1), scan.affine), atol=1e-5)


def test_cropped_frames_and_a_cropped_scan(tmp_path):
    path = save_seg(tmp_path / "a.dcm", SEGMENTS, AFFINE)
    larger = Volume(np.pad(LABELS, [(2, 1), (3, 0), (0, 4)]), shifted((-2, -3, 0)))
    assert_array_equal(read_mask(path, larger).array, larger.array)
    smaller = Volume(LABELS[2:, :3, 2:], shifted((2, 0, 2)))
    mask, found = with_findings(read_mask, path, smaller)
    assert_array_equal(mask.array, smaller.array)
    assert "cut off" in found
    assert "outside the scan" in refusal(read_mask, path, Volume(LABELS, shifted((0, 0, 40))))


@pytest.mark.parametrize(
    "affine", [shifted((0.5, 0, 0)), AFFINE @ np.diag([2, 2, 1, 1]), AFFINE @ np.diag([1, 1, 2, 1])]
)
def test_frames_on_other_points_than_the_scan_keep_their_own_grid(tmp_path, affine):
    path = save_seg(tmp_path / "a.dcm", SEGMENTS, affine, gap=np.linalg.norm(affine[:, 2]))
    mask = read_mask(path, SCAN)
    assert_array_equal(mask.array[0], LABELS[..., 1:6])
    assert_allclose(mask.affine, shifted((0, 0, 1), affine), atol=1e-5)


def test_frames_that_are_all_apart_go_by_the_stated_spacing(tmp_path):
    mask = (LABELS > 0) & np.isin(np.arange(7), (1, 4))
    assert_array_equal(read_mask(save_seg(tmp_path / "a.dcm", {"a": mask}, AFFINE, gap=3)).array[0], mask[..., 1:5])


def test_overlapping_segments_stay_whole_and_an_empty_one_is_not_drawn(tmp_path):
    segments = {"body": LABELS > 0, "unused": LABELS > 2, "liver": LABELS == 1}
    path = save_seg(tmp_path / "a.dcm", segments, AFFINE)
    assert_array_equal([each.mask().array[0] for each in read_structures(path, SCAN)], list(segments.values()))
    assert structure_names(path) == ["body", "liver"]


def test_frames_that_are_each_padded_to_a_byte_are_refused(tmp_path):
    padded = {0x7FE00010: ("OB", np.ones(8 * 5, np.uint8))}
    assert "more" in refusal(read_mask, save_seg(tmp_path / "a.dcm", SEGMENTS, AFFINE, changes=padded), SCAN)


def test_a_series_in_time_is_refused(tmp_path):
    dataset = pydicom.dcmread(save_seg(tmp_path / "a.dcm", SEGMENTS, AFFINE))
    for frame in dataset.PerFrameFunctionalGroupsSequence:
        frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber = 1
    dataset.save_as(tmp_path / "a.dcm")
    assert "in one place" in refusal(read_mask, tmp_path / "a.dcm", SCAN)


def test_a_file_that_is_cut_off_anywhere_is_refused(tmp_path):
    path = save_seg(tmp_path / "a.seg.dcm", SEGMENTS, AFFINE)
    data = path.read_bytes()
    for length in range(1, len(data), 11):
        path.write_bytes(data[:length])
        assert str(path) in refusal(read_mask, path, SCAN)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seg", "series", "nrrds"),
    [
        ("liver.dcm", "ct-3slice", ["liver_seg.nrrd"]),
        ("24x38x3/seg/label.seg", "24x38x3/image", ["24x38x3/nrrd/label.nrrd"]),
        ("24x38x3/seg/label.seg", "24x38x3/multiframe", ["24x38x3/nrrd/label.nrrd"]),
        ("partial_overlaps.dcm", "ct-3slice", [f"partial_overlaps-{n}.nrrd" for n in (1, 2, 3, 1, 1)]),
    ],
)
def test_dcmqi_s_files_equal_their_nrrds(real_data, seg, series, nrrds):
    folder = real_data / "formats/dcmqi"
    for scan in (None, read_volume(folder / series)):
        for value, (structure, nrrd) in enumerate(zip(read_structures(folder / seg, scan), nrrds, strict=True), 1):
            expected = read_mask(folder / nrrd)
            assert_array_equal(structure.mask().reordered_like(expected), expected.array == value)
