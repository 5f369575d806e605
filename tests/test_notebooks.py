import json
import re
from pathlib import Path

import numpy as np
import pytest

import segattn
from tests.builders import blob_case, random_model

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
SMALLER = {
    r'(steps=|"steps": |steps = .*, )\d+': r"\g<1>8",
    "training=20": "training=8",
    # The first test phantom.
    "phantom_020": "phantom_008",
}
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook["cells"] for output in cell.get("outputs", [])]


@each_notebook
def test_a_stored_notebook_has_still_pictures_and_uses_only_the_public_api(path):
    notebook = json.loads(path.read_text(encoding="utf-8"))
    shown = {kind for output in outputs(notebook) for kind in output.get("data", {})}
    # A stored widget would be shown as an error, since no kernel knows it.
    assert shown == {"image/png", "text/plain"}
    printed = "".join("".join(output.get("text", "")) for output in outputs(notebook))
    assert not re.search(r"(^|\s)/\w+/", printed) and path.stat().st_size < 700_000
    code = "".join("".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code")
    assert set(re.findall(r"segattn\.(\w+)", code)) <= set(segattn.__all__)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::segattn.InputWarning")
@pytest.mark.parametrize("gate", ["attention", "se"])
def test_the_maps_notebook_takes_a_model_with_one_gate(gate, tmp_path):
    cells = json.loads(NOTEBOOKS[1].read_text(encoding="utf-8"))["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    random_model(gate).save(tmp_path / "model")
    scan, mask = (segattn.Volume(array, np.eye(4)) for array in blob_case(0))
    names = {"segattn": segattn, "work": tmp_path, "run": tmp_path / "model", "scan": scan, "mask": mask}
    # The cells between the user's own and `explain`.
    exec("\n".join(code[2:-1]), names)
    assert any("skip0" in text.get_text() for text in names["figure"].texts)


@pytest.mark.slow
@each_notebook
def test_a_notebook_runs(path, tmp_path):
    """As it is written, in a kernel of its own, but with fewer steps and phantoms."""
    import nbformat
    from nbclient import NotebookClient

    # The notebooks write to ../runs.
    (folder := tmp_path / "notebooks").mkdir()
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        for pattern, smaller in SMALLER.items():
            cell.source = re.sub(pattern, smaller, cell.source)
    # Looking for garbage among torch's objects, and tidying them away at the end, would take seconds.
    notebook.cells.insert(0, nbformat.v4.new_code_cell("import gc\ngc.disable()"))
    resources = {"metadata": {"path": folder}}
    NotebookClient(notebook, timeout=600, resources=resources, shutdown_kernel="immediate").execute()
    assert any("image/png" in output.get("data", {}) for output in outputs(notebook))
