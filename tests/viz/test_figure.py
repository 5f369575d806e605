import os
import subprocess
import sys
from dataclasses import replace
from io import BytesIO

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.colors import to_hex
from PIL import Image

import segattn
from segattn import InputError, InputWarning, Volume
from segattn.inference.label_styles import LabelStyles
from segattn.io import write_volume
from segattn.viz.fonts import can_draw
from segattn.volumes.geometry import Source
from segattn.volumes.labels import LabelMap
from segattn.volumes.sizes import with_spacing
from tests.viz.cases import ORIENTATIONS, channel_weights, one_sided, prediction_of, stored_as


def planes(figure):
    return [axes for axes in figure.axes if axes.images and axes.images[0].get_array().shape[0] > 1]


def pixels(axes):
    return np.asarray(axes.images[0].get_array())


def outline(axes, which=-1):
    return np.concatenate(axes.collections[which].get_segments())


def rendered(figure):
    file = BytesIO()
    figure.savefig(file, format="png", dpi=figure.dpi)
    return np.asarray(Image.open(file).convert("RGB")).astype(int)


def texts(figure):
    return [text.get_text() for text in figure.findobj(mpl.text.Text) if text.get_text()]


def test_the_rendered_block_lies_by_the_letters_of_its_side():
    scan, mask = one_sided()
    figure = segattn.figure(prediction_of(scan, mask), voxel=(23, 31, 12))
    picture = rendered(figure)
    for axes, at_left, at_top in zip(planes(figure), "RRA", "ASS", strict=True):
        left, bottom, right, top = axes.bbox.extents.round().astype(int)
        panel = picture[len(picture) - top : len(picture) - bottom, left:right]
        for colour in ((255, 255, 255), (0, 213, 255)):
            rows, columns = np.nonzero((panel == colour).all(axis=-1))
            assert np.median(columns) < 0.3 * panel.shape[1] and np.median(rows) < 0.35 * panel.shape[0]
        letters = {text.get_text(): text.get_position() for text in axes.texts}
        assert letters[at_left][0] < 0.1 and letters[at_top][1] > 0.9


@pytest.mark.parametrize("index", range(48))
def test_every_storage_order_puts_scan_outlines_and_map_at_the_same_place(index):
    scan, mask = one_sided()
    stored, labels = stored_as(scan, ORIENTATIONS[index]), stored_as(mask, ORIENTATIONS[index])
    prediction = prediction_of(stored, labels, maps={"skip0": labels.array})
    figure = segattn.figure(prediction, reference=stored_as(mask, ORIENTATIONS[index - 7]), opacity=0.5)
    # The block's edges in mm from the right, from the front and from the top, worked out by hand.
    right, front, top = (6, 18), (6, 18), (6, 15)
    for axes, (across, down) in zip(planes(figure), ((right, front), (right, top), (front, top)), strict=True):
        image = pixels(axes)
        _, width, height, _ = axes.images[0].get_extent()
        # Only where both the scan and the map are high does red come near 255.
        rows, columns = np.nonzero(image[..., 0] > 200)
        assert np.array([columns.min(), columns.max() + 1]) * width / image.shape[1] == pytest.approx(across)
        assert np.array([rows.min(), rows.max() + 1]) * height / image.shape[0] == pytest.approx(down)
        for which in (1, 2):
            line = outline(axes, which)
            assert pytest.approx(np.array([across, down])) == np.array([line.min(axis=0), line.max(axis=0)]).T


def test_all_planes_have_one_true_scale():
    figure = segattn.figure(one_sided()[0])
    rendered(figure)
    drawn = np.array([axes.images[0].get_window_extent().size for axes in planes(figure)])
    scales = np.abs(drawn) / [(60, 60), (60, 48), (60, 48)]
    assert scales == pytest.approx(np.full((3, 2), scales[0, 0]), rel=1e-3)


