"""What holds for every format: objects in memory, names, damage, limits and round trips."""

import gzip
import sys
from concurrent.futures import ThreadPoolExecutor

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal

from segattn.errors import InputError
from segattn.io import read_mask, read_volume, write_volume
from segattn.volumes.geometry import Volume
from tests.io.builders import (
    ORIENTATIONS,
    itk_corners,
    itk_image,
    oblique,
    phantom,
    python,
    refusal,
    save_dicom,
    save_nifti,
    slice_elements,
    stored_as,
)

AFFINE = oblique()
SUFFIXES = [".nii", ".nii.gz", ".mgz", ".nrrd", ".mha", ".png", ".tif", ".dcm"]


def save_noise(path):
    """Voxels that hardly compress, so that the middle of the file is data."""
    array = np.random.default_rng(0).integers(0, 200, (40, 30, 20), np.uint8)
    if path.suffix in (".nrrd", ".mha"):
        sitk.WriteImage(itk_image(array, AFFINE), path, useCompression=True)
    elif path.suffix in (".png", ".tif"):
        sitk.WriteImage(sitk.GetImageFromArray(array.reshape(40, -1)), path)
    elif path.suffix == ".dcm":
        save_dicom(path, slice_elements(array, AFFINE, 0))
    else:
        nib.save(nib.Nifti1Image(array, AFFINE), path)
    return path


def test_objects_in_memory():
    volume = Volume(phantom(), AFFINE)
    assert read_volume(volume) is volume
    for image in (nib.Nifti1Image(phantom(), AFFINE), nib.MGHImage(phantom(), AFFINE), itk_image(phantom(), AFFINE)):
        assert_array_equal(read_volume(image).array, volume.array, strict=True)
        assert_allclose(read_volume(image).affine, AFFINE, atol=1e-5)
    assert_array_equal(read_volume(itk_image(phantom((2, 7, 6, 5)), AFFINE)).array, phantom((2, 7, 6, 5)))
    with pytest.raises(InputError, match=r"ndarray.*Volume\(array, affine\)"):
        read_volume(phantom())


def test_a_nibabel_image_keeps_its_units_scaling_and_edits(tmp_path):
    path = save_nifti(tmp_path / "a.nii", sform=np.diag([500, 500, 500, 1]), xyzt_units=3, scl_slope=2, scl_inter=1)
    image = nib.load(path)
    assert_array_equal(read_volume(image).array, read_volume(path).array, strict=True)
    assert_allclose(read_volume(image).grid.spacing_mm, 0.5)
    image.affine[0, 0] = -500
    assert read_volume(image).affine[0, 0] == -0.5


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_any_letter_case_and_any_letters(tmp_path, suffix):
    path = save_noise(tmp_path / f"a{suffix}")
    expected = read_volume(path).array
    for spelling in (suffix.upper(), suffix.title()):
        path = path.rename(tmp_path / f"Müller 1.5 T 脳{spelling}")
        assert_array_equal(read_volume(str(path)).array, expected)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("damage", ["half", "header only", "empty", "text"])
