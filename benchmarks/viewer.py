"""How long the viewer takes to open a 512×512×300 CT with a mask and a map, in JupyterLab and as a page.

The viewer is open once it has drawn the first slice and takes input, and whole once all voxels are in the browser.
Chromium draws without a GPU.

    python -m benchmarks.viewer
"""

import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import numpy as np
import torch
from playwright.sync_api import Page, sync_playwright

import segattn
from benchmarks.machine import describe_machine
from segattn.inference.scratch import ScratchMap
from segattn.volumes.labels import LabelMap
from tests.viz.browsers import CHROMIUM, PATIENCE_SECONDS, QUIET_BROWSER, jupyterlab, open_notebook

SHAPE, SPACING_MM, ROUNDS = (512, 512, 300), (0.8, 0.8, 1.5), 3
SETUP = "import segattn\nfrom benchmarks.viewer import large_case\nprediction = large_case()"
# The stopwatch ends by putting its times, in ms, into the page's title.
STOPWATCH = """
async function stopwatch(started) {
    const frame = () => new Promise(requestAnimationFrame);
    const reached = async (state) => {
        while (!document.querySelector(`.segattn-viewer${state}`)) await new Promise((go) => setTimeout(go, 20));
        await frame().then(frame);
        return performance.now() - started;
    };
    const [open, whole] = [await reached("[data-ready]"), await reached("[data-ready][aria-busy=false]")];
    const slider = document.querySelector("[type=range][aria-label=Axial]");
    for (let move = 0; move < 30; move++) {
        slider.stepUp();
        slider.dispatchEvent(new Event("input"));
        await frame();
    }
    const slice = (performance.now() - started - whole) / 30;
    setInterval(() => (document.title = `times ${open} ${whole} ${slice}`), 200);
}
"""
RUN_CELL = """() => void setTimeout(() => {
    const keys = { key: "Enter", code: "Enter", keyCode: 13, ctrlKey: true, bubbles: true };
    stopwatch(performance.now());
    document.activeElement.dispatchEvent(new KeyboardEvent("keydown", keys));
}, 3000)"""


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


@contextmanager
def unwatched_page(where: str, times: dict[str, float]) -> Iterator[Page]:
    """A page to set up. Then Playwright lets go of it, since it would copy each message from the kernel."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = ["--headless", "--window-size=1280,900", "--remote-debugging-port=0", *QUIET_BROWSER]
        # Chromium refuses to use its sandbox as root.
        flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
        browser = subprocess.Popen([CHROMIUM, *flags, f"--user-data-dir={profile}"], stderr=subprocess.DEVNULL)
        try:
            port_file = Path(profile) / "DevToolsActivePort"
            address = "http://127.0.0.1:" + wait_for(lambda: port_file.exists() and port_file.read_text()).split()[0]
            with sync_playwright() as playwright:
                page = playwright.chromium.connect_over_cdp(address).contexts[0].new_page()
                page.set_default_timeout(1000 * PATIENCE_SECONDS)
                yield page
            found = wait_for(lambda: re.search(r'"times (.*)"', urlopen(f"{address}/json/list").read().decode()))
            for name, ms in zip(("open", "whole", "one slice"), found[1].split(), strict=True):
                times[f"{where}, {name}"] = float(ms) / 1000
        finally:
            browser.terminate()
            browser.wait()


def wait_for(result: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := result()):
        if time.monotonic() > deadline:
            raise TimeoutError("The browser gave no answer.")
        time.sleep(0.5)
    return found


def one_round(prediction: segattn.Prediction, folder: Path) -> dict[str, float]:
    """Each kernel and each browser is new, and has shown no viewer before."""
    times: dict[str, float] = {}
    with jupyterlab(folder) as lab, unwatched_page("JupyterLab", times) as page:
        open_notebook(page, lab, folder / "large.ipynb", [SETUP, "segattn.view(prediction)"])
        page.locator(".jp-Cell .cm-content").last.click()
        page.add_script_tag(content=STOPWATCH)
        page.evaluate(RUN_CELL)

    path, started = folder / "large.html", time.perf_counter()
    segattn.view(prediction, out=path)
    times[f"Writing the page, of {path.stat().st_size / 1e6:.0f} MB"] = time.perf_counter() - started
    time_page(path, times)
    return times


def time_page(path: Path, times: dict[str, float]) -> None:
    """The page opens once Playwright has let go. A worker that starts while it does so may stay paused for good."""
    timed = path.with_stem("timed")
    timed.write_bytes(
        path.read_bytes().replace(b"<body>", f"<body><script>{STOPWATCH} stopwatch(0)</script>".encode(), 1)
    )
    with unwatched_page("Page", times) as page:
        page.goto(path.parent.as_uri())
        page.evaluate("(address) => void setTimeout(() => (location = address), 1000)", timed.as_uri())


def main() -> None:
    prediction = large_case()
    rounds = []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as folder:
            rounds.append(one_round(prediction, Path(folder)))
    print(describe_machine())
    for action in rounds[0]:
        seconds = [times[action] for times in rounds]
        print(f"{action}: median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s")


if __name__ == "__main__":
    main()