def test_a_voxel_is_given_in_the_scans_own_order():
    scan = stored_as(one_sided()[0], ORIENTATIONS[29])
    array = np.zeros(scan.grid.shape)
    array[1, 2, 4] = 1
    figure = segattn.figure(scan.with_array(array), voxel=(1, 2, 4), window=(0, 1))
    assert [pixels(axes).max() for axes in planes(figure)] == [255] * 3


def test_a_colour_picture_is_upright_in_colour_and_without_letters(tmp_path):
    colours = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    mask = np.zeros((20, 30), np.uint8)
    mask[2:6, 20:27] = 255
    Image.fromarray(colours).save(tmp_path / "eye.png")
    Image.fromarray(mask).save(tmp_path / "mask.png")
    figure = segattn.figure(tmp_path / "eye.png", reference=tmp_path / "mask.png")
    (axes,) = planes(figure)
    assert np.array_equal(pixels(axes), colours)
    assert [*outline(axes).min(axis=0), *outline(axes).max(axis=0)] == [20, 2, 27, 6]
    assert texts(figure) == ["reference", "255"]
    (green,) = planes(segattn.figure(tmp_path / "eye.png", channel=1, window=(0, 255)))
    assert np.array_equal(pixels(green)[..., 0], colours[..., 1])


@pytest.mark.parametrize(("pixel_mm", "ruler"), [(0.2, "1 mm"), (7e-5, "0.5 µm")])
def test_a_picture_of_known_size_has_a_ruler_and_takes_a_mask_without_one(pixel_mm, ruler):
    mask = np.zeros((30, 20, 1), np.uint8)
    mask[5:9, 3:6] = 1
    picture = Volume(mask, np.eye(4), Source("picture", oriented=False, calibrated=False))
    assert ruler in texts(segattn.figure(with_spacing(picture, [pixel_mm]), reference=picture))


def test_a_ruler_counts_pixels_where_the_size_is_unknown():
    scan = Volume(np.zeros((40, 40, 1)), np.eye(4), Source("dicom", calibrated=False))
    assert "10 pixels" in texts(segattn.figure(scan))


@pytest.mark.parametrize("plane", range(3))
@pytest.mark.parametrize(("span_mm", "bar_mm", "text"), [(9, 2, "2 mm"), (0.1, 0.02, "20 µm"), (500, 100, "100 mm")])
def test_the_ruler_is_true_after_zooming(plane, span_mm, bar_mm, text):
    figure = segattn.figure(one_sided()[0])
    axes = planes(figure)[plane]
    axes.set(xlim=(5, 5 + span_mm), ylim=(5 + span_mm / 2, 5))
    rendered(figure)
    (bar,) = axes.lines
    ends_mm = (bar.get_transform() - axes.transData).transform(bar.get_xydata())[:, 0]
    assert axes.texts[-1].get_text() == text and np.ptp(ends_mm) == pytest.approx(bar_mm)


def test_a_hidden_label_is_neither_outlined_nor_listed():
    scan, mask = one_sided()
    values = mask.array.copy()
    values[0, :3] = 2
    figure = segattn.figure(scan, mask=mask.with_array(values), voxel=(23, 31, 12), hide=["2"])
    assert outline(planes(figure)[0])[:, 0].max() == 18 and "2" not in texts(figure) and "1" in texts(figure)


def test_a_single_slice_shows_its_own_plane():
    scan, _ = one_sided()
    figure = segattn.figure(Volume(scan.array[:, 23:24], scan.affine))
    assert len(planes(figure)) == 1
    assert {"Sagittal", "A", "P", "S", "I"} <= set(texts(figure))


def test_no_side_is_claimed_where_the_file_names_none():
    scan, _ = one_sided()
    figure = segattn.figure(Volume(scan.array, scan.affine, Source("analyze", oriented=False)))
    assert len(planes(figure)) == 3 and not texts(figure)


def test_tilted_planes_are_called_oblique():
    scan, _ = one_sided()
    turn = np.eye(4)
    turn[1:3, 1:3] = [[0.94, -0.34], [0.34, 0.94]]
    titles = texts(segattn.figure(Volume(scan.array, turn @ scan.affine)))
    assert {"Axial, oblique", "Coronal, oblique", "Sagittal"} <= set(titles)


