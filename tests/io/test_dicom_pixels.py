"""The size of DICOM pixels, the ways in which they are stored, and headers that do not fit them."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal
from pydicom.uid import RLELossless

from segattn.io import read_volume, write_volume
from segattn.volumes.sizes import by_affine
from tests.io.builders import (
    BIG_ENDIAN,
    EXPLICIT,
    IMPLICIT,
    LPS,
    compress_dicom,
    phantom,
    refusal,
    save_dicom,
    save_series,
    slice_elements,
    with_findings,
)
from tests.io.test_dicom import (
    AFFINE,
    ARRAY,
    ORIENTATION,
    PIXELS,
    POSITION,
    SPACING,
    assert_same_in_world,
    save_enhanced,
)

IMAGER, NOMINAL, IMAGE_PLANE, REGIONS = 0x00181164, 0x00182010, 0x30020011, 0x00186011
SAMPLES, KIND, PLANAR, ROWS, COLUMNS = 0x00280002, 0x00280004, 0x00280006, 0x00280010, 0x00280011
BITS, USED, HIGH, SIGNED = range(0x00280100, 0x00280104)
BYTES = {BITS: ("US", 8), USED: ("US", 8), HIGH: ("US", 7), SIGNED: ("US", 0)}


def save_picture(folder, changes, syntax=EXPLICIT):
    bare = dict.fromkeys((POSITION, ORIENTATION, SPACING), ("DS", None))
    return save_dicom(folder / "a.dcm", slice_elements(ARRAY, AFFINE, 0) | bare | changes, syntax)


def region(x_cm, y_cm, form=1, units=(3, 3)):
    return {
        0x00186012: ("US", form),
        0x00186024: ("US", units[0]),
        0x00186026: ("US", units[1]),
        0x0018602C: ("FD", x_cm),
        0x0018602E: ("FD", y_cm),
    }


DOPPLER, M_MODE = region(0.004, -0.5, 3, (4, 7)), region(0.004, 0.05, 2, (4, 3))


@pytest.mark.parametrize("syntax", [EXPLICIT, IMPLICIT, BIG_ENDIAN])
def test_the_spacing_attributes_count_in_their_order(tmp_path, syntax):
    tags = {tag: ("DS", (n + 0.5, n)) for n, tag in enumerate((SPACING, IMAGER, NOMINAL, IMAGE_PLANE), start=2)}
    tags[REGIONS] = ("SQ", [DOPPLER, region(0.6, 0.65), M_MODE, region(0.6, -0.65)])
    for n, tag in enumerate(list(tags), start=2):
        scan, found = with_findings(read_volume, save_picture(tmp_path, tags, syntax))
        assert_allclose(scan.affine, np.diag([-n, -n - 0.5, 1, 1]))
        assert scan.calibrated and "size is unknown" not in found
        assert_allclose(by_affine(scan).affine, scan.affine if n < 4 else LPS)
        tags[tag] = ("DS", (0, 0) if n % 2 else None)


@pytest.mark.parametrize("regions", [None, [DOPPLER], [region(0, 0)], [region(0.02, 0.02), region(0.04, 0.04)]])
def test_without_one_spacing_the_size_is_unknown_and_so_is_the_masks(tmp_path, regions):
    scan, found = with_findings(read_volume, save_picture(tmp_path, {REGIONS: ("SQ", regions)}))
    assert not scan.calibrated
    assert ("regions disagree" in found) == (len(regions or []) == 2)
    for name in ("mask.nii.gz", "mask.nrrd", "mask.mha"):
        write_volume(tmp_path / name, scan)
        assert not read_volume(tmp_path / name).calibrated
        assert_allclose(read_volume(tmp_path / name).affine, LPS)


@pytest.mark.parametrize("syntax", [EXPLICIT, BIG_ENDIAN, RLELossless])
@pytest.mark.parametrize("between", [0, -3])
def test_a_series_is_read_by_its_positions_whatever_its_slice_spacing(tmp_path, syntax, between):
    changes = {k: {0x00180088: ("DS", between), 0x00180050: ("DS", 0)} for k in range(7)}
    for path in save_series(tmp_path, ARRAY, AFFINE, changes, syntax=EXPLICIT if syntax == RLELossless else syntax):
        if syntax == RLELossless:
            compress_dicom(path, "RLE")
    assert_same_in_world(read_volume(tmp_path))


@pytest.mark.parametrize("syntax", [EXPLICIT, IMPLICIT, BIG_ENDIAN])
@pytest.mark.parametrize("index_bits", [8, 16])
@pytest.mark.parametrize("entries", ["16 bits", "8 bits", "8 in 16 bits", "segmented"])
def test_a_palette_gives_its_colours(tmp_path, syntax, index_bits, entries):
    indices = phantom((8, 6))
    tables = np.array([np.arange(40) * 6, 200 - np.arange(40) * 5, np.arange(40)])
    changes = {KIND: ("CS", "PALETTE COLOR"), SIGNED: ("US", 0), PIXELS: ("OW", indices.T)}
    if index_bits == 8:
        changes |= BYTES | {PIXELS: ("OB", indices.T)}
    for n, table in enumerate(tables):
        changes[0x00281101 + n] = ("US", (40, 3, 8 if entries.startswith("8") else 16))
        stored = {"16 bits": table * 257, "8 bits": table.astype("u1").view("<u2"), "8 in 16 bits": table}
        if entries == "segmented":
            changes[0x00281221 + n] = ("OW", (0, 1, table[0] * 256, 1, 39, table[-1] * 256))
        else:
            changes[0x00281201 + n] = ("OW", stored[entries])
    scan, _ = with_findings(read_volume, save_picture(tmp_path, changes, syntax))
    assert_array_equal(scan.array[..., 0], tables[:, np.clip(indices - 3, 0, 39)].astype("u1"), strict=True)


def test_a_missing_palette_is_refused(tmp_path):
    assert "palette" in refusal(read_volume, save_picture(tmp_path, {KIND: ("CS", "PALETTE COLOR")}))


COLOUR = BYTES | {SAMPLES: ("US", 3), KIND: ("CS", "RGB"), PIXELS: ("OB", np.arange(8 * 6 * 3))}
NOISE = {PIXELS: ("OW", np.random.default_rng(0).integers(0, 1 << 16, 48))}


@pytest.mark.parametrize("syntax", [EXPLICIT, IMPLICIT, BIG_ENDIAN])
@pytest.mark.parametrize(
    "changes",
    [
        NOISE | {USED: ("US", 12), HIGH: ("US", 11)},
        NOISE | {USED: ("US", 12), HIGH: ("US", 11), SIGNED: ("US", 0)},
        NOISE | {KIND: ("CS", "MONOCHROME1"), SIGNED: ("US", 0)},
        NOISE | {KIND: ("CS", "MONOCHROME1"), 0x00281052: ("DS", -9), 0x00281053: ("DS", 0.5)},
        NOISE | {0x00281052: ("DS", -9), 0x00281053: ("DS", 0)},
        BYTES | {PIXELS: ("OW", np.arange(24) * 999)},
        {BITS: ("US", 32), USED: ("US", 32), HIGH: ("US", 31), PIXELS: ("OW", np.arange(96))},
        COLOUR | {PLANAR: ("US", 0)},
        BYTES | {BITS: ("US", 1), USED: ("US", 1), HIGH: ("US", 0), PIXELS: ("OB", np.arange(6) * 37)},
        BYTES | {BITS: ("US", 12), USED: ("US", 12), HIGH: ("US", 11), PIXELS: ("OW", np.arange(36) * 999)},
        COLOUR | {PLANAR: ("US", 1)},
        COLOUR | {ROWS: ("US", 3), COLUMNS: ("US", 3), PIXELS: ("OW", np.arange(1, 15) * 999)},
        COLOUR | {PLANAR: ("US", 0), KIND: ("CS", "YBR_FULL")},
        COLOUR | {PLANAR: ("US", 0), KIND: ("CS", "YBR_FULL_422"), PIXELS: ("OB", np.arange(96) + 80)},
    ],
)
def test_pixels_are_those_that_itk_finds_in_the_whole_file(tmp_path, syntax, changes):
    path = save_picture(tmp_path, changes, syntax)
    scan, _ = with_findings(read_volume, path)
    assert_array_equal(scan.array.T.squeeze(), sitk.GetArrayFromImage(sitk.ReadImage(path)).squeeze())


@pytest.mark.parametrize("compressor", [None, "RLE", "JPEG", "JPEG2000"])
@pytest.mark.parametrize("field", ["Rows", "Columns", "NumberOfFrames"])
def test_a_header_that_does_not_fit_its_frames_is_refused(tmp_path, compressor, field):
    array = phantom((48, 40, 3))
    path = save_enhanced(tmp_path / "a.dcm", [0, 1, 2], array=array)
    if compressor:
        compress_dicom(path, compressor)
    assert_same_in_world(read_volume(path), array * 2 - 5)
    for step in (-1, 1):
        dataset = pydicom.dcmread(path)
        dataset[field].value += step
        dataset.save_as(tmp_path / "b.dcm")
        refusal(read_volume, tmp_path / "b.dcm")
        if field == "NumberOfFrames":
            longer = pydicom.dcmread(save_enhanced(tmp_path / "b.dcm", list(range(3 + step))))
            dataset.PerFrameFunctionalGroupsSequence = longer.PerFrameFunctionalGroupsSequence
            dataset.save_as(tmp_path / "b.dcm")
            assert ("more than" if step < 0 else "fewer than") in refusal(read_volume, tmp_path / "b.dcm")


def test_frames_that_a_header_does_not_mention_are_refused_and_padding_is_not(tmp_path):
    assert "more than" in refusal(read_volume, save_picture(tmp_path, {PIXELS: ("OW", ARRAY.T)}))
    scan, _ = with_findings(read_volume, save_picture(tmp_path, {PIXELS: ("OW", [*ARRAY[..., 0].T.flat, 0, 0])}))
    assert_array_equal(scan.array[0], ARRAY[..., :1])


def test_a_temporary_file_that_cannot_be_written_is_not_called_damage(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    assert "TMPDIR" in refusal(read_volume, save_picture(tmp_path, COLOUR))


@pytest.mark.parametrize("syntax", [EXPLICIT, BIG_ENDIAN])
@pytest.mark.parametrize(("bits", "used", "signed"), [(16, 12, 1), (16, 12, 0), (32, 32, 1), (32, 32, 0)])
def test_monochrome1_is_inverted_at_any_depth(tmp_path, syntax, bits, used, signed):
    changes = {BITS: ("US", bits), USED: ("US", used), HIGH: ("US", used - 1), SIGNED: ("US", signed)}
    changes |= {PIXELS: ("OW", np.arange(3 * bits) * 37)}
    plain, _ = with_findings(read_volume, save_picture(tmp_path, changes, syntax))
    inverted, _ = with_findings(read_volume, save_picture(tmp_path, changes | {KIND: ("CS", "MONOCHROME1")}, syntax))
    assert_array_equal(inverted.array, (-1 if signed else 2**used - 1) - plain.array.astype(int))
