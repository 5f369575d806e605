"""Telling the user that memory ran out, in whichever library it did."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

from segattn.errors import InputError, Location

MORE_MEMORY = "Close other programs, give the job more memory, or crop the scan."
# torch, ITK, OpenVINO and ONNX Runtime have no exception for it, so their messages must tell.
_SIGNS = re.compile(r"DefaultCPUAllocator|bad_alloc|Failed to allocate|could not create a primitive$")


@contextmanager
def refusing_lack_of_memory(action: str, file: Location, remedy: str = MORE_MEMORY) -> Iterator[None]:
    """Refuse a file for which main memory runs out. `action` goes on from "to", as "read this scan" does."""
    try:
        yield
    except Exception as error:
        # A reader or an engine may have taken it for a fault of another kind.
        if not (_is_lack_of_memory(error) or _is_lack_of_memory(error.__cause__)):
            raise
        raise InputError(f"There is not enough memory to {action}.", remedy, file) from None


def _is_lack_of_memory(error: BaseException | None) -> bool:
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    return isinstance(error, MemoryError) or bool(_SIGNS.search(str(error)))
