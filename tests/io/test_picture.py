import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw

from segattn.io import read_mask, read_volume, write_volume
from segattn.volumes.geometry import Volume
from tests.io.builders import LPS, oblique, phantom, refusal, with_findings

GREY = phantom((6, 9), np.uint8)
COLOUR = phantom((6, 9, 3), np.uint8)


def save(path, pixels, **options):
    Image.fromarray(pixels).save(path, **options)
    return path


def as_voxels(pixels):
    return np.atleast_3d(pixels).T[..., None]


def disc(size=96):
    image = Image.new("L", (size, size))
    ImageDraw.Draw(image).ellipse((size // 8, size // 4, size * 3 // 4, size * 3 // 4), fill=255)
    return image


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp"])
@pytest.mark.parametrize("pixels", [GREY, COLOUR])
def test_the_first_axis_runs_along_a_row(tmp_path, suffix, pixels):
    volume = read_volume(save(tmp_path / f"a{suffix}", pixels))
    assert_array_equal(volume.array, as_voxels(pixels), strict=True)
    assert_array_equal(volume.affine, LPS)
    assert not volume.source.oriented


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("pixels", [GREY, COLOUR])
def test_16_bits_keep_their_depth(tmp_path, suffix, pixels):
    deep = pixels.astype(np.uint16) * 301
    sitk.WriteImage(sitk.GetImageFromArray(deep, isVector=deep.ndim == 3), tmp_path / f"a{suffix}")
    assert_array_equal(read_volume(tmp_path / f"a{suffix}").array, as_voxels(deep), strict=True)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA", "P"])
def test_grey_is_one_channel_however_it_is_stored(tmp_path, mode):
    Image.fromarray(GREY % 4).convert(mode).save(tmp_path / "a.png")
    for read in (read_volume, read_mask):
        assert_array_equal(read(tmp_path / "a.png").array, as_voxels(GREY % 4))


def test_alpha_is_dropped_and_real_transparency_is_reported(tmp_path):
    opaque = np.dstack([COLOUR, np.full_like(GREY, 255)])
    assert_array_equal(read_volume(save(tmp_path / "a.png", opaque)).array, as_voxels(COLOUR))
    path = save(tmp_path / "b.png", np.dstack([COLOUR * 0, GREY]))
    assert "transparent" in with_findings(read_volume, path)[1]
    assert "transparent" in refusal(read_mask, path)


def test_a_palette_is_colours_in_a_scan_and_indices_in_a_mask(tmp_path):
    palette = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0]], np.uint8)
    image = Image.fromarray(GREY % 3)
    image.putpalette(palette.tobytes())
    image.save(tmp_path / "a.png")
    assert_array_equal(read_mask(tmp_path / "a.png").array, as_voxels(GREY % 3))
    assert_array_equal(read_volume(tmp_path / "a.png").array, as_voxels(palette[GREY % 3]))


def test_one_bit_is_zero_and_one(tmp_path):
    assert_array_equal(read_mask(save(tmp_path / "a.png", GREY % 2 > 0)).array, as_voxels(GREY % 2), strict=True)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg"])
def test_exif_rotation_is_applied_once_and_reported(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    volume, found = with_findings(read_volume, save(tmp_path / f"a{suffix}", GREY, exif=exif, quality=100))
    assert "EXIF" in found
    assert np.abs(volume.array.astype(int) - as_voxels(np.rot90(GREY, -1))).max() <= 1


def test_several_pages_are_refused(tmp_path):
    path = save(tmp_path / "a.tif", GREY, save_all=True, append_images=[Image.fromarray(GREY)])
    assert "several pages" in refusal(read_volume, path)


def test_only_a_black_and_white_jpeg_is_a_mask(tmp_path):
    pixels = np.asarray(disc())
    mask, found = with_findings(read_mask, save(tmp_path / "a.jpg", pixels))
    assert_array_equal(mask.array, as_voxels(pixels))
    assert "thresholded" in found
    for other in (pixels // 255, pixels // 2, phantom((16, 16), np.uint8)):
        assert "not black and white" in refusal(read_mask, save(tmp_path / "a.jpg", other))


def test_anti_aliased_masks_and_photographs_are_no_masks(tmp_path):
    disc(768).reduce(8).save(tmp_path / "a.png")
    assert "anti-aliased mask" in refusal(read_mask, tmp_path / "a.png")
    photograph = np.random.default_rng(0).normal(100, 9, (64, 64)).astype(np.uint8)
    assert "resembles an image" in refusal(read_mask, save(tmp_path / "b.png", photograph))
    assert "colour" in refusal(read_mask, save(tmp_path / "c.png", COLOUR))


@pytest.mark.parametrize(
    ("suffix", "top"), [(".png", 255), (".png", 1000), (".tif", 1000), (".tif", 70000), (".tif", -1)]
)
def test_a_mask_lies_on_its_picture(tmp_path, suffix, top):
    scan = read_volume(save(tmp_path / "scan.png", COLOUR))
    write_volume(tmp_path / f"a{suffix}", scan.with_array((scan.array[0] > 40) * top))
    with Image.open(tmp_path / f"a{suffix}") as image:
        assert_array_equal(image, (COLOUR[..., 0] > 40) * top)
    assert read_mask(tmp_path / f"a{suffix}").grid.matches(scan.grid)


@pytest.mark.parametrize("suffix", [".png", ".nii.gz", ".nrrd", ".mha"])
def test_a_colour_picture_in_any_format(tmp_path, suffix):
    scan = read_volume(save(tmp_path / "scan.png", COLOUR))
    write_volume(tmp_path / f"a{suffix}", scan)
    assert_array_equal(read_volume(tmp_path / f"a{suffix}").array, scan.array)
    assert read_volume(tmp_path / f"a{suffix}").grid.matches(scan.grid)


@pytest.mark.parametrize("array", [phantom(), phantom((2, 4, 4, 1)), phantom((4, 4, 1)) - 1, phantom((4, 4, 1)) / 2])
def test_what_a_png_cannot_hold_is_refused(tmp_path, array):
    assert "cannot hold" in refusal(write_volume, tmp_path / "a.png", Volume(array, LPS))
    assert not list(tmp_path.iterdir())


def test_losing_geometry_to_a_picture_is_reported(tmp_path):
    assert "pixel by pixel" in with_findings(write_volume, tmp_path / "a.png", Volume(phantom((4, 4, 1)), oblique()))[1]


@pytest.mark.parametrize("values", [(0, 2), (0, 1, 2), (0, 255)])
def test_a_grey_gif_mask_keeps_its_levels(tmp_path, values):
    pixels = np.repeat(np.array([values], np.uint8), 4, axis=0)
    Image.fromarray(pixels).save(tmp_path / "a.gif")
    assert_array_equal(read_mask(tmp_path / "a.gif").array[0, ..., 0].T, pixels)
