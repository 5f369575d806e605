"""Structures written as SEG, RTSTRUCT and .seg.nrrd. Other programs read them in test_other_programs.py."""

from dataclasses import replace

import nrrd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal

from segattn import InputError, Volume, read_volume
from segattn.errors import without_warnings
from segattn.io import read_mask, read_structures, write_structures
from segattn.volumes.sizes import with_spacing
from segattn.volumes.structures import Code
from tests.io.builders import LPS, itk_corners, oblique, refusal, save_nifti, with_findings
from tests.io.exports import (
    DIRECTIONS,
    IDENTIFIERS,
    ORIGIN_MM,
    SERIES_UID,
    SHAPE,
    awkward_mask,
    export_series,
    steps_mm,
    structures_on,
)
from tests.io.test_dicom import AFFINE, ARRAY, save_enhanced

DICOM = [".seg.dcm", ".rtstruct.dcm"]
ALL = [*DICOM, ".seg.nrrd"]
MASK = awkward_mask()
NOTHING = np.zeros(SHAPE, bool)
LIVER = Code("SCT", "10200004", "Liver")


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    return export_series(tmp_path_factory.mktemp("scan") / "series")


def read_back(path, scan):
    with without_warnings():
        return {one.name: one.mask().reordered_like(scan)[0] for one in read_structures(path, scan)}


def assert_round_trip(path, scan, **masks):
    write_structures(path, structures_on(scan, **masks), scan)
    again = read_back(path, scan)
    assert list(again) == list(masks)
    assert_array_equal(list(again.values()), list(masks.values()))


def drawn_slices(dataset):
    """The reference of each frame or contour, with one of its points."""
    if dataset.Modality == "SEG":
        return [
            (
                frame.DerivationImageSequence[0].SourceImageSequence[0],
                frame.PlanePositionSequence[0].ImagePositionPatient,
            )
            for frame in dataset.PerFrameFunctionalGroupsSequence
        ]
    contours = dataset.ROIContourSequence[0].ContourSequence
    return [(contour.ContourImageSequence[0], contour.ContourData[:3]) for contour in contours]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("plane", DIRECTIONS)
@pytest.mark.parametrize("suffix", ALL)
def test_a_mask_returns_unchanged_and_refers_to_the_slices_that_it_lies_on(tmp_path, suffix, plane, order):
    scan = export_series(tmp_path / "series", plane, order, voxels=MASK)
    assert_round_trip(tmp_path / f"a{suffix}", scan, organ=scan.array[0] == 1, again=scan.array[0] == 1)
    if suffix in DICOM:
        named = set()
        for reference, point in drawn_slices(pydicom.dcmread(tmp_path / f"a{suffix}")):
            k = np.linalg.solve(steps_mm(plane, order).T, np.array(point, float) - ORIGIN_MM)[2]
            assert (reference.ReferencedSOPInstanceUID, k) == (
                f"{SERIES_UID}.{100 + round(k)}",
                pytest.approx(round(k), abs=1e-4),
            )
            named.add(round(k))
        assert named == {0, 1, 2, 4, 5}


def test_the_corners_of_one_voxel_are_those_worked_by_hand(tmp_path):
    scan = export_series(tmp_path / "series", "sagittal")
    voxel = NOTHING.copy()
    voxel[2, 4, 1] = True
    write_structures(tmp_path / "a.rtstruct.dcm", structures_on(scan, voxel=voxel), scan)
    [contour] = pydicom.dcmread(tmp_path / "a.rtstruct.dcm").ROIContourSequence[0].ContourSequence
    corners = sorted(np.reshape(contour.ContourData, (-1, 3)).tolist())
    assert_allclose(corners, [[-34.5, y, z] for y in (13.45, 14.25) for z in (64.375, 65.625)])