@pytest.mark.parametrize(("outside", "fill"), [(-1000, -3024), (-1000, np.nan), (0, np.nan), (0, np.inf)])
def test_padding_and_non_finite_voxels_look_like_background(outside, fill):
    clean = np.full((30, 30, 8), outside, np.float32)
    clean[8:24, 8:24] = np.random.default_rng(0).normal(80, 20, (16, 16, 8))
    dirty = clean.copy()
    dirty[:6] = fill
    expected, found = (planes(segattn.figure(Volume(array, np.eye(4)))) for array in (clean, dirty))
    assert pixels(expected[0])[10:20, 10:20].std() > 10
    assert all(np.array_equal(pixels(a), pixels(b)) for a, b in zip(expected, found, strict=True))


@pytest.mark.parametrize("value", [0, 7, np.nan])
def test_a_constant_scan_is_black(value):
    assert not pixels(planes(segattn.figure(Volume(np.full((5, 5, 5), value), np.eye(4))))[0]).any()


def test_the_window_of_a_ct_takes_in_a_lung():
    scan, mask = one_sided()
    array = np.where(mask.array, np.random.default_rng(0).normal(-700, 60, mask.array.shape), 40)
    array[:, :5] = -1000
    lung = pixels(planes(segattn.figure(scan.with_array(array), reference=mask))[0])[4:12, 3:9]
    assert len(np.unique(lung)) > 10


@pytest.mark.parametrize(
    ("low", "high", "ends"), [(0.495, 0.502, ["0.4", "0.6"]), (0, 1, ["0", "1"]), (1, 1, ["0.9", "1"])]
)
def test_the_scale_spans_the_chosen_head_in_whole_tenths(low, high, ends):
    scan, mask = one_sided()
    heads = np.concatenate([0 * mask.array, np.where(mask.array, high, low)])
    figure = segattn.figure(prediction_of(scan, mask, maps={"skip1": heads}), head=1)
    assert [text.get_text() for text in figure.texts][-3:] == [*ends, "Attention at skip1, head 1"]


def test_channel_weights_are_a_chart_and_never_a_map():
    scan, mask = one_sided()
    weights = channel_weights(branches=2)
    figure = segattn.figure(prediction_of(scan, mask, weights={"skip0": {"branch": weights}}))
    assert np.ptp(pixels(planes(figure)[0]), axis=-1).max() == 0
    assert np.array_equal([line.get_ydata() for line in figure.axes[-1].lines], weights.mean)


def test_a_region_is_outlined_with_those_nested_in_it():
    scan, mask = one_sided()
    values = mask.array.copy()
    values[0, 21:24] *= 4
    labels = LabelMap.parse({"whole": [1, 4], "core": [4]})
    axial = planes(segattn.figure(prediction_of(scan, scan.with_array(values), labels=labels)))[0]
    assert [np.ptp(line[:, 0]) for line in axial.collections[-1].get_segments()] == [12, 6]


def test_names_stay_text_whatever_the_users_settings():
    scan, mask = one_sided()
    weights = {"skip0": {"$y^$": channel_weights(2, labels=["$z^$", "é"])}}
    prediction = prediction_of(scan, mask, labels=LabelMap.parse({"_$x^$ größe": 1}), weights=weights)
    with mpl.rc_context({"image.origin": "lower", "figure.constrained_layout.use": True}):
        figure = segattn.figure(prediction)
        picture = rendered(figure)
    assert {"_$x^$ größe", "$z^$"} <= set(texts(figure))
    assert np.array_equal(picture, rendered(segattn.figure(prediction)))


def test_a_models_colour_is_that_of_the_outline_and_the_legend():
    prediction = replace(prediction_of(*one_sided()), _styles=LabelStyles({"lesion": "#123456"}))
    figure = segattn.figure(prediction)
    assert to_hex(planes(figure)[0].collections[-1].get_colors()[0]) == "#123456"
    assert figure.legends[0].legend_handles[-1].get_color() == "#123456"