def test_a_damaged_file_is_refused(tmp_path, suffix, damage):
    path = save_noise(tmp_path / f"a{suffix}")
    data = path.read_bytes()
    broken = {"half": data[: len(data) // 2], "header only": data[:60], "empty": b"", "text": b"not a scan\n" * 99}
    path.write_bytes(broken[damage])
    assert str(path) in refusal(read_volume, path)


@pytest.mark.parametrize("suffix", [".nii.gz", ".mgz", ".nrrd", ".mha", ".png"])
def test_a_flipped_bit_is_refused(tmp_path, suffix):
    path = save_noise(tmp_path / f"a{suffix}")
    data = path.read_bytes()
    for position in np.linspace(1000, len(data) - 100, 12, dtype=int):
        path.write_bytes(data[:position] + bytes([data[position] ^ 4]) + data[position + 1 :])
        refusal(read_volume, path)


def test_missing_and_unknown_files(tmp_path):
    (tmp_path / "a.txt").write_text("text")
    assert "no such file" in refusal(read_volume, tmp_path / "a.nii")
    assert ".nii.gz" in refusal(read_volume, tmp_path / "a.txt")
    assert "no DICOM files" in refusal(read_volume, tmp_path)


def test_the_voxel_limit_can_be_changed(tmp_path, monkeypatch):
    paths = [save_noise(tmp_path / f"a{suffix}") for suffix in SUFFIXES]
    monkeypatch.setenv("SEGATTN_MAX_VOXELS", "1000")
    for path in paths:
        assert "SEGATTN_MAX_VOXELS" in refusal(read_volume, path)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on the address space")
def test_huge_headers_are_refused_under_a_memory_cap(tmp_path):
    # The smaller size is within the voxel limit, but its 14 GB are more than the files can hold.
    for size in (30000, 1200):
        header = nib.Nifti1Header()
        header.set_data_shape((size,) * 3)
        header.set_data_dtype("f8")
        (tmp_path / f"{size}.nii").write_bytes(header.binaryblock + bytes(99))
        (tmp_path / f"{size}.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(99)))
        sizes = f"{size} {size} {size}"
        (tmp_path / f"{size}.nrrd").write_text(
            f"NRRD0004\ntype: double\ndimension: 3\nsizes: {sizes}\nendian: little\nencoding: raw\n\n0000"
        )
        (tmp_path / f"{size}.mha").write_text(
            f"NDims = 3\nDimSize = {sizes}\nElementType = MET_DOUBLE\nElementDataFile = LOCAL\n0000"
        )
    script = """
import os, pathlib, resource, sys
os.environ["OPENBLAS_NUM_THREADS"] = "1"
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
import segattn
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        segattn.read_volume(path)
    except segattn.InputError as error:
        print(error)
"""
    lines = python(script, tmp_path).splitlines()
    assert ["truncated" in line for line in lines[:4]] == [True] * 4
    assert ["past the limit" in line for line in lines[4:]] == [True] * 4


def test_nifti_needs_no_heavy_library(tmp_path):
    script = """
import sys
sys.modules["pydicom"] = None  # nibabel would import it, and Pillow with it. Any other import of it fails.
from segattn import io
io.write_volume(sys.argv[1], io.read_mask(sys.argv[1]))
print(*{"torch", "SimpleITK", "PIL.Image"} & set(sys.modules))
"""
    assert not python(script, save_nifti(tmp_path / "a.nii.gz", phantom() % 2, sform=AFFINE)).strip()


def test_threads_read_what_one_thread_reads(tmp_path):
    paths = [save_noise(tmp_path / f"a{suffix}") for suffix in SUFFIXES] * 8
    with ThreadPoolExecutor(4) as pool:
        for path, volume in zip(paths, list(pool.map(read_volume, paths)), strict=True):
            assert_array_equal(volume.array, read_volume(path).array)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nii", ".nrrd", ".mha"])
def test_random_volumes_and_masks_survive_a_round_trip(tmp_path, suffix):
    rng, path = np.random.default_rng(5), tmp_path / f"a{suffix}"
    for dtype in ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"] * 3:
        shear = rng.choice([0, 0, 0.001, 0.3])
        affine = oblique(shear, rng.uniform(-180, 180, 3), rng.uniform(0.2, 6, 3))
        values = rng.integers(0, min(256 ** np.dtype(dtype).itemsize // 2, 10**6), 5).astype(dtype)
        labels, affine = stored_as(rng.choice(values, rng.integers(1, 9, 3)), affine, ORIENTATIONS[rng.integers(48)])
        scan = Volume(rng.choice(values, (rng.integers(1, 4), *labels.shape)), affine)
        write_volume(path, scan)
        again = read_volume(path)
        assert_array_equal(again.array, scan.array, strict=True)

        write_volume(path, again.with_array(labels))
        mask = read_mask(path)
        assert mask.array.dtype.kind in "iu"
        assert_array_equal(mask.array[0], labels)
        assert_allclose(mask.affine, affine, atol=1e-4)
        assert_array_equal(mask.canonical().resampled_like(scan, nearest=True)[0], labels)
        if not shear or "nii" not in suffix:
            image = sitk.ReadImage(path)
            assert_array_equal(sitk.GetArrayFromImage(image).T, labels)
            assert_allclose(itk_corners(image), scan.grid.corners_mm(), atol=0.01)


def test_an_unknown_output_suffix_is_refused(tmp_path):
    assert ".nrrd" in refusal(write_volume, tmp_path / "a.dcm", Volume(phantom(), AFFINE))
    assert not list(tmp_path.iterdir())


def test_a_file_for_which_memory_runs_out_is_not_called_damaged(tmp_path, monkeypatch):
    path = save_nifti(tmp_path / "a.nii.gz")
    monkeypatch.setattr("segattn.io.formats.nifti.volume_of", lambda *_: np.empty(1 << 60, np.uint8))
    assert "a.nii.gz: There is not enough memory to read this file." in refusal(read_mask, path)
