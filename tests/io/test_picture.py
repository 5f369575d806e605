import io
import struct
import warnings
import zlib

import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw, ImageFile, ImageOps

from segattn.errors import without_warnings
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


@pytest.mark.parametrize("suffix", [".gif", ".png"])
def test_an_animation_is_refused(tmp_path, suffix):
    path = save(tmp_path / f"a{suffix}", GREY, save_all=True, append_images=[Image.fromarray(GREY[::-1])])
    assert "several frames" in refusal(read_volume, path)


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


def png(path, data, width, height, bits=8, interlaced=0):
    """A grey PNG with just this header and these filtered rows."""
    header = struct.pack(">IIBBBBB", width, height, bits, 0, 0, 0, interlaced)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(data), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    return path


def png_rows(pixels, bits=8):
    return b"".join(b"\0" + np.packbits(np.unpackbits(row[:, None], axis=1)[:, -bits:]).tobytes() for row in pixels)


def with_palette(path, indices, palette, **options):
    image = Image.fromarray(indices)
    image.putpalette(np.array(palette, np.uint8).tobytes())
    image.save(path, **options)
    return path


@pytest.mark.parametrize(("bits", "stretch"), [(1, 1), (2, 85), (4, 17)])
def test_a_mask_of_few_bits_gives_its_stored_values(tmp_path, bits, stretch):
    values = GREY % 2**bits
    path = png(tmp_path / "a.png", png_rows(values, bits), 9, 6, bits)
    assert_array_equal(read_mask(path).array, as_voxels(values), strict=True)
    assert_array_equal(read_volume(path).array, as_voxels(values * stretch))


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".gif", ".tif"])
@pytest.mark.parametrize("greys", [(255, 0), (128, 255, 0), (2, 0, 1)])
def test_a_grey_palette_gives_its_levels(tmp_path, suffix, greys):
    indices = GREY % len(greys)
    path = with_palette(tmp_path / f"a{suffix}", indices, [[grey] * 3 for grey in greys])
    assert_array_equal(read_mask(path).array, as_voxels(np.take(greys, indices)))


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".tif"])
@pytest.mark.parametrize("labels", [2, 3])
def test_one_palette_gives_the_same_labels_whichever_of_them_occur(tmp_path, suffix, labels):
    path = with_palette(tmp_path / f"a{suffix}", GREY % labels, [[grey] * 3 for grey in (0, 255, 128)])
    mask, found = with_findings(read_mask, path)
    assert_array_equal(mask.array, as_voxels(GREY % labels))
    assert ("palette of greys" in found) == (labels == 3)


@pytest.mark.parametrize(
    ("palette", "options"),
    [
        ([[0, 0, 0], [128, 128, 128], [128, 0, 0]], {}),
        ([[0, 0, 0], [0, 0, 0]], {}),
        ([[0, 0, 0], [255, 255, 255]], {}),
        ([[255, 255, 255], [0, 0, 0]], {"transparency": 0}),
    ],
    ids=["an unused colour", "equal greys", "rising from black", "a transparent entry"],
)
def test_any_other_palette_gives_its_indices(tmp_path, palette, options):
    path = with_palette(tmp_path / "a.png", GREY % 2, palette, **options)
    assert_array_equal(read_mask(path).array, as_voxels(GREY % 2))


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize(
    ("suffix", "options"), [(".png", {}), (".tif", {"compression": "tiff_lzw"}), (".tif", {"compression": "group4"})]
)
def test_each_orientation_is_shown_as_pillow_shows_it(tmp_path, orientation, suffix, options):
    image = Image.fromarray(GREY % 7 > 3)
    image.getexif()[0x0112] = orientation
    image.save(tmp_path / f"a{suffix}", exif=image.getexif(), **options)
    volume, found = with_findings(read_volume, tmp_path / f"a{suffix}")
    assert "EXIF" in found
    assert_array_equal(volume.array, as_voxels(np.asarray(ImageOps.exif_transpose(image))))


@pytest.mark.parametrize(("suffix", "content"), [(".png", "TIFF"), (".tif", "PNG"), (".jpg", "BMP")])
def test_a_picture_is_read_by_its_content(tmp_path, suffix, content):
    assert_array_equal(read_volume(save(tmp_path / f"a{suffix}", GREY, format=content)).array, as_voxels(GREY))


@pytest.mark.parametrize(
    ("width", "height", "cause"), [(9, 7, "truncated"), (10, 6, "truncated"), (9, 5, "more"), (8, 6, "more")]
)
def test_a_png_must_hold_just_the_rows_that_it_declares(tmp_path, width, height, cause):
    assert cause in refusal(read_volume, png(tmp_path / "a.png", png_rows(GREY), width, height))


