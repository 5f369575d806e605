import os
from pathlib import Path

import pytest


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
