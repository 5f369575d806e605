"""Every public name has a docstring that says what comes back and what can go wrong, and an example that runs."""

import doctest
import inspect
import re
import shutil

import pytest

import segattn
from tests.inference.nnunet_folders import write_folder
from tests.test_manual import lay_out_a_users_files
from tests.workflows.runs import TINY, train

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")

# The methods that do a user's work. The others only report on their object.
METHODS = ["Model.predict", "Model.save", "Model.export", "Prediction.save", "CheckReport.require_ok"]
FUNCTIONS = [name for name in segattn.__all__ if name.islower()]


def public(name):
    owner, _, member = name.partition(".")
    return getattr(getattr(segattn, owner), member) if member else getattr(segattn, owner)


@pytest.fixture(scope="module")
def users_folder(tmp_path_factory):
    """The README's files, a finished run in `runs/first`, and a model of nnU-Net's."""
    folder = tmp_path_factory.mktemp("user")
    lay_out_a_users_files(folder)
    train(folder / "my_data", folder / "runs/first", steps=2, progress=False)
    write_folder(folder / "nnUNetTrainer__nnUNetPlans__3d_fullres")
    return folder


@pytest.mark.parametrize("name", FUNCTIONS + METHODS)
def test_a_function_says_what_it_returns_and_raises(name):
    function = public(name)
    sections = set(re.findall(r"^(\w+):$", inspect.getdoc(function), re.M))
    if inspect.signature(function).return_annotation not in (None, "None"):
        assert sections & {"Returns", "Yields"}
    assert "Raises" in sections or name.startswith("list_")


@pytest.mark.parametrize("name", segattn.__all__ + METHODS)
def test_the_example_runs(name, users_folder, tmp_path, monkeypatch):
    """As it is written, but with a tiny run in place of its time."""
    monkeypatch.chdir(shutil.copytree(users_folder, tmp_path / "user"))
    text = re.sub(r'\btime="\w+"', f"steps=2, overrides={TINY}", inspect.getdoc(public(name)))
    example = doctest.DocTestParser().get_doctest(text, {"segattn": segattn}, name, None, 0)
    outcome = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(example)
    assert outcome.attempted and not outcome.failed
