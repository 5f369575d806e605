"""The viewer as a page, in a browser without a network."""

import nibabel as nib
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from PIL import Image
from scipy.spatial.transform import Rotation

import segattn
from segattn.volumes.colours import label_colours
from segattn.volumes.labels import LabelMap
from segattn.volumes.overlaps import OverlappingLabels
from tests.viz.browsers import settle
from tests.viz.cases import ORIENTATIONS, channel_weights, prediction_of, speckled, stored_as
from tests.viz.screen import Screen, drawn_voxels, places, scan_box

pytestmark = pytest.mark.slow

CYAN, GREEN, GREY = (0, 213, 255), (93, 238, 74), (204, 204, 204)
# From the radiological convention: a canonical array's slice through a voxel as rows, and the letters around it.
PLANES = {
    "Axial": (lambda array, voxel: array[::-1, ::-1, voxel[2]].T, "RLAP"),
    "Coronal": (lambda array, voxel: array[::-1, voxel[1], ::-1].T, "RLSI"),
    "Sagittal": (lambda array, voxel: array[voxel[0], ::-1, ::-1].T, "APSI"),
}


@pytest.fixture
def screen(page, tmp_path):
    """Opens `view`'s page with `show`. No page may ask for anything, break its own policy or raise an error."""
    screen, complaints, path = Screen(page), [], tmp_path / "page.html"
    page.context.set_offline(True)
    page.set_viewport_size({"width": 760, "height": 560})
    page.on("request", lambda request: request.url.startswith((path.as_uri(), "blob:")) or complaints.append(request))
    page.on("console", lambda message: message.type != "error" or complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))

    def show(subject, **options):
        segattn.view(subject, out=path, overwrite=True, **options)
        page.goto(path.as_uri())
        settle(page)

    screen.show, screen.path = show, path
    yield screen
    assert not complaints


def box_of(pixels, colour):
    rows, columns = np.nonzero((np.abs(pixels - colour) <= 1).all(axis=-1))
    return (columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1) if rows.size else None


@pytest.mark.parametrize(("order", "degrees"), [(0, 0), (6, 0), (29, 0), (43, 20)])
def test_left_is_left_and_the_readout_is_the_files(screen, tmp_path, monkeypatch, order, degrees):
    # Several pieces, of three slices.
    monkeypatch.setattr("segattn.viz.scene._PIECE_VOXELS", 300)
    turn = Rotation.from_euler("xz", [degrees, degrees / 2], degrees=True).as_matrix()
    scan, mask = speckled(affine=nib.affines.from_matvec(turn * [2, 1.5, 2.5], [-9, -8, -30]))
    reference = mask.with_array(np.roll(mask.array, -2, axis=1))
    files = {}
    for name, volume, index in (("scan", scan, order), ("mask", mask, order), ("reference", reference, order - 7)):
        stored = stored_as(volume, ORIENTATIONS[index])
        nib.save(nib.Nifti1Image(stored.array[0], stored.affine), tmp_path / f"{name}.nii.gz")
        files[name] = nib.load(tmp_path / f"{name}.nii.gz")
    screen.show(tmp_path / "scan.nii.gz", mask=tmp_path / "mask.nii.gz", reference=tmp_path / "reference.nii.gz")
    screen.type("Black value", 0)
    screen.type("White value", 255)

    def indices(name, world):
        return tuple(nib.affines.apply_affine(np.linalg.inv(files[name].affine), world).round().astype(int))

    def where():
        return nib.affines.apply_affine(files["scan"].affine, screen.voxel())

    screen.press("1")
    for plane, (cut, letters) in PLANES.items():
        screen.choose(Planes=plane)
        voxel = nib.affines.apply_affine(np.linalg.inv(scan.affine), where()).round().astype(int)
        assert tuple(voxel) == (7, 9, 5)
        expected, block = cut(scan.array[0], voxel), np.argwhere(cut(mask.array[0], voxel))
        pixels = screen.pixels()
        assert np.array_equal(drawn_voxels(pixels, expected.shape)[..., 0], expected)
        left, top, width, height = box = scan_box(pixels)
        size = np.array([width, height]) / expected.shape[::-1]
        outline = [*((left, top) + size * block.min(axis=0)[::-1]), *(3 * size)]
        assert box_of(pixels, CYAN) == pytest.approx(outline, abs=2)
        texts = screen.texts()
        (at_left, _), (at_right, _), (_, at_top), (_, at_bottom) = (texts[letter] for letter in letters)
        assert at_left < outline[0] < at_right and at_top < outline[1] < at_bottom
        assert (f"{plane}, oblique" if degrees else plane) in texts

        rows, columns = places(box, expected.shape)
        for row, column in ((5, 4), block[0], block[4]):
            screen.click(columns[column], rows[row])
            world = where()
            assert int(screen.read("Intensity")) == files["scan"].dataobj[screen.voxel()] == expected[row, column]
            for name in ("mask", "reference"):
                assert screen.read(name.title()) == ("background", "1")[files[name].dataobj[indices(name, world)]]
            parts = [part.split()[:2] for part in screen.read("Position").split(", ")]
            assert [float(mm) * (1 if side in "RAS" else -1) for side, mm in parts] == pytest.approx(world, abs=0.051)


