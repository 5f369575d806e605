"""The viewer in JupyterLab, with no network beyond the notebook's own server."""

import shutil
import time

import numpy as np
import pytest

from tests.viz.browsers import PATIENCE_SECONDS, jupyterlab, open_notebook, settle
from tests.viz.cases import ORIENTATIONS, speckled, stored_as
from tests.viz.screen import Screen, drawn_voxels

pytestmark = pytest.mark.slow

CELL = """
import segattn
from tests.viz.cases import ORIENTATIONS, prediction_of, speckled, stored_as

scan, mask = (stored_as(volume, ORIENTATIONS[29]) for volume in speckled())
maps = {"skip0": scan.array / 1000, "skip1": scan.array / 500}
segattn.view(prediction_of(scan, mask, maps=maps), window=(0, 255), opacity=0)
"""


def test_it_moves_without_python_and_a_reopened_notebook_shows_a_still_picture(page, tmp_path):
    screen, requests, to_python = Screen(page), [], []
    scan, _ = speckled()
    stored = stored_as(scan, ORIENTATIONS[29]).array[0]
    page.set_viewport_size({"width": 1100, "height": 1000})
    page.on("request", lambda request: requests.append(request.url))
    page.on("websocket", lambda socket: socket.on("framesent", lambda frame: to_python.append(frame)))
    still, path = page.locator(".jp-RenderedImage img"), tmp_path / "viewer.ipynb"

    with jupyterlab(tmp_path) as lab:
        open_notebook(page, lab, path, [CELL.strip()])
        settle(page)
        assert not still.is_visible() and any(b"comm_msg" in frame for frame in to_python)

        to_python.clear()
        screen.choose(Planes="Axial")
        screen.control("Axial").press("Home")
        screen.click(screen.planes.bounding_box()["width"] / 2, 100)
        for z in (1, 2, 3):
            page.keyboard.press("ArrowUp")
            settle(page)
            assert np.array_equal(drawn_voxels(screen.pixels(), (12, 10))[..., 0], scan.array[0, ::-1, ::-1, z].T)
            assert int(screen.read("Intensity")) == stored[screen.voxel()]
        screen.choose(Window="Full range")
        screen.press("lesion")
        assert screen.read("Prediction") == "lesion" and not to_python

        screen.choose(Site="skip1")
        assert float(screen.read("Attention")) == stored[screen.voxel()] / 500 and to_python

        page.locator(".jp-Cell .cm-content").click()
        page.keyboard.press("Control+s")
        deadline = time.monotonic() + PATIENCE_SECONDS
        while "image/png" not in path.read_text(encoding="utf-8") and time.monotonic() < deadline:
            page.wait_for_timeout(200)
        # A copy gets a new kernel, which knows no widget. It is still trusted, so JupyterLab tries to show one.
        shutil.copy(path, tmp_path / "reopened.ipynb")
        page.goto(f"{lab[0]}lab/workspaces/other/tree/reopened.ipynb")
        error = page.get_by_text("Error displaying widget")
        error.wait_for(state="attached")
        assert not error.is_visible() and still.is_visible() and path.stat().st_size < 200_000
    assert not [url for url in requests if not url.startswith((lab[0], "blob:", "data:"))]
