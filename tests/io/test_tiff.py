import struct

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from segattn.errors import collect_problems
from segattn.io import output_suffix, read_mask, read_volume, write_volume
from segattn.volumes.geometry import Volume, is_oriented
from segattn.volumes.sizes import by_affine, with_spacing
from tests.io.builders import LPS, oblique, phantom, refusal, with_findings

GREY = phantom((6, 9), np.uint8)
COLOUR = phantom((6, 9, 3), np.uint8)
STACK = phantom((5, 6, 7), np.uint8)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def save(path, pixels, **options):
    tifffile.imwrite(path, pixels, **{"photometric": "minisblack", "metadata": None, **options})
    return path


def by_pillow(path, pages, **options):
    first, *others = map(Image.fromarray, pages)
    first.save(path, save_all=True, append_images=others, **options)
    return path


def retag(path, **values):
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        for name, value in values.items():
            tiff.pages.first.tags[name].overwrite(value)
    return path


def as_voxels(pixels):
    return np.atleast_3d(pixels).T[..., None]


def packed(path, values, bits, **options):
    """A TIFF with samples of any number of bits."""
    digits = (values[..., None] >> np.arange(bits)[::-1] & 1).reshape(len(values), -1)
    save(path, np.packbits(digits, axis=1), **options)
    return retag(path, ImageWidth=values.shape[1], BitsPerSample=bits)


@pytest.mark.parametrize("mode", ["1", "L", "I;16", "I", "F", "RGB", "CMYK", "YCbCr", "P"])
@pytest.mark.parametrize("compression", [None, "tiff_lzw", "tiff_adobe_deflate", "packbits"])
def test_a_flat_tiff_reads_as_in_pillow(path, mode, compression):
    if mode == "YCbCr" and not compression:
        # Pillow 12.1 and older cannot read this file themselves.
        pytest.importorskip("PIL", minversion="13")
    image = Image.fromarray(COLOUR)
    (image.convert("L") if mode == "I;16" else image).convert(mode).save(path, compression=compression, strip_size=40)
    with Image.open(path) as image:
        expected = np.asarray(image.convert("RGB") if mode in ("CMYK", "YCbCr", "P") else image)
    assert_array_equal(read_volume(path).array, as_voxels(expected))


@pytest.mark.parametrize(("dtype", "predictor"), [("u1", 2), ("u2", 2), ("i4", 2), ("f4", 2), ("f4", 3)])
@pytest.mark.parametrize("compression", ["tiff_lzw", "tiff_adobe_deflate"])
def test_predictors(path, dtype, predictor, compression):
    stack = (np.random.default_rng(0).random(STACK.shape) * 70000).astype("f4").astype("i4").astype(dtype)
    by_pillow(path, stack, compression=compression, tiffinfo={317: predictor})
    assert_array_equal(read_volume(path).array[0], stack.T, strict=True)


@pytest.mark.parametrize(
    ("pages", "compression"), [(STACK, "jpeg"), ([COLOUR, COLOUR[::-1]], "jpeg"), (STACK % 3 > 0, "group4")]
)
def test_jpeg_and_fax_coding(path, pages, compression):
    volume = read_volume(by_pillow(path, pages, compression=compression))
    with Image.open(path) as image:
        for index in range(len(pages)):
            image.seek(index)
            assert_array_equal(volume.array[..., [index]], as_voxels(np.asarray(image)))


def test_16_bit_colour_with_lzw(path):
    deep = COLOUR.astype(np.uint16) * 301
    sitk.WriteImage(sitk.GetImageFromArray(deep, isVector=True), path, useCompression=True, compressor="LZW")
    assert_array_equal(read_volume(path).array, as_voxels(deep), strict=True)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i2", "u4", "f4", "f8"])
@pytest.mark.parametrize(
    "options",
    [
        {"byteorder": ">", "rowsperstrip": 4},
        {"bigtiff": True, "compression": "lzma"},
        {"tile": (16, 16), "compression": "zlib", "byteorder": ">"},
        {"metadata": {}},
    ],
    ids=str,
)
def test_pages_are_slices(path, dtype, options):
    stack = (phantom((2, 18, 35)) - 99).astype(dtype)
    volume = read_volume(save(path, stack, **options))
    assert_array_equal(volume.array[0], stack.T, strict=True)
    assert not volume.calibrated
    assert not is_oriented(volume)


