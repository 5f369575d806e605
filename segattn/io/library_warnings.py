"""Keeping a decoding library's warnings from the user, who hears from segattn whatever matters."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

# The warning filters belong to the whole process, so one thread at a time may change them.
_FILTERS = threading.RLock()


@contextmanager
def quietly(package: str) -> Iterator[None]:
    """Hide the warnings of one package. Any filter that the block adds ends with it too."""
    with _FILTERS, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=rf"{package}\b")
        yield
