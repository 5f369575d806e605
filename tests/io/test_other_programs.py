"""What programs that we did not write make of our SEG and RTSTRUCT files."""

import json
import os
import shutil
import subprocess
import sysconfig
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_array_equal

import segattn
from segattn.errors import without_warnings
from segattn.io import write_structures
from segattn.volumes.structures import Code
from tests.io.exports import DIRECTIONS, SHAPE, awkward_mask, export_series, structures_on

pytestmark = pytest.mark.slow
MASK = awkward_mask()
UNSHEARED = ["axial", "coronal", "sagittal", "oblique"]
REAL = {
    "CT": ("ibsi_STS_002/dicom/CT/image", "ibsi_STS_002/nifti/CT_mask.nii.gz"),
    "PET": ("ibsi_STS_002/dicom/PET/image", "ibsi_STS_002/nifti/PET_mask.nii.gz"),
    "liver": ("dcmqi/ct-3slice", "dcmqi/liver_seg.nrrd"),
    "small": ("dcmqi/24x38x3/image", "dcmqi/24x38x3/nrrd/label.nrrd"),
    "enhanced": ("dcmqi/24x38x3/multiframe/mf.dcm", "dcmqi/24x38x3/nrrd/label.nrrd"),
}


def run(program, *arguments, check=True):
    found = shutil.which(program, path=os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]))
    if not found:
        (pytest.fail if os.environ.get("SEGATTN_TEST_PROGRAMS") == "required" else pytest.skip)(f"{program} is missing")
    result = subprocess.run([found, *map(str, arguments)], capture_output=True, errors="replace", timeout=120)
    assert not (check and result.returncode), result.stdout + result.stderr
    return result.stdout + result.stderr


def errors_in(file):
    lines = run("dciodvfy", file, check=False).splitlines()
    assert any(line.endswith(("Segmentation", "StructureSet", "Image")) for line in lines), lines
    return {line for line in lines if "Error" in line}


def on_grid_of(image, reference):
    """The voxels (i, j, k) that ITK finds at those of a reference image."""
    return sitk.GetArrayFromImage(sitk.Resample(image, reference, interpolator=sitk.sitkNearestNeighbor)).T


def read_by_itk(folder):
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))


def by_plastimatch(rtstruct, series, reference):
    """The mask of each structure, by name, as plastimatch fills it by default."""
    out = rtstruct.with_name("plastimatch")
    run(
        "plastimatch",
        "convert",
        "--input",
        rtstruct,
        "--referenced-ct",
        series,
        "--output-prefix",
        out,
        "--prefix-format",
        "nrrd",
    )
    return {file.stem: on_grid_of(sitk.ReadImage(file), reference) != 0 for file in out.glob("*.nrrd")}


def by_dcmqi(seg, reference):
    """The mask and the description of each segment, by name."""
    out = seg.with_name("dcmqi")
    out.mkdir()
    run("segimage2itkimage", "--inputDICOM", seg, "--outputDirectory", out)
    masks, descriptions = {}, {}
    for number, segments in enumerate(json.loads((out / "meta.json").read_text())["segmentAttributes"], start=1):
        values = on_grid_of(sitk.ReadImage(out / f"{number}.nrrd"), reference)
        masks |= {segment["SegmentLabel"]: values == segment["labelID"] for segment in segments}
        descriptions |= {segment["SegmentLabel"]: segment for segment in segments}
    return masks, descriptions


@pytest.mark.parametrize("plane", DIRECTIONS)
@pytest.mark.parametrize("suffix", [".seg.dcm", ".rtstruct.dcm"])
def test_dciodvfy_finds_no_error(tmp_path, suffix, plane):
    scan = export_series(tmp_path / "series", plane, SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Zoë")
    nothing = np.zeros(SHAPE, bool)
    first, second, *others = structures_on(scan, **{"liver": MASK, "肝" * 30: ~nothing, "a\\b": nothing})
    coded = [replace(first, code=Code("SCT", "10200004", "Liver")), replace(second, code=Code("99X", "1" * 20, "Ours"))]
    for structures in ([*coded, *others], others):
        with without_warnings():
            write_structures(tmp_path / f"a{suffix}", structures, scan)
        assert not errors_in(tmp_path / f"a{suffix}")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("plane", UNSHEARED)
def test_plastimatch_fills_our_contours_to_the_same_voxels(tmp_path, plane, order):
    scan = export_series(tmp_path / "series", plane, order, voxels=MASK)
    write_structures(
        tmp_path / "a.rtstruct.dcm", structures_on(scan, organ=scan.array == 1, rest=scan.array == 0), scan
    )
    reference = read_by_itk(scan.path)
    masks = by_plastimatch(tmp_path / "a.rtstruct.dcm", scan.path, reference)
    assert_array_equal(masks["organ"], on_grid_of(reference, reference) == 1)
    assert_array_equal(masks["rest"], ~masks["organ"])


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("plane", UNSHEARED)
def test_dcmqi_reads_our_segments_with_their_colours_and_codes(tmp_path, plane, order):
    scan = export_series(tmp_path / "series", plane, order, voxels=MASK)
    organ, body = structures_on(scan, organ=scan.array == 1, body=scan.array >= 0)
    organ = replace(organ, colour=(255, 136, 0), code=Code("SCT", "10200004", "Liver"))
    write_structures(tmp_path / "a.seg.dcm", [organ, body], scan)
    reference = read_by_itk(scan.path)
    masks, descriptions = by_dcmqi(tmp_path / "a.seg.dcm", reference)
    assert_array_equal(masks["organ"], on_grid_of(reference, reference) == 1)
    assert masks["body"].all()
    assert descriptions["organ"]["recommendedDisplayRGBValue"] == pytest.approx([255, 136, 0], abs=2)
    assert descriptions["organ"]["SegmentedPropertyTypeCodeSequence"]["CodeValue"] == "10200004"


@pytest.mark.parametrize("name", REAL)
@pytest.mark.filterwarnings("ignore::segattn.InputWarning")
def test_the_programs_agree_on_real_series(real_data, tmp_path, name):
    series, mask = (real_data / "formats" / part for part in REAL[name])
    reference = sitk.ReadImage(mask)
    expected = on_grid_of(reference, reference) != 0
    seg, rtstruct = tmp_path / "a.seg.dcm", tmp_path / "a.rtstruct.dcm"
    inherited = errors_in(min(series.iterdir()) if series.is_dir() else series)
    for file in (seg, rtstruct):
        [label] = segattn.convert(mask, file, scan=series).values()
        assert errors_in(file) <= inherited
    assert_array_equal(by_dcmqi(seg, reference)[0][label], expected)
    if series.is_dir():
        assert_array_equal(by_plastimatch(rtstruct, series, reference)[label], expected)
