import re
import sys
from ast import literal_eval
from base64 import b64decode

import numpy as np
import pytest
from PIL import Image

import segattn
from segattn.viz.planes import PLANES
from tests.viz.cases import ORIENTATIONS, channel_weights, one_sided, prediction_of, stored_as

WIDGET = "application/vnd.jupyter.widget-view+json"


def picture(viewer):
    return b64decode(viewer._repr_mimebundle_()["image/png"])


def descriptions(viewer):
    return [control.description for control in viewer._controls.box.children[0].children]


@pytest.fixture(scope="module")
def prediction():
    scan, mask = (stored_as(volume, ORIENTATIONS[29]) for volume in one_sided())
    noise = np.random.default_rng(0).random((3, *scan.grid.shape))
    scan = scan.with_array(np.stack([scan.array[0], 5000 + 1000 * noise[0]]))
    maps, weights = {"skip0": noise[1:], "skip1": noise[:1]}, {"skip2": {"channel": channel_weights()}}
    return prediction_of(scan, mask, maps=maps, weights=weights)


def test_each_control_leads_to_the_picture_that_its_options_would_open_with(prediction):
    viewer = segattn.view(prediction)
    controls, seen = viewer._controls, [picture(viewer)]
    moves = [
        *((slider, 3) for slider in controls.slices.values()),
        (controls.head, 1),
        (controls.site, "skip2"),
        (controls.site, "skip1"),
        (controls.channel, 1),
        (controls.window, (5200, 5600)),
        (controls.opacity, 0.25),
    ]
    for control, value in moves:
        control.value = value
        assert picture(viewer) not in seen, control.description
        seen.append(picture(viewer))
    voxel = literal_eval(re.search(r"voxel=(\(.*?\))", controls.caption.value)[1])
    fresh = segattn.view(prediction, site="skip1", channel=1, voxel=voxel, window=(5200, 5600), opacity=0.25)
    assert picture(fresh) == seen[-1]


def test_the_window_follows_the_channel_there_and_back(prediction):
    controls = segattn.view(prediction)._controls
    assert controls.window.value == (20, 200)
    controls.channel.value = 1
    assert controls.window.value == pytest.approx((5000, 6000), abs=20)
    controls.channel.value = 0
    assert controls.window.value == (20, 200)


@pytest.mark.parametrize("plane", PLANES, ids=lambda plane: plane.name)
def test_the_crosshair_marks_the_voxel_where_the_planes_meet(plane):
    array, position = np.zeros((5, 7, 9)), (1, 2, 6)
    array[position] = 1
    cut = plane.cut(array, position)
    (row,), (column,) = np.nonzero(cut)
    expected = (column + 0.5) / cut.shape[1], (row + 0.5) / cut.shape[0]
    assert plane.locate(position, array.shape) == pytest.approx(expected)


def test_only_controls_with_a_use_are_shown(prediction, tmp_path):
    bare = ["Axial", "Coronal", "Sagittal", "Window"]
    assert descriptions(segattn.view(one_sided()[0])) == bare
    assert descriptions(segattn.view(prediction)) == [*bare, "Opacity", "Site", "Head", "Channel"]
    Image.new("RGB", (30, 20), "orange").save(tmp_path / "eye.png")
    viewer = segattn.view(tmp_path / "eye.png")
    assert descriptions(viewer) == ["Window", "Channel"] and viewer._controls.channel.label == "colour"


def test_without_ipywidgets_the_same_picture_stands_still(monkeypatch):
    scan, mask = one_sided()
    live = segattn.view(scan, reference=mask)
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    with pytest.warns(segattn.InputWarning, match=re.escape('pip install ".[notebook]"')):
        still = segattn.view(scan, reference=mask)
    assert WIDGET in live._repr_mimebundle_() and WIDGET not in still._repr_mimebundle_()
    assert picture(still) == picture(live) and picture(still).startswith(b"\x89PNG")


def test_it_opens_inside_the_largest_structure():
    scan, mask = one_sided()
    values = np.zeros_like(mask.array)
    values[0, 3:8, 10:15, 2:5] = values[0, 4, 30, 3] = values[0, 20:22, 20:22, 9:15] = 1
    assert "voxel=(5, 12, 3)" in segattn.view(scan, reference=mask.with_array(values))._controls.caption.value
