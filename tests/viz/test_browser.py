"""The viewer and the reports in a real browser: the system's Chromium, so that nothing is downloaded."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from segattn.reports.explanation import explanation_report
from segattn.reports.run import run_report
from segattn.volumes.labels import LabelMap
from tests.viz.cases import ROW, SPATIAL, explanation_of, scored

pytestmark = pytest.mark.slow

PATIENCE_SECONDS = 180
QUIET_BROWSER = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
QUIET_LAB = [
    *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--LabApp.news_url=None"),
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
ONLINE_EXTENSIONS = {
    "@jupyterlab/apputils-extension:announcements": True,
    "@jupyterlab/extensionmanager-extension": True,
}
CELL = """
import segattn
from tests.viz.cases import one_sided, prediction_of

scan, mask = one_sided()
segattn.view(prediction_of(scan, mask, maps={"skip0": mask.array, "skip1": 1 - mask.array}), reference=mask)
"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("There is no chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    page.set_default_timeout(1000 * PATIENCE_SECONDS)
    yield page
    page.close()


@pytest.fixture
def lab(tmp_path):
    """The address and the token of a JupyterLab that serves `tmp_path`, with none of the user's settings."""
    token, private = secrets.token_hex(), tmp_path / ".jupyter"
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | dict.fromkeys(folders, str(private))
    environment |= {"JUPYTER_TOKEN": token, "PYTHONPATH": str(Path(__file__).parents[2])}
    (private / "labconfig").mkdir(parents=True)
    (private / "labconfig/page_config.json").write_text(json.dumps({"disabledExtensions": ONLINE_EXTENSIONS}))
    server = subprocess.Popen([sys.executable, "-m", "jupyterlab", *QUIET_LAB], cwd=tmp_path, env=environment)
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (records := [text for file in private.glob("jpserver-*.json") if (text := file.read_text())]):
            assert server.poll() is None and time.monotonic() < deadline, "JupyterLab did not start"
            time.sleep(0.2)
        yield json.loads(records[0])["url"], token
    finally:
        server.terminate()
        server.wait()


def test_the_controls_change_the_picture_in_jupyterlab(lab, page, tmp_path):
    import nbformat
    from playwright.sync_api import expect

    (address, token), requests, patience = lab, [], 1000 * PATIENCE_SECONDS
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL.strip())], metadata=kernel)
    nbformat.write(notebook, tmp_path / "viewer.ipynb")
    page.on("request", lambda request: requests.append(request.url))
    page.goto(f"{address}lab/tree/viewer.ipynb?token={token}")
    page.get_by_text("| Idle").wait_for()
    # A notebook that is still connecting to its kernel drops the request to run a cell.
    prompt, deadline = page.locator(".jp-InputPrompt"), time.monotonic() + PATIENCE_SECONDS
    while not prompt.inner_text().strip("[ ]:") and time.monotonic() < deadline:
        page.locator(".jp-Cell .cm-content").click()
        page.keyboard.press("Control+Enter")
        page.wait_for_timeout(2000)
    image = page.locator("img.widget-image")

    def act_and_compare(action):
        image.evaluate("image => image.decode()")
        before, source = image.screenshot(), image.get_attribute("src")
        action()
        expect(image).not_to_have_attribute("src", source, timeout=patience)
        image.evaluate("image => image.decode()")
        assert image.screenshot() != before

    axial = page.locator(".widget-slider", has_text="Axial").get_by_role("slider")
    act_and_compare(lambda: axial.press("Home"))
    expect(page.locator(".widget-html code")).to_contain_text(", 0), window=", timeout=patience)
    act_and_compare(lambda: page.get_by_label("Site").select_option("skip1"))
    assert not [url for url in requests if not url.startswith((address, "blob:", "data:"))]


@pytest.mark.parametrize("kind", ["run", "explanation"])
def test_a_report_loads_nothing_and_runs_nothing(page, tmp_path, kind):
    name = "<script>document.title = 'ran'</script><img src=missing.png> 肝"
    section = scored({name: 1}, labels=LabelMap.parse({name: 1}))
    if kind == "run":
        html = run_report(title=name, facts={}, plan=[], curves=[ROW], sections=[section])
    else:
        html = explanation_report(explanation_of(SPATIAL), section.snapshots[name])
    (path := tmp_path / "report.html").write_text(html, encoding="utf-8")
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    # A request that the page's own policy blocks shows up only here.
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(path.as_uri(), wait_until="networkidle")
    assert requests == [path.as_uri()] and not complaints
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]
    assert name in page.locator("figcaption").inner_text()
