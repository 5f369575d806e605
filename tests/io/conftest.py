import warnings

import pytest

from segattn.errors import InputWarning


@pytest.fixture(autouse=True)
def no_unexpected_findings():
    """A clean file must read in silence. Tests that expect a finding collect it."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", InputWarning)
        yield