def test_the_printed_arguments_draw_the_same_figure_and_the_view_can_be_saved(screen, tmp_path):
    scan, mask = (stored_as(volume, ORIENTATIONS[29]) for volume in speckled())
    noise = np.random.default_rng(1).uniform(0.2, 1, (4, *scan.grid.shape)).astype(np.float32)
    scan = scan.with_array(np.stack([scan.array[0], 5000 + 1000 * noise[0]]))
    maps, weights = {"skip0": noise[1:2], "skip1": noise[2:]}, {"skip2": {"channel": channel_weights()}}
    prediction = prediction_of(scan, mask, maps=maps, weights=weights)
    screen.show(prediction)
    seen = []
    for choice in ({"Planes": "Axial"}, {"Site": "skip2"}, {"Site": "skip1"}, {"Head": "1"}, {"Channel": "1"}):
        screen.choose(**choice)
        assert screen.page.get_by_alt_text("weights").is_visible() == (choice == {"Site": "skip2"})
        expected = np.asarray(segattn.figure(prediction, **screen.arguments()).axes[0].images[0].get_array())
        drawn = drawn_voxels(screen.pixels(), expected.shape[:2])
        # Rounding a map to thousandths may move a voxel to the next of the 256 colours.
        assert np.abs(drawn - expected).max() <= 4 and not any(np.array_equal(drawn, other) for other in seen)
        seen.append(drawn)
    screen.type("Voxel i", 2)
    assert screen.read("Attention") == f"{noise[3][screen.voxel()]:.3f}"
    assert np.float32(screen.read("Intensity")) == scan.array[1][screen.voxel()]
    screen.choose(Window="CT lung")
    assert screen.arguments()["window"] == (-1350, 150)

    with screen.page.expect_download() as download:
        screen.press("Save figure")
    saved, shown = np.asarray(Image.open(download.value.path()).convert("RGB")), screen.pixels()
    assert np.mean(saved[: len(shown), : shown.shape[1]] == shown) > 0.95
    assert (saved[len(shown) + 2 :] < 128).any()


def test_the_ruler_and_a_measurement_stay_true_under_zoom_and_pan(screen):
    screen.show(speckled()[0], reference=speckled()[1], voxel=(7, 9, 5))
    screen.choose(Planes="Axial")
    before = box_of(screen.pixels(), CYAN)
    screen.press("Zoom in")
    screen.drag((100, 100), (160, 130), "right")
    left, top, width, height = after = box_of(screen.pixels(), CYAN)
    # The block is centred on the crosshair, about which the planes zoom.
    moved = (before[0] - before[2] / 4 + 60, before[1] - before[3] / 4 + 30, 1.5 * before[2], 1.5 * before[3])
    assert after == pytest.approx(moved, abs=2)
    pixels, length, unit = screen.ruler()
    assert unit == "mm" and pixels / length == pytest.approx(width / 6, rel=0.03)
    screen.choose(Drag_to="Measure")
    screen.drag((left, top), (left + width, top + height))
    assert float(list(screen.texts())[-1].removesuffix(" mm")) == pytest.approx(np.hypot(6, 4.5), abs=0.1)
    assert screen.voxel() == (7, 9, 5)
    screen.page.mouse.wheel(0, 120)
    screen.page.wait_for_function("() => document.querySelector('[aria-label=\"Voxel k\"]').value === '4'")
    screen.press("Fit")
    assert box_of(screen.pixels(), CYAN) == before