@pytest.mark.parametrize("suffix", ALL)
def test_overlapping_and_empty_structures_return_whole(tmp_path, scan, suffix):
    everything, shifted = ~NOTHING, np.roll(MASK, 1, axis=0)
    assert_round_trip(tmp_path / f"a{suffix}", scan, none=NOTHING, organ=MASK, body=everything, tumour=shifted)
    assert_round_trip(tmp_path / f"b{suffix}", scan, organ=MASK, none=NOTHING, rest=~MASK)
    assert_round_trip(tmp_path / f"c{suffix}", scan, left=NOTHING, right=NOTHING)
    assert write_structures(tmp_path / f"d{suffix}", [], scan) == {1: "empty"}
    assert not read_mask(tmp_path / f"d{suffix}", scan).array.any()


@pytest.mark.parametrize("suffix", ALL)
def test_more_structures_than_a_byte_counts(tmp_path, scan, suffix):
    numbers = np.arange(MASK.size).reshape(SHAPE)
    assert_round_trip(tmp_path / f"a{suffix}", scan, **{f"voxel {n}": numbers == n for n in range(260)})


@pytest.mark.parametrize("suffix", ALL)
def test_a_scan_of_one_slice(tmp_path, suffix):
    scan = export_series(tmp_path / "series", "oblique", voxels=MASK[:, :, 2:3])
    assert_round_trip(tmp_path / f"a{suffix}", scan, organ=MASK[:, :, 2:3])


@pytest.mark.parametrize("suffix", ALL)
def test_names_and_colours_are_kept_and_default_colours_differ(tmp_path, scan, suffix):
    first, *others = structures_on(scan, **dict.fromkeys(["Leber groß", "肝臓", "a:=b #c"], MASK))
    write_structures(tmp_path / f"a{suffix}", [replace(first, colour=(255, 136, 0), code=LIVER), *others], scan)
    again = read_structures(tmp_path / f"a{suffix}", scan)
    assert [one.name for one in again] == ["Leber groß", "肝臓", "a:=b #c"]
    assert again[0].colour == (255, 136, 0)
    assert len({one.colour for one in again} - {None}) == 3
    assert suffix not in DICOM or again[0].code == LIVER


def test_a_code_gets_its_category_and_may_be_long(tmp_path, scan):
    codes = [LIVER, Code("SCT", "108369006", "Neoplasm"), Code("99LOCAL", "x" * 20, "Ours"), None]
    structures = [
        replace(one, code=code)
        for one, code in zip(structures_on(scan, a=MASK, b=MASK, c=MASK, d=MASK), codes, strict=True)
    ]
    write_structures(tmp_path / "a.seg.dcm", structures, scan)
    segments = pydicom.dcmread(tmp_path / "a.seg.dcm").SegmentSequence
    categories = [segment.SegmentedPropertyCategoryCodeSequence[0].CodeMeaning for segment in segments]
    assert categories == ["Anatomical Structure", "Morphologically Abnormal Structure", "Tissue", "Tissue"]
    assert segments[2].SegmentedPropertyTypeCodeSequence[0].LongCodeValue == "x" * 20


@pytest.mark.parametrize("suffix", DICOM)
def test_a_name_that_dicom_cannot_hold_is_changed_in_the_open(tmp_path, scan, suffix):
    names = ["a" * 64 + " left", "a" * 64 + " right", "ü" * 40, "left\\right\n", " ", "GTV", "gtv"]
    path = tmp_path / f"a{suffix}"
    _, found = with_findings(write_structures, path, structures_on(scan, **dict.fromkeys(names, MASK)), scan)
    written = ["a" * 64, "a" * 60 + " (2)", "ü" * 32, "left/right", "unnamed", "GTV", "gtv (2)"]
    assert list(read_back(path, scan)) == written
    assert found.count("is written as") == 6
    assert names[1].encode() in path.read_bytes()