def test_a_png_may_have_a_little_padding(tmp_path):
    path = png(tmp_path / "a.png", png_rows(GREY) + bytes(3), 9, 6)
    path.write_bytes(path.read_bytes() + b"trailer")
    assert_array_equal(read_volume(path).array, as_voxels(GREY))


@pytest.mark.parametrize("shape", [(1, 1), (2, 5), (6, 9)])
def test_an_interlaced_png_is_measured_by_its_passes(tmp_path, shape):
    grey = phantom(shape, np.uint8)
    passes = [grey[::8, ::8], grey[::8, 4::8], grey[4::8, ::4], grey[::4, 2::4], grey[2::4, ::2], grey[::2, 1::2]]
    data = b"".join(png_rows(each) for each in [*passes, grey[1::2]] if each.size)
    assert_array_equal(read_volume(png(tmp_path / "a.png", data, *shape[::-1], interlaced=1)).array, as_voxels(grey))
    assert "truncated" in refusal(read_volume, png(tmp_path / "a.png", data[:-1], *shape[::-1], interlaced=1))


NOISE = np.random.default_rng(0).integers(0, 256, (40, 48), np.uint8)


@pytest.mark.parametrize(
    ("suffix", "options", "ending"),
    [
        (".png", {}, b""),
        (".bmp", {}, b""),
        (".gif", {}, b""),
        (".gif", {}, b"\0;"),
        (".jpg", {}, b""),
        (".jpg", {}, b"\xff\xd9"),
        (".jpg", {"progressive": True}, b"\xff\xd9"),
        (".tif", {}, b""),
        (".tif", {"compression": "tiff_lzw"}, b""),
        (".tif", {"compression": "jpeg"}, b""),
    ],
)
def test_a_picture_that_is_cut_short_is_refused(tmp_path, suffix, options, ending):
    path = save(tmp_path / f"a{suffix}", NOISE, **options)
    whole = path.read_bytes()
    with Image.open(path) as image:
        assert_array_equal(read_volume(path).array, as_voxels(np.asarray(image.convert("L"))))
    for length in (20, len(whole) * 2 // 3, len(whole) - 30):
        path.write_bytes(whole[:length] + ending)
        assert str(path) in refusal(read_volume, path)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".tif"])
def test_a_program_that_lets_pillow_load_truncated_pictures_changes_nothing(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    path = save(tmp_path / f"a{suffix}", NOISE)
    path.write_bytes(path.read_bytes()[:-200])
    assert "truncated" in refusal(read_volume, path)


def test_a_bmp_with_more_rows_than_it_declares_is_refused(tmp_path):
    data = bytearray(save(tmp_path / "a.bmp", GREY).read_bytes())
    data[22] = 5
    (tmp_path / "a.bmp").write_bytes(data)
    assert "more pixels" in refusal(read_volume, tmp_path / "a.bmp")


@pytest.mark.parametrize(
    ("suffix", "options"),
    [(suffix, {}) for suffix in (".png", ".jpg", ".bmp", ".gif", ".tif")]
    + [(".tif", {"compression": name}) for name in ("tiff_lzw", "jpeg")],
)
@pytest.mark.filterwarnings("error")
def test_the_only_limit_on_pixels_is_ours(tmp_path, monkeypatch, suffix, options):
    path = save(tmp_path / f"a{suffix}", NOISE, **options)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert read_volume(path).grid.shape == (48, 40, 1)
    assert Image.MAX_IMAGE_PIXELS == 10
    monkeypatch.setenv("SEGATTN_MAX_VOXELS", "1000")
    assert "past the limit of 1,000" in refusal(read_volume, path)


def test_a_huge_png_is_refused_by_its_header(tmp_path):
    assert "past the limit" in refusal(read_volume, png(tmp_path / "a.png", b"", 50_000, 50_000))


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_pillows_warnings_stay_inside(tmp_path, suffix):
    path = save(tmp_path / f"a{suffix}", GREY, exif=b"Exif\0\0II*\0\x08\0\0\0\x09\0short")
    with pytest.warns(UserWarning, match="EXIF"):
        Image.open(io.BytesIO(path.read_bytes())).getexif()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert read_volume(path).grid.shape == (9, 6, 1)
    assert not caught


@pytest.mark.parametrize("pixels", [np.dstack([GREY] * 3), np.dstack([COLOUR, GREY])], ids=["grey", "alpha"])
def test_a_model_gets_the_channels_that_it_takes(tmp_path, pixels):
    from tests.builders import random_model

    model = random_model(dim=2, normalization=[{"kind": "zscore"}] * pixels.shape[-1], spacing_mm=[1, 1, 1])
    with without_warnings():
        prediction = model.predict(save(tmp_path / "a.png", pixels))
    assert_array_equal(prediction.scan.array, as_voxels(pixels))
