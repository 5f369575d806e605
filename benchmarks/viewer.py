"""How long the viewer takes to open a 512×512×300 CT with a mask and a map, in JupyterLab and as a page.

The viewer is open once it has drawn the first slice and takes input, and whole once all voxels are in the browser.
Chromium draws without a GPU.

    python -m benchmarks.viewer
"""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import segattn
from benchmarks.machine import describe_machine
from segattn.inference.scratch import ScratchMap
from segattn.volumes.labels import LabelMap
from tests.viz.browsers import PATIENCE_SECONDS, chromium, jupyterlab, open_notebook, settle

SHAPE, SPACING_MM, ROUNDS, MOVES = (512, 512, 300), (0.8, 0.8, 1.5), 3, 30
WINDOW = {"width": 1280, "height": 800}
SETUP = "import segattn\nfrom benchmarks.viewer import large_case\nprediction = large_case()"
MOVE_SLICES = """async (slider, moves) => {
    const started = performance.now();
    for (let move = 0; move < moves; move++) {
        slider.stepUp();
        slider.dispatchEvent(new Event("input"));
        await new Promise(requestAnimationFrame);
    }
    return (performance.now() - started) / moves / 1000;
}"""


def large_case() -> segattn.Prediction:
    """A noisy body with three organs and a grainy map, laid out in memory as a NIfTI file is read."""
    rng = np.random.default_rng(0)
    image, mask = np.empty(SHAPE, np.int16, order="F"), np.zeros(SHAPE, np.uint8, order="F")
    scan = segattn.Volume(image, np.diag([*np.multiply(SPACING_MM, (-1, -1, 1)), 1]))
    attention = ScratchMap(scan, 1)
    x, y = np.ogrid[-1 : 1 : SHAPE[0] * 1j, -1 : 1 : SHAPE[1] * 1j]
    noise = rng.normal(0, 20, SHAPE[:2])
    for k, z in enumerate(np.linspace(-1, 1, SHAPE[2])):
        for value, centre in enumerate((-0.45, 0, 0.45), start=1):
            mask[:, :, k][(x - centre) ** 2 + y**2 + z**2 / 4 < 0.04] = value
        grain = np.roll(noise, rng.integers(512, size=2), (0, 1))
        image[:, :, k] = np.where(x**2 + 2 * y**2 < 0.9, 60.0 * mask[:, :, k], -1000) + grain
        weights = 0.8 * np.exp(-4 * (x**2 + y**2 + z**2) + grain / 400)
        attention.write(k, torch.from_numpy(weights.astype(np.float32)[..., None]))
    labels = LabelMap.of_values((1, 2, 3))
    return segattn.Prediction("large", scan, scan.with_array(mask), {}, {}, labels, {}, {"skip0": attention})


def new_page(browser):
    page = browser.new_page(viewport=WINDOW)
    page.set_default_timeout(1000 * PATIENCE_SECONDS)
    return page


def opening_times(page, where: str, started: float) -> dict[str, float]:
    settle(page, whole=False)
    opened = time.perf_counter()
    settle(page)
    return {f"{where}, open": opened - started, f"{where}, whole": time.perf_counter() - started}


def in_jupyterlab() -> dict[str, float]:
    """From running the cell, in a kernel and a browser that have shown no viewer before."""
    with tempfile.TemporaryDirectory() as folder, jupyterlab(Path(folder)) as lab, chromium() as browser:
        page = new_page(browser)
        open_notebook(page, lab, Path(folder) / "large.ipynb", [SETUP, "segattn.view(prediction)"])
        page.locator(".jp-Cell .cm-content").last.click()
        started = time.perf_counter()
        page.keyboard.press("Control+Enter")
        return opening_times(page, "JupyterLab", started)


def as_a_page(prediction: segattn.Prediction) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        path, page = Path(folder) / "large.html", new_page(browser)
        started = time.perf_counter()
        segattn.view(prediction, out=path)
        written = time.perf_counter()
        page.goto(path.as_uri(), wait_until="commit")
        return {
            f"Writing the page, of {path.stat().st_size / 1e6:.0f} MB": written - started,
            **opening_times(page, "The page", written),
            "Moving one slice": page.get_by_role("slider", name="Axial").evaluate(MOVE_SLICES, MOVES),
        }


def main() -> None:
    prediction = large_case()
    rounds = [in_jupyterlab() | as_a_page(prediction) for _ in range(ROUNDS)]
    print(describe_machine())
    for action in rounds[0]:
        seconds = [times[action] for times in rounds]
        print(f"{action}: median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s")


if __name__ == "__main__":
    main()