@pytest.mark.parametrize("suffix", DICOM)
def test_the_file_is_a_new_unapproved_series_of_the_same_patient_and_study(tmp_path, scan, suffix):
    paths = [tmp_path / f"{name}{suffix}" for name in "ab"]
    for path in paths:
        write_structures(path, structures_on(scan, organ=MASK), scan)
    first, second = map(pydicom.dcmread, paths)
    assert {keyword: first.get(keyword) for keyword in IDENTIFIERS} == IDENTIFIERS
    uids = [uid for one in (first, second) for uid in (one.SeriesInstanceUID, one.SOPInstanceUID)]
    assert len({SERIES_UID, *uids}) == 5
    assert first.file_meta.MediaStorageSOPInstanceUID == first.SOPInstanceUID
    assert "automatic, unapproved" in first.SeriesDescription
    if suffix == ".seg.dcm":
        assert first.SegmentSequence[0].SegmentAlgorithmType == "AUTOMATIC"
        [series] = first.ReferencedSeriesSequence
        slices = series.ReferencedInstanceSequence
    else:
        assert (first.ApprovalStatus, first.StructureSetROISequence[0].ROIGenerationAlgorithm) == (
            "UNAPPROVED",
            "AUTOMATIC",
        )
        [series] = first.ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence[0].RTReferencedSeriesSequence
        slices = series.ContourImageSequence
    assert series.SeriesInstanceUID == SERIES_UID
    assert [one.ReferencedSOPInstanceUID for one in slices] == [f"{SERIES_UID}.{100 + k}" for k in range(6)]
    given = {element.value for element in first.iterall() if element.VR == "UI"}
    assert not [uid for uid in given if uid == "2.25.1" or uid.startswith("2.25.1.")]