def test_colours_in_separate_planes(path):
    save(path, np.moveaxis(COLOUR, -1, 0), photometric="rgb", planarconfig="separate", rowsperstrip=4)
    assert_array_equal(read_volume(path).array, as_voxels(COLOUR))


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("u4", 2**32 - 1), ("i2", -1), ("f4", 0)])
def test_white_is_zero_is_inverted_in_a_scan_and_not_in_a_mask(path, byteorder, dtype, white):
    stored = (GREY % 3).astype(dtype)
    save(path, stored, photometric="miniswhite", byteorder=byteorder)
    assert_array_equal(read_volume(path).array, as_voxels(white - stored), strict=True)
    assert_array_equal(read_mask(path).array, as_voxels(stored))


@pytest.mark.parametrize(("bits", "stretch"), [(1, 1), (2, 85), (4, 17), (12, 1)])
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
def test_a_mask_of_few_bits_gives_its_stored_values(path, bits, stretch, photometric):
    values = phantom((6, 9)) % min(2**bits, 5)
    packed(path, values, bits, photometric=photometric)
    assert_array_equal(read_mask(path).array, as_voxels(values))
    shown = values if photometric == "minisblack" else 2**bits - 1 - values
    assert_array_equal(read_volume(path).array, as_voxels(shown * stretch))


def test_a_fax_coded_mask_is_read_as_it_looks_with_a_warning(path):
    retag(by_pillow(path, [GREY % 3 > 0], compression="group4"), PhotometricInterpretation=0)
    mask, found = with_findings(read_mask, path)
    assert_array_equal(mask.array, as_voxels(GREY % 3 == 0))
    assert "WhiteIsZero" in found


def test_imagejs_table_does_not_change_a_mask(path):
    table = np.tile(np.arange(256, dtype=np.uint16)[::-1] * 257, (3, 1))
    tifffile.imwrite(path, GREY % 2, imagej=True, colormap=table)
    assert_array_equal(read_mask(path).array, as_voxels(GREY % 2))


@pytest.mark.parametrize("byteorder", "<>")
def test_an_imagej_stack_behind_one_directory(path, byteorder):
    stack = STACK.astype(np.uint16) * 300
    size = {"resolution": (2, 4), "metadata": {"axes": "ZYX", "unit": "mm", "spacing": 2}}
    tifffile.imwrite(path, stack, imagej=True, truncate=True, byteorder=byteorder, **size)
    volume = read_volume(path)
    assert_array_equal(volume.array[0], stack.T, strict=True)
    assert_allclose(volume.affine, LPS @ np.diag([0.5, 0.25, 2, 1]))
    path.write_bytes(path.read_bytes()[:-100])
    assert "truncated" in refusal(read_volume, path)


def test_a_slice_that_kept_its_stacks_description_is_a_flat_picture(path):
    by_pillow(path, [GREY], compression="tiff_lzw", description="ImageJ=1.54f\nimages=20\nslices=20\n")
    volume, found = with_findings(read_volume, path)
    assert_array_equal(volume.array, as_voxels(GREY))
    assert "one plane of the 20" in found


@pytest.mark.parametrize("stored", [2, 4, 5])
def test_an_imagej_stack_before_its_one_directory(path, stored):
    stack = phantom((5, 16, 20), np.uint8)
    tags = {256: 20, 257: 16, 258: 8, 262: 1, 273: 8, 278: 16, 279: 320}
    text = b"ImageJ=1.54f\nimages=5\nslices=5\n\0"
    entries = [struct.pack("<HHII", code, 4, 1, value) for code, value in tags.items()]
    entries.insert(4, struct.pack("<HHII", 270, 2, len(text), 8 + 320 * stored))
    data = stack[:stored].tobytes() + text
    path.write_bytes(struct.pack("<4sI", b"II*\0", 8 + len(data)) + data + b"\x08\0" + b"".join(entries) + bytes(400))
    if stored == 5:
        assert_array_equal(read_volume(path).array[0], stack.T)
    else:
        assert "more or fewer planes" in refusal(read_volume, path)


def test_an_imagej_stack_that_holds_more_planes_than_it_declares_is_refused(path):
    tifffile.imwrite(path, STACK, imagej=True, truncate=True, metadata={"axes": "ZYX"})
    path.write_bytes(path.read_bytes().replace(b"s=5", b"s=3"))
    assert "more or fewer planes" in refusal(read_volume, path)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(
    ("kind", "axes"), [("imagej", "TZCYX"), ("ome", "TZCYX"), ("ome", "CTZYX"), ("shaped", "ZCTYX")]
)
def test_channels_and_time_frames_are_channels(path, kind, axes, compression):
    data = phantom((2, 3, 5, 6, 7), np.uint16)
    stored = data.transpose(["TCZYX".index(axis) for axis in axes])
    save(path, stored, metadata={"axes": axes}, compression=compression, **{kind: True})
    volume, found = with_findings(read_volume, path)
    assert_array_equal(volume.array, data.reshape(6, 5, 6, 7).transpose(0, 3, 2, 1))
    assert "frame by frame" in found


