import json

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from segattn.io import read_mask, read_volume, scan_files
from segattn.volumes.sizes import by_affine
from tests.io.builders import LPS, phantom, with_findings

SIZE = {"PixelSize": [0.5, 0.25], "PixelSizeUnits": "um"}


def picture(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(phantom((6, 9), np.uint8)).save(path)
    return path


def stack(path, **options):
    tifffile.imwrite(path, phantom((5, 6, 7), np.uint8) % 2, **options)
    return path


def sidecar(path, content, encoding="utf-8"):
    path.write_text(content if isinstance(content, str) else json.dumps(content, ensure_ascii=False), encoding)
    return path


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".ome.tif"])
@pytest.mark.parametrize(
    ("unit", "mm", "encoding"),
    [("um", 1e-3, "utf-8"), ("µm", 1e-3, "utf-16"), ("nm", 1e-6, "utf-8-sig"), ("mm", 1, "ascii")],
)
def test_a_bids_sidecar_gives_the_size(tmp_path, suffix, unit, mm, encoding):
    path = picture(tmp_path / f"a.1{suffix}")
    file = sidecar(tmp_path / "a.1.json", SIZE | {"PixelSizeUnits": unit}, encoding)
    volume = read_volume(path)
    assert volume.calibrated
    assert_allclose(volume.affine, LPS @ np.diag([0.5 * mm, 0.25 * mm, 1, 1]))
    assert_array_equal(by_affine(volume).affine, LPS)
    assert scan_files(path) == [path, file]


def test_a_sidecar_outranks_the_file_if_it_covers_every_axis(tmp_path):
    own = {"imagej": True, "resolution": (1, 1), "metadata": {"axes": "ZYX", "unit": "mm", "spacing": 4}}
    path = stack(tmp_path / "a.tif", **own)
    sidecar(tmp_path / "a.json", SIZE | {"PixelSize": [1, 2, 3]})
    assert_allclose(read_volume(path).grid.spacing_mm, [1e-3, 2e-3, 3e-3])
    sidecar(tmp_path / "a.json", SIZE)
    assert_allclose(read_volume(path).grid.spacing_mm, [1, 1, 4])
    volume, found = with_findings(read_volume, stack(path))
    assert not volume.calibrated
    assert "distance between them is missing" in found


def test_bids_sidecars_are_inherited_within_their_dataset(tmp_path):
    root = tmp_path / "study"
    path = picture(root / "sub-1/micr/sub-1_sample-2_SEM.png")
    top = sidecar(root / "SEM.json", SIZE)
    assert not read_volume(path).calibrated
    sidecar(root / "dataset_description.json", {})
    for other in ("TEM.json", "sub-10_SEM.json", "sample-3_SEM.json", "sub-1.json", "../SEM.json"):
        sidecar(root / other, SIZE | {"PixelSize": [9, 9]})
    assert_allclose(read_volume(path).grid.spacing_mm, [5e-4, 2.5e-4, 1])
    nearer = sidecar(root / "sub-1/sub-1_SEM.json", {"PixelSize": [2, 2]})
    assert_allclose(read_volume(path).grid.spacing_mm, [2e-3, 2e-3, 1])
    assert scan_files(path) == [path, top, nearer]


@pytest.mark.parametrize(
    "content", [{"shapes": [{"label": "PixelSize"}]}, ["PixelSize"], {"spacing": 3}, "{broken", ""]
)
def test_another_json_file_is_ignored(tmp_path, content):
    path = picture(tmp_path / "a.png")
    sidecar(tmp_path / "a.json", content)
    assert not read_volume(path).calibrated
    assert scan_files(path) == [path]


BAD_SIZES = ([0, 1], [-1, 1], [1], [1] * 4, ["1", "1"], [True, True], [np.nan, 1], [10**400, 1], None)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        *[(SIZE | {"PixelSize": size}, "PixelSize is") for size in BAD_SIZES],
        ({"PixelSize": [1, 1]}, "PixelSizeUnits is missing"),
        (SIZE | {"PixelSizeUnits": "furlong"}, "furlong"),
        ('{"PixelSize": [1, 1', "not valid JSON"),
        ({"spacing": [1, 1]}, "spacing is [1, 1]"),
        ({"spacing": [0, 1, 1]}, "spacing is [0, 1, 1]"),
    ],
)
def test_a_bad_size_is_unknown_and_a_warning_names_the_sidecar(tmp_path, content, cause):
    path, file = stack(tmp_path / "a.tif"), sidecar(tmp_path / "a.json", content)
    volume, found = with_findings(read_volume, path)
    assert str(file) in found and not volume.calibrated
    assert cause in found
    assert scan_files(path) == [path, file]


@pytest.mark.parametrize(("name", "read"), [("case_0001_0000.tif", read_volume), ("case_0001.tiff", read_mask)])
def test_nnunets_spacing_begins_with_the_slices(tmp_path, name, read):
    path, file = stack(tmp_path / name), sidecar(tmp_path / "case_0001.json", {"spacing": [3, 0.5, 0.25]})
    volume = read(path)
    assert volume.grid.shape == (7, 6, 5)
    assert_allclose(volume.grid.spacing_mm, [0.25, 0.5, 3])
    assert scan_files(path) == [path, file]