@pytest.mark.parametrize("suffix", DICOM)
@pytest.mark.parametrize(
    ("character_set", "name", "label", "written_as"),
    [
        ("ISO_IR 100", "Müller^Zoë", "Leber", "ISO_IR 100"),
        ("ISO_IR 100", "Müller^Zoë", "肝臓", "ISO_IR 192"),
        ("ISO_IR 192", "Müller^Zoë", "Leber", "ISO_IR 100"),
        ("ISO_IR 144", "Иванов^Иван", "Leber", "ISO_IR 192"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎", "groß", "ISO_IR 192"),
    ],
)
def test_a_patients_name_survives_in_any_script(tmp_path, suffix, character_set, name, label, written_as):
    scan = export_series(tmp_path / "series", SpecificCharacterSet=character_set, PatientName=name)
    assert_round_trip(tmp_path / f"a{suffix}", scan, **{label: MASK})
    dataset = pydicom.dcmread(tmp_path / f"a{suffix}")
    assert (dataset.PatientName, dataset.SpecificCharacterSet) == (name, written_as)


@pytest.mark.parametrize("suffix", DICOM)
@pytest.mark.filterwarnings("ignore:Invalid value for VR")
def test_an_anonymised_series_serves(tmp_path, suffix):
    bare = dict.fromkeys([*IDENTIFIERS, "SliceThickness", "Modality", "SeriesInstanceUID"])
    scan = export_series(tmp_path / "bare", **bare)
    _, found = with_findings(lambda: assert_round_trip(tmp_path / f"a{suffix}", scan, organ=MASK))
    assert "has no StudyInstanceUID, SeriesInstanceUID, FrameOfReferenceUID" in found
    assert pydicom.dcmread(tmp_path / f"a{suffix}").PatientID == ""

    odd = {"PatientBirthDate": "ANON", "PatientSex": "0000", "SOPInstanceUID": "1.2.3", "SeriesInstanceUID": "series"}
    assert_round_trip(tmp_path / f"b{suffix}", export_series(tmp_path / "odd", **odd), organ=MASK)
    assert pydicom.dcmread(tmp_path / f"b{suffix}").PatientBirthDate == "ANON"


@pytest.mark.parametrize("suffix", DICOM)
def test_each_slice_of_an_enhanced_file_is_referred_to_by_its_frame(tmp_path, suffix):
    order = [0, 2, 4, 6, 1, 3, 5]
    scan = read_volume(save_enhanced(tmp_path / "scan.dcm", order))
    with without_warnings():
        assert_round_trip(tmp_path / f"a{suffix}", scan, organ=ARRAY % 5 == 0)
    drawn = drawn_slices(pydicom.dcmread(tmp_path / f"a{suffix}"))
    frames = {(one.ReferencedFrameNumber, round(np.linalg.solve(LPS @ AFFINE, [*point, 1])[2])) for one, point in drawn}
    assert frames == set(enumerate(order, start=1))


def test_a_contour_may_be_longer_than_explicit_vr_allows(tmp_path):
    comb = np.zeros((3000, 4, 2), bool)
    comb[:, 0] = comb[::2] = True
    scan = export_series(tmp_path / "series", "oblique", voxels=comb)
    assert_round_trip(tmp_path / "a.rtstruct.dcm", scan, comb=comb)
    contour = pydicom.dcmread(tmp_path / "a.rtstruct.dcm").ROIContourSequence[0].ContourSequence[0]
    assert contour.get_item("ContourData").length > 1 << 16
    assert len(contour.ContourData) == 3 * contour.NumberOfContourPoints


@pytest.mark.parametrize("suffix", ALL)
def test_a_turned_or_resized_scan_puts_its_mask_in_the_same_place(tmp_path, suffix):
    scan = export_series(tmp_path / "series", "sagittal", voxels=MASK)
    for changed in (scan.canonical(), with_spacing(scan, [2, 2, 2], given=True)):
        write_structures(tmp_path / f"a{suffix}", structures_on(changed, organ=changed.array == 1), changed)
        assert_array_equal(read_back(tmp_path / f"a{suffix}", scan)["organ"], MASK)


@pytest.mark.parametrize("suffix", ALL)
def test_a_mask_on_another_grid_is_refused(tmp_path, scan, suffix):
    structures = structures_on(Volume(MASK, np.eye(4)), organ=MASK)
    assert "grid" in refusal(write_structures, tmp_path / f"a{suffix}", structures, scan)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", DICOM)
def test_a_scan_that_cannot_be_referred_to_is_refused(tmp_path, suffix):
    def refused(scan):
        with pytest.raises(InputError) as caught:
            write_structures(tmp_path / f"a{suffix}", structures_on(scan, organ=scan.array > 0), scan)
        return str(caught.value)

    assert "DICOM series" in refused(read_volume(save_nifti(tmp_path / "a.nii", sform=oblique())))
    assert "DICOM series" in refused(Volume(MASK, np.eye(4)))
    radiograph = export_series(tmp_path / "radiograph", voxels=MASK[:, :, :1], ImagePositionPatient=None)
    assert "where its pixels lie" in refused(radiograph)
    shortened = export_series(tmp_path / "series")
    (tmp_path / "series/0.dcm").unlink()
    assert "have not changed" in refused(shortened)


def test_a_slicer_segmentation_has_layers_only_where_they_are_needed(tmp_path):
    scan, path = Volume(MASK, oblique()), tmp_path / "a.seg.nrrd"
    small, large = structures_on(scan, small=MASK, large=~NOTHING)
    assert write_structures(path, [replace(small, value=7, code=LIVER), replace(large, value=3)], scan) == {
        7: "small",
        3: "large",
    }
    layers, header = nrrd.read(str(path))
    assert_array_equal(layers, [np.full(SHAPE, 3), 7 * MASK])
    assert header["kinds"] == ["list", "domain", "domain", "domain"]
    assert [header[f"Segment0_{key}"] for key in ("Name", "Layer", "LabelValue")] == ["small", "1", "7"]
    assert "~SCT^10200004^Liver~" in header["Segment0_Tags"]
    assert_allclose(itk_corners(sitk.ReadImage(path)), scan.grid.corners_mm(), atol=1e-6)

    write_structures(path, structures_on(scan, organ=MASK, rest=~MASK), scan)
    assert_array_equal(nrrd.read(str(path))[0], 2 - MASK)