@pytest.mark.parametrize("axes", ["CYX", "TYX"])
@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_equal_channels_of_a_flat_hyperstack_stay_apart(path, kind, axes):
    volume = read_volume(save(path, np.stack([GREY] * 3), metadata={"axes": axes}, **{kind: True}))
    assert_array_equal(volume.array, as_voxels(GREY).repeat(3, axis=0))
    assert output_suffix(path) == output_suffix(volume) == ".png"


@pytest.mark.parametrize("metadata", [None, {}])
@pytest.mark.parametrize("slices", [1, 5])
def test_thumbnails_and_pyramid_levels_are_no_slices(path, slices, metadata):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(COLOUR[:5, :5], subfiletype=1, metadata=metadata)
        for plane in STACK[:slices]:
            tiff.write(plane, metadata=metadata)
            tiff.write(plane[::2, ::2], metadata=metadata)
    assert_array_equal(read_volume(path).array[0], STACK[:slices].T)


def test_an_ome_pyramid(path):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(STACK, subifds=1, metadata={"axes": "ZYX"})
        tiff.write(STACK[:, ::2, ::2], subfiletype=1)
        tiff.write(GREY[:2, :2], metadata={"Name": "thumbnail"})
    assert_array_equal(read_volume(path).array[0], STACK.T)


def test_pages_that_are_no_one_stack_are_refused(path):
    assert "differ in size" in refusal(read_volume, by_pillow(path, [GREY, GREY[1:]]))
    assert "which axis" in refusal(read_volume, save(path, np.stack([STACK, STACK]), metadata={}))
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(GREY)
        tiff.write(GREY)
    assert "2 separate images" in refusal(read_volume, path)


@pytest.mark.parametrize("count", [b"3", b"7"])
@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(("kind", "text"), [("imagej", b"s="), ("ome", b'SizeZ="'), ("shaped", b'"shape": [')])
def test_a_description_with_another_number_of_slices_is_refused(path, kind, text, compression, count):
    save(path, STACK, metadata={"axes": "ZYX"}, compression=compression, **{kind: True})
    path.write_bytes(path.read_bytes().replace(text + b"5", text + count))
    assert "more or fewer planes" in refusal(read_volume, path)


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"rowsperstrip": 2}])
@pytest.mark.parametrize("size", [{"ImageLength": 4}, {"ImageLength": 7}, {"ImageWidth": 8}, {"ImageWidth": 10}])
def test_a_page_of_another_size_than_its_data_is_refused(path, options, size):
    assert str(path) in refusal(read_volume, retag(save(path, GREY, **options), **size))


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"imagej": True}, {"ome": True, "metadata": {}}])
def test_a_stack_that_is_cut_anywhere_is_refused_or_whole(path, options, caplog):
    whole = save(path, STACK[:2], **options).read_bytes()
    expected = read_volume(path).array
    for length in range(3, len(whole), 23):
        path.write_bytes(whole[:length])
        with collect_problems() as problems:
            assert_array_equal(read_volume(path).array, expected)
        assert all((problem.severity, problem.file) == ("error", str(path)) for problem in problems)
    assert not caplog.records


def test_pages_in_a_circle_are_refused(path):
    with tifffile.TiffFile(save(path, STACK)) as tiff:
        first, last_link = tiff.pages.first.offset, tiff.pages.next_page_offset
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, last_link, first)
    path.write_bytes(data)
    assert "list of pages" in refusal(read_volume, path)


def test_an_unknown_compression_is_named(path):
    assert "JPEG2000" in refusal(read_volume, retag(save(path, GREY), Compression=34712))


@pytest.mark.parametrize(
    ("resolution", "unit", "expected"),
    [
        ((50, 40), "centimeter", (0.2, 0.25)),
        ((20000, 20000), "centimeter", (0.0005, 0.0005)),
        ((254, 127), "inch", (0.1, 0.2)),
        ((25.4 / 0.3, 25.4 / 0.3), "inch", (0.3, 0.3)),
        ((50800, 50800), "inch", (0.0005, 0.0005)),
        *[((dpi, dpi), "inch", None) for dpi in (1, 25.4, 72, 95.9866, 96, 110, 299.9994, 300, 600, 4800)],
        *[((dots, dots), "centimeter", None) for dots in (0, 1, 28, 28.35, 37.8, 118, 118.11)],
        ((50, 50), "none", None),
    ],
)
def test_a_resolution_is_a_size_unless_it_is_for_print(path, resolution, unit, expected):
    volume = read_volume(save(path, GREY, resolution=resolution, resolutionunit=unit))
    assert volume.calibrated == bool(expected)
    assert_allclose(volume.grid.spacing_mm, [*(expected or (1, 1)), 1])
    assert_array_equal(by_affine(volume).affine, LPS)


