"""A file holds exactly the voxels that its header declares, whatever its name and however much follows."""

import gzip
import re
import struct
import zlib

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal

from segattn.errors import without_warnings
from segattn.io import read_volume, streams, write_volume
from segattn.runtime.limits import MAX_HEADER_BYTES
from tests.io.builders import LPS, phantom, refusal

SHAPE = (12, 10, 8)
ENCODINGS = {
    "raw": lambda array: array.tobytes("F"),
    "gzip": lambda array: gzip.compress(array.tobytes("F")),
    "hex": lambda array: array.tobytes("F").hex("\n", 20).encode(),
    "ascii": lambda array: " ".join(map(str, array.ravel("F"))).encode(),
    "zlib": lambda array: zlib.compress(array.tobytes("F")),
}
MGH_TRAILER = struct.pack(">5f", 2300, 0.15, 3, 900, 256) + struct.pack(">iq", 3, 5000) + b"mri_convert ".ljust(5000)
KINDS = [
    *("a.nii", "a.nii.gz", "a.hdr", "a.hdr.gz", "analyze.hdr", "a.mgh", "a.mgz", "tagged.mgz"),
    *("raw.nrrd", "gzip.nrrd", "hex.nrrd", "ascii.nrrd", "raw.nhdr", "gzip.nhdr"),
    *("raw.mha", "zlib.mha", "ascii.mha", "raw.mhd", "zlib.mhd"),
]


@pytest.fixture(autouse=True)
def without_findings():
    """These headers are bare, and give no orientation."""
    with without_warnings():
        yield


def save(path, array, shape=SHAPE, after=b"", lines=()):
    """A file of a kind that its name gives, which declares `shape`. `after` is added to the file with the voxels."""
    name, suffix = path.name.split(".", 1)
    pack = gzip.compress if suffix.endswith("gz") else bytes
    if suffix.startswith("mg"):
        header = nib.MGHImage(np.zeros(shape, "i2"), np.eye(4)).to_bytes()[:284]
        data = header + array.astype(">i2").tobytes("F") + MGH_TRAILER[: None if name == "tagged" else 20]
        path.write_bytes(pack(data) + after)
    elif suffix.startswith(("nii", "hdr")):
        kind = (
            nib.AnalyzeHeader
            if name == "analyze"
            else nib.Nifti1Header
            if "nii" in suffix
            else nib.nifti1.Nifti1PairHeader
        )
        header = kind(endianness="<")
        header.set_data_shape(shape)
        header.set_data_dtype("i2")
        if "nii" in suffix:
            path.write_bytes(pack(header.binaryblock + bytes(4) + array.tobytes("F")) + after)
        else:
            path.write_bytes(pack(header.binaryblock))
            path.with_name(path.name.replace("hdr", "img")).write_bytes(pack(array.tobytes("F")) + after)
    else:
        sizes, data, attached = " ".join(map(str, shape)), ENCODINGS[name](array) + after, suffix in ("nrrd", "mha")
        if suffix.startswith("n"):
            start = [
                "NRRD0004",
                "type: short",
                "dimension: 3",
                f"sizes: {sizes}",
                "endian: little",
                f"encoding: {name}",
            ]
            end = "" if attached else "data file: data.bin"
        else:
            start = ["NDims = 3", f"DimSize = {sizes}", "ElementType = MET_SHORT", f"BinaryData = {name != 'ascii'}"]
            start.append(f"CompressedData = {name == 'zlib'}")
            end = f"ElementDataFile = {'LOCAL' if attached else 'data.bin'}"
        path.write_bytes("\n".join([*start, *lines, end, ""]).encode() + data * attached)
        if not attached:
            path.with_name("data.bin").write_bytes(data)
    return path


@pytest.mark.parametrize("kind", KINDS)
def test_fewer_or_more_voxels_are_refused(tmp_path, kind):
    for array in (phantom(SHAPE), np.zeros(SHAPE, "i2")):
        for shape in [(11, 10, 8), (12, 10, 7), (4, 4, 4), (12, 11, 8), (12, 10, 9)]:
            message = refusal(read_volume, save(tmp_path / kind, array, shape))
            assert " × ".join(map(str, shape)) in message
            # A long trailer passes for voxels, and its end is then left over.
            assert ("more than" if shape < SHAPE or kind == "tagged.mgz" else "fewer than") in message


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("padding", [b"", b"\r\n", bytes(100)])
def test_padding_passes(tmp_path, kind, padding):
    volume = read_volume(save(tmp_path / kind, phantom(SHAPE), after=padding))
    assert_array_equal(volume.array[0], phantom(SHAPE), strict=True)


@pytest.mark.parametrize("lines", [[], ["CompressedDataSize = 20"], ["CompressedDataSize = 99999999"]])
@pytest.mark.parametrize("kind", ["zlib.mha", "zlib.mhd"])
def test_a_wrong_compressed_size_does_no_harm(tmp_path, kind, lines):
    assert_array_equal(read_volume(save(tmp_path / kind, phantom(SHAPE), lines=lines)).array[0], phantom(SHAPE))


