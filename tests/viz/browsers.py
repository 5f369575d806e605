"""The system's Chromium, so that nothing is downloaded, and a JupyterLab of our own."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PATIENCE_SECONDS = 180
QUIET_BROWSER = [
    *("--disable-gpu", "--enable-unsafe-swiftshader", "--disable-quic", "--no-first-run"),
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


@contextmanager
def jupyterlab(folder):
    """The address and the token of a JupyterLab that serves `folder`, with none of the user's settings."""
    token, private = secrets.token_hex(), folder / ".jupyter"
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | dict.fromkeys(folders, str(private))
    environment |= {"JUPYTER_TOKEN": token, "PYTHONPATH": str(Path(__file__).parents[2])}
    (private / "labconfig").mkdir(parents=True)
    (private / "labconfig/page_config.json").write_text(json.dumps({"disabledExtensions": ONLINE_EXTENSIONS}))
    server = subprocess.Popen([sys.executable, "-m", "jupyterlab", *QUIET_LAB], cwd=folder, env=environment)
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (records := [text for file in private.glob("jpserver-*.json") if (text := file.read_text())]):
            assert server.poll() is None and time.monotonic() < deadline, "JupyterLab did not start"
            time.sleep(0.2)
        yield json.loads(records[0])["url"], token
    finally:
        server.terminate()
        server.wait()


def open_notebook(page, lab, path, cells):
    """Write a notebook into the folder that `lab` serves, open it, and run its first cell."""
    import nbformat

    address, token = lab
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)), metadata=kernel), path)
    page.goto(f"{address}lab/tree/{path.name}?token={token}")
    page.get_by_text("| Idle").wait_for()
    # A notebook that is still connecting to its kernel drops the request to run a cell.
    prompt, deadline = page.locator(".jp-InputPrompt").first, time.monotonic() + PATIENCE_SECONDS
    while not prompt.inner_text().strip("[ ]:") and time.monotonic() < deadline:
        page.locator(".jp-Cell .cm-content").first.click()
        page.keyboard.press("Control+Enter")
        page.wait_for_timeout(2000)
    prompt.get_by_text("[1]").wait_for()


def settle(page):
    """Wait until the viewer works, has all its slices, and has drawn what it was told."""
    page.wait_for_function("() => document.querySelector('.segattn-viewer[data-ready][aria-busy=false]')", polling=20)
    page.evaluate("new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