@pytest.mark.filterwarnings("error:Glyph")
def test_a_name_in_chinese_gets_a_font_that_has_it():
    if not can_draw("肝脏"):
        (pytest.fail if os.environ.get("SEGATTN_TEST_PROGRAMS") else pytest.skip)("There is no Chinese font")
    figures = [segattn.figure(prediction_of(*one_sided(), labels=LabelMap.parse({name: 1}))) for name in "肝脏"]
    # Boxes would look alike.
    assert not np.array_equal(*map(rendered, figures))
    assert "肝" in texts(figures[0])
    figures[0].savefig(BytesIO(), format="pdf")


def test_a_name_that_no_font_has_becomes_the_labels_value():
    with pytest.warns(InputWarning, match="Install a font"):
        figure = segattn.figure(prediction_of(*one_sided(), labels=LabelMap.parse({"\U0003134a": 1})))
    assert "label 1" in texts(figure)


def test_a_long_legend_is_cut_short_and_says_so():
    values = np.arange(1, 101).reshape(10, 10, 1).repeat(3, 0).repeat(3, 1)
    figure = segattn.figure(Volume(values, np.eye(4)), reference=Volume(values, np.eye(4)))
    assert [text.get_text() for text in figure.legends[0].get_texts()][-2:] == ["58", "and 42 more"]
    assert figure.legends[0].get_window_extent().y0 >= 0


def test_a_reference_on_another_grid_is_placed_by_its_header():
    scan, mask = one_sided()
    shift = np.eye(4)
    shift[0, 3] = -20
    with pytest.warns(InputWarning, match="does not lie on the scan's grid"):
        figure = segattn.figure(scan, reference=Volume(mask.array, shift @ mask.affine))
    assert outline(planes(figure)[0])[:, 0].min() == 26
    with pytest.raises(InputError, match="do not say where"):
        segattn.figure(scan, reference=Volume(mask.array[:, 1:], mask.affine, Source("analyze", oriented=False)))


def test_reference_values_that_the_model_lacks_are_mentioned():
    scan, mask = one_sided()
    with pytest.warns(InputWarning, match=r"\[255\]"):
        segattn.figure(prediction_of(scan, mask), reference=mask.with_array(255 * mask.array))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"site": "skip9"}, "Choose from: skip2, skip10, encoder0.0"),
        ({"hide": ["liver"]}, "Choose from: lesion"),
        ({"head": 1}, "Only 0 exists"),
        ({"channel": -1}, "The channel is -1"),
        ({"voxel": (0, 40, 0)}, "index j is 40. Give a whole number from 0 to 39"),
        ({"voxel": 3}, "three indices"),
        ({"window": (5, 5)}, "lower first"),
        ({"opacity": 50}, "from 0 to 1"),
    ],
)
def test_bad_options_are_refused_with_what_would_work(options, message):
    scan, mask = one_sided()
    maps = dict.fromkeys(("encoder0.0", "skip10", "skip2"), mask.array)
    with pytest.raises(InputError, match=message):
        segattn.figure(prediction_of(scan, mask, maps=maps), **options)


def test_a_site_without_maps_names_the_way_to_get_them():
    with pytest.raises(InputError, match="attention=True"):
        segattn.figure(prediction_of(*one_sided()), site="skip0")


def test_a_bare_scan_needs_neither_torch_nor_pyplot(tmp_path):
    write_volume(tmp_path / "scan.nii.gz", one_sided()[0])
    script = (
        "import segattn, sys; segattn.view('scan.nii.gz'); segattn.figure('scan.nii.gz').savefig('scan.pdf');"
        "sys.exit(sorted({'torch', 'matplotlib.pyplot'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_picture_and_its_mask_take_a_given_size(tmp_path):
    picture = tmp_path / "picture.png"
    Image.fromarray(np.tri(40, dtype=np.uint8)).save(picture)
    assert "5 µm" in texts(segattn.figure(picture, reference=picture, spacing_mm=0.0005))
    with pytest.raises(InputError, match="cannot be -1"):
        segattn.view(picture, spacing_mm=-1)