@pytest.mark.parametrize(
    ("kind", "line"),
    [
        *((kind, f"byte skip: {count}") for kind in ("raw.nhdr", "gzip.nhdr") for count in (-1, 240)),
        *(("raw.mhd", f"HeaderSize = {count}") for count in (-1, 240)),
    ],
)
def test_a_foreign_header_before_the_voxels_is_skipped(tmp_path, kind, line):
    path = save(tmp_path / kind, phantom((12, 10, 9)), lines=[line])
    assert_array_equal(read_volume(path).array[0], phantom((12, 10, 9))[..., 1:])


@pytest.mark.parametrize("kind", ["a.nii.gz", "a.hdr.gz", "a.img.gz", "a.mgz", "gzip.nrrd", "zlib.mha"])
def test_endless_zeros_are_refused_without_being_inflated(tmp_path, monkeypatch, kind):
    path = save(tmp_path / kind.replace("img", "hdr"), phantom(SHAPE))
    with (tmp_path / kind).open("ab") as file:
        file.write(gzip.compress(bytes(1 << 20)) * 1024)
    counts, readinto = [], streams._Inflated.readinto
    monkeypatch.setattr(streams._Inflated, "readinto", lambda *args: counts.append(readinto(*args)) or counts[-1])
    assert re.search("more than|larger than the limit", refusal(read_volume, path))
    assert 0 < sum(counts) < (MAX_HEADER_BYTES if kind in ("a.hdr.gz", "a.mgz") else 0) + (1 << 20)


def test_voxels_are_not_sought_behind_endless_zeros(tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape(SHAPE)
    header["vox_offset"] = 1 << 29
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock) + gzip.compress(bytes(1 << 20)) * 1024)
    assert "puts the voxels at byte 536,870,912" in refusal(read_volume, tmp_path / "a.nii.gz")


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.startswith("a") and "ascii" not in kind])
def test_gzip_is_told_by_content(tmp_path, kind):
    path = save(tmp_path / kind, phantom(SHAPE))
    for file in tmp_path.iterdir():
        data = file.read_bytes()
        in_two_members = gzip.compress(data[:99]) + gzip.compress(data[99:])
        file.write_bytes(gzip.decompress(data) if kind.endswith("gz") else in_two_members)
    assert_array_equal(read_volume(path).array[0], phantom(SHAPE))


def test_voxels_that_begin_like_gzip_are_voxels(tmp_path):
    array = phantom(SHAPE)
    array[:2, 0, 0] = np.frombuffer(b"\x1f\x8b\x08\x00", "<i2")
    assert_array_equal(read_volume(save(tmp_path / "a.hdr", array)).array[0], array)


@pytest.mark.parametrize(
    ("kind", "line"),
    [("raw.nrrd", "spacings: 1 1 1"), ("raw.mha", "ElementSpacing = 1 1 1"), ("raw.mha", "ElementSize = 1 1 1")],
)
def test_a_text_header_without_a_spacing_states_no_size_and_nor_does_the_mask(tmp_path, kind, line):
    for lines in ([], [line]):
        scan = read_volume(save(tmp_path / kind, phantom(SHAPE), lines=lines))
        write_volume(mask := tmp_path / f"mask.{kind}", scan)
        assert scan.calibrated == read_volume(mask).calibrated == bool(lines)
        assert_array_equal(read_volume(mask).affine, LPS)
        assert sitk.ReadImage(mask).IsSameImageGeometryAs(sitk.ReadImage(tmp_path / kind))


def test_analyze_with_a_spacing_of_zero_states_no_size(tmp_path):
    path = save(tmp_path / "analyze.hdr", phantom(SHAPE))
    assert read_volume(path).calibrated
    path.write_bytes(path.read_bytes()[:80] + bytes(12) + path.read_bytes()[92:])
    write_volume(tmp_path / "mask.nii", read_volume(path))
    assert not read_volume(path).calibrated and not read_volume(tmp_path / "mask.nii").calibrated


@pytest.mark.parametrize(
    ("kind", "lines"),
    [
        ("raw.nrrd", ["spacings: 2 -3 nan"]),
        ("raw.nrrd", ["spacings: 2 3 4", "axis mins: 5 6 7", "centers: cell node ???"]),
        ("raw.nrrd", ["kinds: domain vector domain", "spacings: 2 nan 4"]),
        ("raw.nrrd", ["space: scanner-xyz", "space directions: (0, 2,0) (3,0,0) (0,0,4)", "space origin: (1,2,3)"]),
        ("raw.mha", ["ElementSize = 2 3 4", "Position = 1 2 3", "Orientation = 0 1 0 0 0 1 1 0 0"]),
        ("raw.mha", ["ElementSize = 2 3 4", "ElementSpacing = 5 6 7", "ElementByteOrderMSB = True"]),
        ("raw.mha", ["Origin = 1 2 3", "Offset = 4 5 6", "Position = 7 8 9"]),
    ],
)
def test_rarer_fields_mean_what_they_mean_to_itk(tmp_path, kind, lines):
    path = save(tmp_path / kind, phantom(SHAPE), lines=lines)
    volume, expected = read_volume(path), read_volume(sitk.ReadImage(path))
    assert_array_equal(volume.array, expected.array, strict=True)
    assert_allclose(volume.affine, expected.affine)
