"""Making glibc keep freed memory for reuse.

By default it returns large blocks to the system once they are freed. Faulting them in again takes a third of the
time of a network's pass on a CPU.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# The parameters of `mallopt`, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_MMAP_MAX = -4
_DEFAULT_MMAP_MAX = 65536
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """For the rest of the process, keep blocks of up to 32 MiB, which is the highest limit that glibc takes."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 1 << 30)


@contextmanager
def keeping_large_blocks(*, give_back: bool = True) -> Iterator[None]:
    """Keep freed blocks of every size. At the end, `give_back` returns the free memory to the system."""
    if not _GLIBC:
        yield
        return
    keep_freed_memory()
    _GLIBC.mallopt(_M_MMAP_MAX, 0)
    try:
        yield
    finally:
        _GLIBC.mallopt(_M_MMAP_MAX, _DEFAULT_MMAP_MAX)
        if give_back:
            _GLIBC.malloc_trim(0)