@pytest.mark.parametrize(("spacing_mm", "unit", "width"), [(None, "pixels", 14), (0.002, "µm", 28)])
def test_a_colour_picture_is_upright_and_claims_no_size_that_it_lacks(screen, tmp_path, spacing_mm, unit, width):
    colours = np.random.default_rng(0).integers(30, 256, (9, 14, 3), np.uint8)
    mask = np.zeros((9, 14), np.uint8)
    mask[1:3, 9:13] = 255
    Image.fromarray(colours).save(tmp_path / "eye.png")
    Image.fromarray(mask).save(tmp_path / "mask.png")
    screen.show(tmp_path / "eye.png", mask=tmp_path / "mask.png", spacing_mm=spacing_mm)
    pixels = screen.pixels()
    assert np.array_equal(drawn_voxels(pixels, mask.shape), colours)
    bar, length, stated = screen.ruler()
    assert stated == unit and bar / length == pytest.approx(scan_box(pixels)[2] / width, rel=0.03)
    assert len(screen.texts()) == 1 and " mm" not in screen.page.locator("main").inner_text()
    rows, columns = places(scan_box(pixels), mask.shape)
    screen.click(columns[10], rows[1])
    assert screen.voxel() == (10, 1, 0) and screen.read("Mask") == "255"
    assert screen.read("Intensity") == ", ".join(map(str, colours[1, 10]))


def test_labels_keep_their_names_and_whole_outlines_and_can_be_hidden_and_found(screen):
    name = "</script><!--<img src=x onerror=\"document.title='ran'\"> 肝 \\"
    labels = OverlappingLabels.parse({name: [1, 3], "vessel": [2, 3], "absent": 4})
    scan, mask = speckled()
    values = mask.array.copy()
    values[0, 2:8, 9, 5] += 2
    screen.show(prediction_of(scan, scan.with_array(values), labels=labels), voxel=(0, 0, 0))
    assert screen.read("Prediction") == "background" and screen.page.get_by_role("button", name="absent").is_disabled()
    screen.choose(Planes="Axial")
    screen.press("vessel")
    assert screen.voxel()[1:] == (9, 5) and screen.read("Prediction") == "vessel"
    screen.press(name)
    assert screen.voxel() == (7, 9, 5) and set(screen.read("Prediction").split(", ")) == {name, "vessel"}
    assert screen.page.title() == "page"
    crossed = screen.pixels()
    screen.toggle("Crosshair")
    assert np.unique(crossed[(crossed != screen.pixels()).any(axis=-1)], axis=0).tolist() == [list(GREY)]
    assert [tuple(255 * np.array(to_rgb(colour))) for colour in label_colours(labels)[:2]] == [CYAN, GREEN]
    pixels = screen.pixels()
    voxel_width = scan_box(pixels)[2] / scan.grid.shape[0]
    assert [box_of(pixels, colour)[2] / voxel_width for colour in (CYAN, GREEN)] == pytest.approx([3, 6], abs=0.1)

    screen.toggle(f"Show {name}")
    assert screen.arguments()["hide"] == [name]
    assert not box_of(screen.pixels(), CYAN) and box_of(screen.pixels(), GREEN)
    screen.toggle("Fill")
    coloured = np.ptp(drawn_voxels(screen.pixels(), (12, 10)), axis=-1) > 0
    assert np.array_equal(coloured, values[0, ::-1, ::-1, 5].T >= 2)


def test_a_reference_is_dashed_beside_a_prediction_and_either_can_be_hidden(screen):
    scan, mask = speckled()
    prediction = prediction_of(scan, mask, labels=LabelMap.parse({"lesion": 1}))
    screen.show(prediction, reference=mask.with_array(np.roll(mask.array, -4, axis=1)), voxel=(0, 0, 5))
    screen.choose(Planes="Axial")
    pale = np.round(191.25 + np.array(CYAN) / 4)
    pixels = screen.pixels()
    solid, dashed = box_of(pixels, CYAN), box_of(pixels, pale)
    assert dashed[0] - solid[0] == pytest.approx(4 * solid[2] / 3, abs=3)
    screen.toggle("Show prediction")
    pixels = screen.pixels()
    assert not box_of(pixels, CYAN) and box_of(pixels, pale) == dashed


@pytest.mark.parametrize("fault", ["no WebGL", "cut short"])
def test_a_page_that_cannot_run_says_why_beside_its_still_picture(screen, fault):
    segattn.view(speckled()[0], out=screen.path)
    if fault == "no WebGL":
        screen.page.add_init_script("HTMLCanvasElement.prototype.getContext = () => null")
    else:
        screen.path.write_bytes(screen.path.read_bytes().rpartition(b"<!--")[0])
    screen.page.goto(screen.path.as_uri())
    assert fault in screen.page.get_by_role("alert").inner_text()
    assert screen.page.get_by_alt_text("The scan").is_visible()
