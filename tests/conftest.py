import gc
import os
from pathlib import Path

import pytest

from segattn.cli import main
from segattn.gates import GATES
from segattn.networks.architectures import NETWORKS
from segattn.training.losses import LOSSES
from segattn.training.transforms import TRANSFORMS
from tests.processes import Outcome

# The folders whose slow tests take a second or so. They come last, so that both workers are busy to the end.
BRIEF = ("tests/data/", "tests/gates/", "tests/inference/", "tests/io/")
# The folder whose many tests of resuming, folds and faults look at no picture.
UNDRAWN = "runs"


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting imports torch and MONAI. Searching their objects for garbage, then or later, would cost seconds."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: bool(item.get_closest_marker("slow")) and item.nodeid.startswith(BRIEF))


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scans, which is no part of the repository."""
    folder = os.environ.get("SEGATTN_TEST_DATA")
    if not folder:
        pytest.skip("SEGATTN_TEST_DATA is not set, so the tests on real scans cannot run")
    return Path(folder)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def private_registries(monkeypatch):
    """What a test registers is gone after it."""
    for registry in (GATES, NETWORKS, LOSSES, TRANSFORMS):
        monkeypatch.setattr(registry, "registered", dict(registry.registered))


@pytest.fixture
def cli(capsys):
    """Run a command in this process, and return its exit code, stdout and stderr."""

    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture
def stand_in():
    """A CUDA device that computes on the CPU, and counts its `syncs` and `transfers`."""
    from tests.stand_in.driver import plugged_in  # Not every test needs torch.

    with plugged_in() as device:
        yield device


@pytest.fixture(params=["stand-in", pytest.param("gpu", marks=pytest.mark.cuda)])
def cuda(request):
    """Run a test on the stand-in, and on a real GPU if there is one."""
    import torch

    if request.param == "stand-in":
        request.getfixturevalue("stand_in")
    elif not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    return request.param


@pytest.fixture(scope="module", autouse=True)
def undrawn_reports(request):
    """Painting a report's pictures is a fifth of a tiny run. Its figures are still built and its page is written."""
    with pytest.MonkeyPatch.context() as patch:
        if request.path.parent.name == UNDRAWN:
            patch.setattr("segattn.viz.inch_figure.InchFigure.png", lambda _: b"")
        yield
