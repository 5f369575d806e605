import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import segattn
from tests.builders import blob_case, random_model, save

PACKAGE = Path(segattn.__file__).parent
# Each may import only from those before it.
LAYERS = [
    "errors",
    "runtime",
    "volumes",
    "io",
    "layers",
    "gates",
    "config",
    "networks",
    "data",
    "planning",
    "evaluation",
    "inference",
    "training",
    "viz",
    "reports",
    "runs",
    "studies",
    "workflows",
    "cli",
]
MODULES = [path for path in PACKAGE.rglob("*.py") if path.parent != PACKAGE or not path.name.startswith("__")]


def layer_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def loaded_after(code):
    script = f"import sys\n{code}\nprint('\\n', *{{name.split('.')[0] for name in sys.modules}})"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return set(result.stdout.splitlines()[-1].split())


def test_imports_point_one_way():
    backward = [
        (path.name, name)
        for path in MODULES
        for name in imports_of(path)
        if name.startswith("segattn.")
        and name != "segattn.__version__"
        and LAYERS.index(name.split(".")[1]) > LAYERS.index(layer_of(path))
    ]
    assert {layer_of(path) for path in MODULES} == set(LAYERS)
    assert not backward


def test_only_training_imports_lightning():
    assert {layer_of(path) for path in MODULES if any("lightning" in name for name in imports_of(path))} == {"training"}


def test_the_light_layers_import_no_torch():
    light = ("errors", "runtime", "volumes", "io", "config", "data", "planning", "evaluation", "cli")
    parts = [path.relative_to(PACKAGE).with_suffix("").parts for path in MODULES if layer_of(path) in light]
    names = [".".join(("segattn", *part)).removesuffix(".__init__") for part in parts]
    names.remove("segattn.runtime.devices")
    assert "torch" not in loaded_after(f"import {', '.join(names)}\nsegattn.list_gates()")


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["check", "missing"], ["status", "."]])
def test_help_check_and_status_import_no_torch(arguments):
    loaded = loaded_after(f"from segattn.cli import main\nmain({arguments})")
    assert "cyclopts" in loaded
    assert "torch" not in loaded


def test_prediction_imports_no_lightning(tmp_path):
    random_model().save(tmp_path / "model")
    scan = save(tmp_path / "scans" / "a.nii.gz", blob_case(0)[0])
    arguments = ["predict", str(tmp_path / "model"), str(scan), "--out", str(tmp_path / "out")]
    loaded = loaded_after(f"from segattn.cli import main\nassert main({arguments}) == 0")
    assert "torch" in loaded
    assert not loaded & {"pytorch_lightning", "monai", "matplotlib", "SimpleITK"}


@pytest.mark.parametrize("name", segattn.__all__)
def test_every_public_name_has_a_docstring_of_its_own(name):
    """Read from the source, since a dataclass or a named tuple makes up a `__doc__`."""
    (definition,) = ast.parse(inspect.getsource(getattr(segattn, name))).body
    assert ast.get_docstring(definition)


@pytest.mark.parametrize("name", segattn.__all__)
def test_every_public_name_is_in_the_manual(name):
    """A function has to head a row of a table, since a word such as `plan` is also the name of a member."""
    page = (PACKAGE.parent / "docs" / "python.md").read_text(encoding="utf-8")
    first_cells = " ".join(re.findall(r"^\|([^|]*)\|", page, re.M))
    assert f"`{name}`" in (first_cells if name.islower() else page)