@pytest.mark.parametrize(
    ("units", "pixels", "expected"),
    [
        ({"unit": "micron"}, 2, (5e-4, 5e-4, 3e-3)),
        ({"unit": "\\u00B5m"}, 1, (1e-3, 1e-3, 3e-3)),
        ({"unit": "nm", "yunit": "um", "zunit": "mm"}, 2, (5e-7, 5e-4, 3)),
        ({"unit": "mm"}, 72, (1 / 72, 1 / 72, 3)),
        ({"unit": "inch"}, 72, None),
        ({"unit": "pixel"}, 2, None),
        ({}, 2, None),
    ],
)
def test_imagejs_size(path, units, pixels, expected):
    metadata = {"axes": "ZYX", "spacing": 3, **units}
    volume = read_volume(save(path, STACK, imagej=True, resolution=(pixels, pixels), metadata=metadata))
    assert volume.calibrated == bool(expected)
    assert_allclose(volume.grid.spacing_mm, expected or 1)


def test_omes_size(path):
    size = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 250, "PhysicalSizeYUnit": "nm", "PhysicalSizeZ": 2}
    save(path, STACK, ome=True, metadata={"axes": "ZYX", **size})
    assert_allclose(read_volume(path).grid.spacing_mm, [5e-4, 2.5e-4, 2e-3])
    save(path, GREY, ome=True, metadata=size)
    assert_allclose(read_volume(path).grid.spacing_mm, [5e-4, 2.5e-4, 1])


def test_a_stack_without_the_distance_between_its_slices_has_no_size(path):
    save(path, STACK, imagej=True, resolution=(2, 4), metadata={"axes": "ZYX", "unit": "mm"})
    volume, found = with_findings(read_volume, path)
    assert not volume.calibrated
    assert_array_equal(volume.affine, LPS)
    assert "--spacing-mm 0.5x0.25xDISTANCE" in found


def test_the_size_turns_with_the_picture(path):
    save(path, GREY, resolution=(50, 40), resolutionunit="centimeter", extratags=[(274, "H", 1, 6)])
    assert_allclose(with_findings(read_volume, path)[0].grid.spacing_mm, [0.25, 0.2, 1])


@pytest.mark.parametrize("size", [None, (0.3, 0.7, 2.5), (9.3e-5, 1.3e-4, 1e-3)])
@pytest.mark.parametrize(("slices", "top"), [(3, 1), (4, 1000), (5, 70000)])
def test_the_mask_of_a_stack_is_a_stack_on_the_same_grid(path, tmp_path, size, slices, top):
    scan = read_volume(save(path, STACK[:slices]))
    scan = with_spacing(scan, size) if size else scan
    assert output_suffix(path) == output_suffix(scan) == ".tif"
    mask = scan.with_array((scan.array % 3 == 0) * top)
    write_volume(tmp_path / "mask.tif", mask)
    again = read_mask(tmp_path / "mask.tif")
    assert_array_equal(again.array, mask.array)
    assert_allclose(again.affine, scan.affine, rtol=1e-8)
    assert again.calibrated == bool(size)
    assert_array_equal(tifffile.imread(tmp_path / "mask.tif"), mask.array[0].T)


def test_the_mask_of_a_flat_tiff_is_a_png_whatever_its_size(path, tmp_path):
    scan = read_volume(save(path, GREY, resolution=(50, 40), resolutionunit="centimeter"))
    assert output_suffix(path) == output_suffix(scan) == ".png"
    write_volume(tmp_path / "mask.png", scan.with_array(scan.array % 2))
    assert_array_equal(read_mask(tmp_path / "mask.png").array, scan.array % 2)


@pytest.mark.parametrize("shape", [(2, 7, 6, 5), (3, 7, 6, 5), (3, 7, 6, 1), (4, 7, 6, 1), (1, 1, 6, 5), (1, 7, 1, 1)])
def test_channels_survive_a_round_trip(path, shape):
    write_volume(path, Volume(phantom(shape, np.uint8), LPS))
    assert_array_equal(read_volume(path).array, phantom(shape, np.uint8))


def test_a_scan_with_an_orientation_keeps_only_its_spacing(path):
    assert "no position or orientation" in with_findings(write_volume, path, Volume(phantom(), oblique()))[1]
    assert_allclose(read_volume(path).grid.spacing_mm, [0.8, 1.25, 3])
